#include "cli/failover/ledger.h"

#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "common/base/bounds.h"

#define FIRST_CAPACITY 4096

/* An entry is text, so that `baton read` can show it: a title, the run, and its number in hex. */
#define ENTRY_TITLE "baton failover-test: run ________________ entry "
#define RUN_OFFSET 25
#define NUMBER_OFFSET (sizeof ENTRY_TITLE - 1)
#define HEX_DIGITS 16

/* A mark holds the outcome, these flags, and a bit for each kind of violation. */
#define MARK_OUTCOME 0x03U
#define MARK_SEEN 0x04U /* in this pass */
#define MARK_CHECKED 0x08U
#define MARK_FIRST_VIOLATION 0x10U

/* Wider than the load's tick, so that an empty bin means a stall. */
#define FIRST_BIN_NS (4 * MILLISECOND)

_Static_assert(NUMBER_OFFSET + HEX_DIGITS == LEDGER_ENTRY_BYTES, "the number ends the entry");

static const char digits[] = "0123456789abcdef";

void ledger_free(struct ledger *ledger)
{
    free(ledger->indexes);
    free(ledger->marks);
}

static void write_hex(char *text, uint64_t value)
{
    for (int i = HEX_DIGITS - 1; i >= 0; i--, value >>= 4)
        text[i] = digits[value & 15];
}

void ledger_write_entry(const struct ledger *ledger, uint64_t number,
                        char entry[LEDGER_ENTRY_BYTES])
{
    memcpy(entry, ENTRY_TITLE, NUMBER_OFFSET);
    write_hex(entry + RUN_OFFSET, ledger->run);
    write_hex(entry + NUMBER_OFFSET, number);
}

/* False unless every byte is as this run would have written it. */
static bool read_entry(const struct ledger *ledger, const char *data, size_t length,
                       uint64_t *number)
{
    if (length != LEDGER_ENTRY_BYTES)
        return false;
    *number = 0;
    for (size_t i = NUMBER_OFFSET; i < length; i++)
        *number = *number << 4 | ((unsigned)(data[i] - (data[i] > '9' ? 'a' - 10 : '0')) & 15);
    char expected[LEDGER_ENTRY_BYTES];
    ledger_write_entry(ledger, *number, expected);
    return memcmp(data, expected, length) == 0;
}

static bool grow(struct ledger *ledger)
{
    uint64_t capacity = max_u64(2 * ledger->capacity, FIRST_CAPACITY);
    uint64_t *indexes = realloc(ledger->indexes, capacity * sizeof *indexes);
    if (indexes == NULL)
        return false;
    ledger->indexes = indexes;
    uint8_t *marks = realloc(ledger->marks, capacity);
    if (marks == NULL)
        return false;
    ledger->marks = marks;
    ledger->capacity = capacity;
    return true;
}

bool ledger_note(struct ledger *ledger, enum outcome outcome, uint64_t index)
{
    if (ledger->count == ledger->capacity && !grow(ledger))
        return false;
    ledger->indexes[ledger->count] = index;
    ledger->marks[ledger->count++] = (uint8_t)outcome;
    ledger->outcomes[outcome]++;
    if (outcome == OUTCOME_ACKNOWLEDGED)
        ledger->highest_index = max_u64(ledger->highest_index, index);
    return true;
}

void ledger_begin_pass(struct ledger *ledger, uint64_t from)
{
    for (uint64_t number = 0; number < ledger->count; number++)
        ledger->marks[number] &= (uint8_t)~MARK_SEEN;
    ledger->read_from = from;
    ledger->passed = 0;
    ledger->judged = 0;
}

/* Sets a flag, and says whether it was clear. */
static bool mark_once(struct ledger *ledger, uint64_t number, unsigned flag)
{
    bool first = (ledger->marks[number] & flag) == 0;
    ledger->marks[number] |= (uint8_t)flag;
    return first;
}

static void note_violation(struct ledger *ledger, enum violation violation, uint64_t number,
                           const char *what, uint64_t index)
{
    if (ledger_violations(ledger) == 0)
        (void)snprintf(ledger->first_violation, sizeof ledger->first_violation,
                       "test entry %#" PRIx64 " %s index %" PRIu64, number, what, index);
    if (number >= ledger->count || mark_once(ledger, number, MARK_FIRST_VIOLATION << violation))
        ledger->violations[violation]++;
}

static void see_acknowledged(struct ledger *ledger, uint64_t number, uint64_t index)
{
    ledger->checked += mark_once(ledger, number, MARK_CHECKED);
    if (index != ledger->indexes[number])
        note_violation(ledger, VIOLATION_REORDERED, number,
                       "is not where it was acknowledged, but at", index);
    else if (number < ledger->passed)
        note_violation(ledger, VIOLATION_REORDERED, number, "comes behind a later one, at", index);
    ledger->passed = max_u64(ledger->passed, number + 1);
}

void ledger_see(struct ledger *ledger, uint64_t index, const void *data, size_t length)
{
    uint64_t number;
    if (!read_entry(ledger, data, length, &number))
        return;
    if (number >= ledger->count) {
        note_violation(ledger, VIOLATION_PHANTOM, number, "appears before its turn, at", index);
        return;
    }
    unsigned outcome = ledger->marks[number] & MARK_OUTCOME;
    if (!mark_once(ledger, number, MARK_SEEN))
        note_violation(ledger, VIOLATION_DUPLICATED, number, "appears again at", index);
    else if (outcome == OUTCOME_REFUSED)
        note_violation(ledger, VIOLATION_PHANTOM, number, "was refused, and yet is at", index);
    else if (outcome == OUTCOME_ACKNOWLEDGED)
        see_acknowledged(ledger, number, index);
}

void ledger_judge(struct ledger *ledger, uint64_t count)
{
    for (; ledger->judged < count; ledger->judged++) {
        uint64_t number = ledger->judged;
        if ((ledger->marks[number] & (MARK_OUTCOME | MARK_SEEN)) != OUTCOME_ACKNOWLEDGED ||
            ledger->indexes[number] < ledger->read_from)
            continue;
        ledger->checked += mark_once(ledger, number, MARK_CHECKED);
        note_violation(ledger, VIOLATION_LOST, number, "is missing, though it was acknowledged at",
                       ledger->indexes[number]);
    }
}

uint64_t ledger_violations(const struct ledger *ledger)
{
    uint64_t total = 0;
    for (int kind = 0; kind < VIOLATION_KINDS; kind++)
        total += ledger->violations[kind];
    return total;
}

uint64_t ledger_unchecked(const struct ledger *ledger)
{
    return ledger->outcomes[OUTCOME_ACKNOWLEDGED] - ledger->checked;
}

void timeline_start(struct timeline *timeline, uint64_t now_ns)
{
    *timeline = (struct timeline){.start_ns = now_ns, .bin_ns = FIRST_BIN_NS};
}

static void widen(struct timeline *timeline)
{
    uint64_t *commits = timeline->commits;
    for (size_t i = 0; i < TIMELINE_BINS; i++)
        commits[i] = 2 * i < TIMELINE_BINS ? commits[2 * i] + commits[2 * i + 1] : 0;
    timeline->bin_ns *= 2;
}

void timeline_add(struct timeline *timeline, uint64_t now_ns, uint64_t commits)
{
    uint64_t elapsed_ns = now_ns - timeline->start_ns;
    while (elapsed_ns / timeline->bin_ns >= TIMELINE_BINS)
        widen(timeline);
    size_t bin = elapsed_ns / timeline->bin_ns;
    timeline->commits[bin] += commits;
    timeline->used = bin + 1;
}
