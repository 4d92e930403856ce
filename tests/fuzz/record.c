/*
 * What a member reads from its ring, its disk and its leader: records, batches, checkpoints and
 * tables of producers. An input's first byte picks which, and its second where the ring wraps.
 *
 * Sources: common/wire/record.c consensus/history.c consensus/membership.c
 * Sources: common/wire/configuration.c consensus/producers.c consensus/producers_saved.c
 * Sources: consensus/producers_table.c consensus/registries.c common/wire/machine.c
 * Sources: consensus/producers_shares.c
 */
#include <stdlib.h>

#include "consensus/history.h"
#include "consensus/producers.h"
#include "tests/fuzz/support/fuzz.h"

/* So small that short inputs overflow the table. */
#define PRODUCERS 4

#define PREFIX_BYTES 2

enum mode {
    RECORDS_AS_THEY_ARE,
    RECORDS_SEALED, /* given the checksums that no fuzzer could find */
    CHECKPOINT,
    PRODUCER_TABLE,
    MODES,
};

struct state {
    struct log_point tail;
    struct history history;
    struct producers producers;
};

static void state_open(struct state *state)
{
    *state = (struct state){.tail.chain = 7};
    fuzz_require(producers_open(&state->producers, PRODUCERS, 1));
}

static void state_close(struct state *state)
{
    history_free(&state->history);
    producers_close(&state->producers);
}

static void seal(uint8_t *bytes, size_t room, uint64_t chain)
{
    struct record record;
    if (room < sizeof record)
        return;
    memcpy(&record, bytes, sizeof record);
    size_t covered = min_u64(record_size(record.length), room) - sizeof record.checksum;
    record.checksum = checksum_of(bytes + sizeof record.checksum, covered, chain);
    memcpy(bytes, &record, sizeof record);
}

/* Readers trust a record that has passed, and walk its items with no further check. */
static void check_items(const uint8_t *payload, size_t length, uint64_t count)
{
    size_t at = 0;
    for (uint64_t i = 0; i < count; i++) {
        struct batch_item item;
        fuzz_require(at + sizeof item <= length);
        memcpy(&item, payload + at, sizeof item);
        at += sizeof item + align8(item.length);
    }
    fuzz_require(count > 0 && at == length);
}

static void apply(struct state *state, const struct record *record, const uint8_t *payload)
{
    uint64_t entries = record->index - state->tail.index;
    if (record->kind == RECORD_BATCH)
        check_items(payload, record->length, entries);
    else
        fuzz_require(entries == (record->kind == RECORD_ENTRY));
    if (record_has_entries(record))
        producers_apply(&state->producers, record, state->tail.index + 1, state->tail.index / 2);
    else
        history_apply(&state->history, state->tail, record, slice_of(payload, record->length));
    state->tail = point_after(state->tail, record);
}

/* Each record is checked both in a plain buffer and in a ring, which must agree. */
static void scan(struct state *state, uint8_t *bytes, size_t size, bool sealing, uint64_t start)
{
    struct ring ring = {malloc(size), size};
    ring_write(&ring, start, bytes, size);
    state->tail.position = start;
    for (size_t at = 0; at < size; at = state->tail.position - start) {
        if (sealing && size - at >= sizeof(struct record)) {
            seal(bytes + at, size - at, state->tail.chain);
            ring_write(&ring, start + at, bytes + at, sizeof(struct record));
        }
        struct cursor flat = cursor_in_bytes(bytes + at, size - at, state->tail);
        struct record wrapped;
        bool valid = cursor_check(&flat);
        fuzz_require(valid == record_check(&ring, state->tail, size - at, &wrapped));
        if (!valid)
            break;
        struct record record = flat.record;
        uint64_t end = at + record_size(record.length);
        fuzz_require(end <= size && memcmp(&record, &wrapped, sizeof record) == 0);
        bytes[end - 1] ^= 1;
        fuzz_require(!cursor_check(&flat));
        bytes[end - 1] ^= 1;
        apply(state, &record, bytes + at + sizeof record);
    }
    free(ring.bytes);
}

static void *save(struct state *state, enum mode mode, size_t *length)
{
    return mode == CHECKPOINT ? history_encode(&state->history, state->tail, length)
                              : producers_encode(&state->producers, state->tail, length);
}

static bool load(struct state *state, enum mode mode, const void *bytes, size_t length)
{
    return mode == CHECKPOINT ? history_decode(&state->history, &state->tail, bytes, length)
                              : producers_decode(&state->producers, &state->tail, bytes, length);
}

static void check_reload(struct state *state, enum mode mode)
{
    struct state copy;
    state_open(&copy);
    size_t length = 0;
    size_t copy_length = 0;
    void *saved = save(state, mode, &length);
    fuzz_require(load(&copy, mode, saved, length));
    void *copy_saved = save(&copy, mode, &copy_length);
    fuzz_require(length == copy_length && memcmp(saved, copy_saved, length) == 0);
    free(saved);
    free(copy_saved);
    state_close(&copy);
}

/* Whatever was accepted must be safe to go on from. */
static void use(struct state *state)
{
    check_reload(state, CHECKPOINT);
    check_reload(state, PRODUCER_TABLE);
    for (uint64_t i = 1; i <= 2 * (uint64_t)PRODUCERS; i++) {
        uint64_t index = 0;
        (void)producers_judge(&state->producers, &state->history,
                              &(struct claim){.producer = i, .sequence = i}, &index);
        producers_apply(&state->producers, &(struct record){.producer = i, .sequence = i},
                        state->tail.index + i, state->tail.index);
    }
    producers_cut(&state->producers, state->tail.index / 2);
    (void)history_span_before(&state->history, state->tail.position);
    history_forget(&state->history, state->tail.position / 2);
    history_cut(&state->history, state->tail.position);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    if (size <= PREFIX_BYTES)
        return 0;
    enum mode mode = data[0] % MODES;
    size -= PREFIX_BYTES;
    uint8_t *bytes = memcpy(malloc(size), data + PREFIX_BYTES, size);
    struct state state;
    state_open(&state);
    if (mode <= RECORDS_SEALED)
        scan(&state, bytes, size, mode == RECORDS_SEALED, data[1] * sizeof(uint64_t));
    else
        (void)load(&state, mode, bytes, size);
    use(&state);
    state_close(&state);
    free(bytes);
    return 0;
}

static void add_seed(enum mode mode, const void *bytes, size_t length)
{
    uint8_t seed[2 * KIB] = {(uint8_t)mode, 11};
    fuzz_require(length <= sizeof seed - PREFIX_BYTES);
    memcpy(seed + PREFIX_BYTES, bytes, length);
    fuzz_seed(seed, PREFIX_BYTES + length);
}

/* A log with every kind of record, and what it adds up to, at each of its lengths. */
void fuzz_seeds(void)
{
    static const uint32_t words[] = {3, 0, 0x636261, 0, 0, ENTRY_FIELDS}; /* also two items */
    static const struct record records[] = {
        {.kind = RECORD_EPOCH_START, .epoch = 16},
        {.kind = RECORD_BATCH, .length = sizeof words, .producer = 1, .sequence = 1},
        {.kind = RECORD_ENTRY, .length = 5, .producer = 1, .sequence = 2, .flags = RECORD_WINDOW},
        {.kind = RECORD_TRIM, .length = sizeof(uint64_t)},
        {.kind = RECORD_EPOCH_START, .epoch = 33},
        {.kind = RECORD_ENTRY, .producer = 2, .sequence = 99, .flags = RECORD_OPAQUE_ID},
        {.kind = RECORD_ENTRY, .producer = 3, .sequence = 1},
    };
    uint8_t log[KIB];
    struct state state;
    state_open(&state);
    for (size_t i = 0; i < sizeof records / sizeof *records; i++) {
        struct record record = records[i];
        record_write(&(struct ring){log, sizeof log}, state.tail, &record,
                     slice_of(words, record.length));
        apply(&state, &record, (const uint8_t *)words);
        add_seed(RECORDS_AS_THEY_ARE, log, state.tail.position);
        add_seed(RECORDS_SEALED, log, state.tail.position);
        for (enum mode mode = CHECKPOINT; mode < MODES; mode++) {
            size_t length = 0;
            void *saved = save(&state, mode, &length);
            add_seed(mode, saved, length);
            free(saved);
        }
    }
    state_close(&state);
}
