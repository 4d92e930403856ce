#include "tests/sim/ledger.h"

#include "common/invariant.h"

void ledger_init(struct ledger *ledger)
{
    ledger->count = 1;
    ledger->tip = &ledger->records[0];
    ledger->tip->committed = true;
}

static uint16_t *slot_for(struct ledger *ledger, struct log_point end)
{
    for (uint64_t i = end.chain;; i++) {
        uint16_t *slot = &ledger->slots[i % (sizeof ledger->slots / sizeof *ledger->slots)];
        if (*slot == 0 || memcmp(&ledger->records[*slot].end, &end, sizeof end) == 0)
            return slot;
    }
}

struct ledger_record *ledger_find(struct ledger *ledger, struct log_point end)
{
    if (end.position == 0)
        return &ledger->records[0];
    uint16_t slot = *slot_for(ledger, end);
    return slot != 0 ? &ledger->records[slot] : NULL;
}

struct ledger_record *ledger_add(struct ledger *ledger, struct ledger_record *parent,
                                 const struct record *header)
{
    assert(ledger->count < LEDGER_RECORDS);
    struct ledger_record *record = &ledger->records[ledger->count];
    *record = (struct ledger_record){point_after(parent->end, header), parent, *header, false};
    *slot_for(ledger, record->end) = (uint16_t)ledger->count++;
    return record;
}

bool ledger_leads_to(const struct ledger_record *record, const struct ledger_record *end)
{
    for (; end->end.position > record->end.position; end = end->parent) {
        if (end->committed)
            return record->committed;
    }
    return end == record;
}

const struct ledger_record *ledger_latest_of(const struct ledger *ledger, uint64_t epoch)
{
    for (size_t i = ledger->count - 1; i > 0; i--) {
        if (ledger->records[i].header.epoch == epoch)
            return &ledger->records[i];
    }
    return NULL;
}

const char *ledger_commit(struct ledger *ledger, struct ledger_record *end)
{
    if (end->committed)
        return NULL;
    if (!ledger_leads_to(ledger->tip, end))
        return "committed prefixes differ";
    for (struct ledger_record *record = end; record != ledger->tip; record = record->parent) {
        record->committed = true;
        if (record->header.kind != RECORD_ENTRY)
            continue;
        struct attempt *attempt = &ledger->attempts[record->header.sequence];
        if (attempt->refused)
            return "an entry that was reported as not appended has committed";
        if (attempt->committed)
            return "an entry has committed twice";
        attempt->committed = true;
        ledger->entries[record->header.index] = record;
    }
    ledger->tip = end;
    return NULL;
}

void ledger_begin_generation(struct ledger *ledger, uint64_t generation,
                             const struct ledger_record *end)
{
    while (!end->committed)
        end = end->parent;
    for (; ledger->tip != end; ledger->tip = ledger->tip->parent) {
        ledger->tip->committed = false;
        ledger->attempts[ledger->tip->header.sequence].committed = false;
    }
    for (size_t i = 0; i <= ledger->sequences; i++)
        ledger->attempts[i].refused = false;
    ledger->generation = generation;
    ledger->tip_epoch = 0;
    ledger->synced_index = 0;
}
