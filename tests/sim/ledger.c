#include "tests/sim/ledger.h"

#include <stdlib.h>

#include "common/base/invariant.h"

void ledger_init(struct ledger *ledger, uint16_t hosts)
{
    struct list first = {.version = 1, .members = hosts, .voters = hosts, .committed = true};
    FOR_MEMBERS (host, hosts)
        first.since[host] = 1;
    static const struct registry none;
    ledger->records[0].registry = &none;
    ledger->count = 1;
    ledger->tip = &ledger->records[0];
    ledger->tip->committed = ledger->tip->was_committed = true;
    ledger->list = ledger->tip->list = ledger_add_list(ledger, &first);
}

void ledger_free(struct ledger *ledger)
{
    for (size_t i = 0; i < ledger->count; i++)
        free(ledger->records[i].payload);
}

struct list *ledger_add_list(struct ledger *ledger, const struct list *list)
{
    assert(ledger->list_count < LEDGER_LISTS);
    ledger->lists[ledger->list_count] = *list;
    return &ledger->lists[ledger->list_count++];
}

bool ledger_has_committed(const struct ledger *ledger, const struct list *list)
{
    for (size_t i = 0; i < ledger->list_count; i++) {
        if (ledger->lists[i].committed && list_equals(&ledger->lists[i], list))
            return true;
    }
    return false;
}

struct list *ledger_find_list(struct ledger *ledger, const struct list *list)
{
    for (size_t i = ledger->list_count; i > 0; i--) {
        if (list_equals(&ledger->lists[i - 1], list))
            return &ledger->lists[i - 1];
    }
    return NULL;
}

static bool some_list_says(const struct ledger *ledger, uint16_t hosts, bool majority)
{
    for (size_t i = 0; i < ledger->list_count; i++) {
        const struct list *list = &ledger->lists[i];
        if (ledger_is_in_force(ledger, list) && is_majority(hosts, list->voters) == majority)
            return true;
    }
    return false;
}

bool ledger_is_majority_of_all(const struct ledger *ledger, uint16_t hosts)
{
    return !some_list_says(ledger, hosts, false);
}

bool ledger_is_majority_of_any(const struct ledger *ledger, uint16_t hosts)
{
    return some_list_says(ledger, hosts, true);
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
    *record = (struct ledger_record){.end = point_after(parent->end, header),
                                     .parent = parent,
                                     .header = *header,
                                     .list = parent->list,
                                     .era = parent->era,
                                     .level = parent->level,
                                     .registry = parent->registry};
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

/* Compares a record with the one before it from the same producer. */
static const char *check_order(struct ledger *ledger, const struct ledger_record *record)
{
    const struct record *header = &record->header;
    for (const struct ledger_record *before = record->parent; before != NULL;
         before = before->parent) {
        if (before->header.producer != header->producer || !record_has_entries(&before->header))
            continue;
        if (before->header.sequence > header->sequence)
            return "a producer's entries have committed out of order";
        if (before->header.sequence + 1 >= header->sequence)
            return NULL;
        break;
    }
    if (header->sequence > 1 &&
        !ledger_attempt(ledger, header->producer, header->sequence - 1)->finished)
        return "an append overtook one that is still being tried";
    return NULL;
}

static const char *commit_entries(struct ledger *ledger, struct ledger_record *record)
{
    struct attempt *attempt =
        ledger_attempt(ledger, record->header.producer, record->header.sequence);
    if (attempt->refused)
        return "an entry that was reported as not appended has committed";
    if (attempt->committed && !(attempt->undated && ledger->table_lost))
        return "exactly once: an entry has committed twice";
    attempt->committed = true;
    for (uint64_t index = record->parent->end.index + 1; index <= record->end.index; index++) {
        assert(index < LEDGER_RECORDS);
        ledger->entries[index] = record;
    }
    return (record->header.flags & RECORD_OPAQUE_ID) != 0 ? NULL : check_order(ledger, record);
}

const char *ledger_commit(struct ledger *ledger, struct ledger_record *end)
{
    if (end->committed)
        return NULL;
    if (!ledger_leads_to(ledger->tip, end))
        return "committed prefixes differ";
    for (struct ledger_record *record = end; record != ledger->tip; record = record->parent) {
        record->committed = record->was_committed = record->list->committed = true;
        const char *wrong =
            record_has_entries(&record->header) ? commit_entries(ledger, record) : NULL;
        if (wrong != NULL)
            return wrong;
    }
    ledger->tip = end;
    ledger->era = end->era;
    if (ledger_is_in_force(ledger, end->list))
        ledger->list = end->list;
    return NULL;
}

struct ledger_record *ledger_fork_of(struct ledger_record *end)
{
    while (!end->committed)
        end = end->parent;
    return end;
}

void ledger_retract(struct ledger *ledger, const struct ledger_record *fork)
{
    for (; ledger->tip != fork; ledger->tip = ledger->tip->parent) {
        ledger->tip->committed = false;
        const struct record *header = &ledger->tip->header;
        if (record_has_entries(header))
            ledger_attempt(ledger, header->producer, header->sequence)->committed = false;
    }
    for (uint64_t client = 0; client < LEDGER_CLIENTS; client++) {
        for (uint64_t i = 0; i <= min_u64(ledger->sequences, LEDGER_ATTEMPTS); i++)
            ledger_attempt(ledger, client, i)->refused = false;
    }
    ledger->tip_epoch = 0;
    ledger->synced_index = min_u64(ledger->synced_index, fork->end.index);
}
