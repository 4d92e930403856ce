/*
 * Writes a snapshot while commands go on. Versions never change, and a freeze keeps them in memory.
 * The producers are few, and are copied at once. A lease is copied when it is about to change.
 */
#include "common/base/invariant.h"
#include "common/base/mutation.h"
#include "kv/saved.h"
#include "kv/state.h"

#define LEASES_PER_BATCH 128
#define PIECES 3

enum stage {
    STAGE_LEASES,
    STAGE_BASE,
    STAGE_EVENTS,
    STAGE_ENDED,
};

struct lease_batch {
    struct lease_batch *next;
    size_t count;
    struct lease_terms terms[LEASES_PER_BATCH];
};

struct saving {
    struct totals frozen;
    enum stage stage;
    int64_t next_lease;
    bool has_walked_leases;
    struct lease_batch *preserved;
    struct bookmark bookmark;
    uint64_t next_event;
    struct bytes pending[PIECES]; /* what is left of the part that is being written */
    uint8_t head[sizeof(struct saved_part) + sizeof(struct saved_version)];
    uint8_t opening[]; /* the start, and the producers */
};

struct output {
    uint8_t *buffer;
    size_t capacity;
    size_t length;
    uint64_t *budget;
};

/* A part's head and the fixed start of its bytes. Gives where the `rest` goes. */
static uint8_t *write_head(uint8_t *target, enum saved_kind kind, const void *fixed, size_t size,
                           size_t rest)
{
    struct saved_part part = {kind, (uint32_t)(size + rest)};
    memcpy(target, &part, sizeof part);
    return bytes_copy(target + sizeof part, (struct bytes){fixed, size});
}

static uint8_t *write_opening(const struct kv *kv, uint8_t *target)
{
    struct saved_start start = {.magic = SAVED_MAGIC,
                                .format = SAVED_FORMAT,
                                .compacted = kv->visible.compacted,
                                .jumped = kv->visible.jumped,
                                .era = kv->era,
                                .clock_ns = kv->clock.reading_ns,
                                .stamps = kv->stamps,
                                .forgotten = kv->outcomes.forgotten,
                                .is_left_to_client = kv->compaction.is_left_to_client};
    target = write_head(target, SAVED_START, &start, sizeof start, 0);
    if (MUTATED("snapshot-forgets-producers"))
        return target;
    for (const struct sender *sender = TAILQ_FIRST(&kv->outcomes.all.by_use); sender;
         sender = TAILQ_NEXT(sender, places[AMONG_ALL].by_use)) {
        struct saved_producer saved = {sender->producer, sender->position, sender->owner};
        struct bytes runs = {(const uint8_t *)(sender->runs + sender->first),
                             sender->count * sizeof *sender->runs};
        target = write_head(target, SAVED_PRODUCER, &saved, sizeof saved, runs.length);
        target = bytes_copy(target, runs);
    }
    return target;
}

void kv_freeze(struct kv *kv)
{
    assert(!kv->saving && kv->job.phase == PHASE_IDLE);
    const struct outcomes *outcomes = &kv->outcomes;
    size_t room =
        sizeof(struct saved_part) + sizeof(struct saved_start) +
        outcomes->all.count * (sizeof(struct saved_part) + sizeof(struct saved_producer)) +
        (outcomes->all.count + outcomes->all.older_runs) * sizeof(struct outcome_run);
    struct saving *saving = or_abort(malloc(sizeof *saving + room));
    *saving = (struct saving){.frozen = kv->visible,
                              .next_lease = INT64_MIN,
                              .next_event = kv_events_find(&kv->events, kv->visible.compacted)};
    uint8_t *end = write_opening(kv, saving->opening);
    saving->pending[0] = (struct bytes){saving->opening, (size_t)(end - saving->opening)};
    kv->saving = saving;
    kv->frozen_compacted = kv->visible.compacted;
    kv->freezes++;
}

static void drop_batch(struct saving *saving)
{
    struct lease_batch *batch = saving->preserved;
    saving->preserved = batch->next;
    free(batch);
}

void kv_thaw(struct kv *kv)
{
    if (!kv->saving)
        return;
    while (kv->saving->preserved)
        drop_batch(kv->saving);
    kv_bookmark_clear(&kv->saving->bookmark);
    free(kv->saving);
    kv->saving = NULL;
}

void kv_preserve_lease(struct kv *kv, struct lease *lease)
{
    struct saving *saving = kv->saving;
    if (!saving || lease->saved_in == kv->freezes)
        return;
    if (!saving->preserved || saving->preserved->count == LEASES_PER_BATCH) {
        struct lease_batch *batch = or_abort(malloc(sizeof *batch));
        batch->next = saving->preserved;
        batch->count = 0;
        saving->preserved = batch;
    }
    saving->preserved->terms[saving->preserved->count++] = lease->terms;
    lease->saved_in = kv->freezes;
}

/* True if nothing is left pending. */
static bool flush(struct saving *saving, struct output *output)
{
    for (struct bytes *piece = saving->pending; piece < saving->pending + PIECES; piece++) {
        if (piece->length == 0)
            continue;
        /* A few units of credit keep a small part from being cut for the budget's sake. */
        uint64_t affordable = (min_u64(*output->budget, UINT32_MAX) + 2) * BYTES_PER_UNIT;
        size_t length =
            min_u64(min_u64(piece->length, affordable), output->capacity - output->length);
        bytes_copy(output->buffer + output->length, (struct bytes){piece->data, length});
        output->length += length;
        *output->budget = subtract_saturating(*output->budget, length / BYTES_PER_UNIT);
        *piece = (struct bytes){piece->data + length, piece->length - length};
        if (piece->length > 0)
            return false;
    }
    return true;
}

static void queue_part(struct saving *saving, enum saved_kind kind, const void *fixed, size_t size)
{
    size_t rest = saving->pending[1].length + saving->pending[2].length;
    uint8_t *end = write_head(saving->head, kind, fixed, size, rest);
    saving->pending[0] = (struct bytes){saving->head, (size_t)(end - saving->head)};
}

static void queue_version(struct saving *saving, const struct version *version)
{
    struct saved_version saved = {version->revision, version->created,     version->number,
                                  version->lease,    version->key->length, version->op};
    saving->pending[1] = key_bytes(version->key);
    saving->pending[2] = version_value(version);
    queue_part(saving, SAVED_VERSION, &saved, sizeof saved);
}

static void save_lease(struct kv *kv, struct saving *saving, struct output *output)
{
    spend(output->budget, 0);
    struct lease_batch *batch = saving->preserved;
    if (batch) {
        queue_part(saving, SAVED_LEASE, &batch->terms[--batch->count], sizeof batch->terms[0]);
        if (batch->count == 0)
            drop_batch(saving);
        return;
    }
    struct lease *lease =
        saving->has_walked_leases ? NULL : kv_lease_seek(&kv->leases, saving->next_lease);
    if (!lease) {
        saving->stage = STAGE_BASE;
        return;
    }
    if (lease->saved_in != kv->freezes)
        queue_part(saving, SAVED_LEASE, &lease->terms, sizeof lease->terms);
    lease->saved_in = kv->freezes;
    saving->has_walked_leases = lease->terms.id == INT64_MAX;
    if (!saving->has_walked_leases)
        saving->next_lease = lease->terms.id + 1;
}

static void save_base(const struct kv *kv, struct saving *saving, struct output *output)
{
    static const uint8_t zero;
    int64_t compacted = saving->frozen.compacted;
    if (compacted == 0) {
        saving->stage = STAGE_EVENTS;
        return;
    }
    struct range all = {{&zero, 1}, {&zero, 1}};
    struct scan scan = kv_scan_open(&kv->keys, all, moment_after(compacted), &saving->bookmark);
    for (const struct version *version; (version = kv_scan_step(&scan, output->budget));) {
        if (version->revision == compacted)
            continue;
        queue_version(saving, version);
        if (!flush(saving, output))
            break;
    }
    if (kv_scan_close(&scan))
        saving->stage = STAGE_EVENTS;
}

static void save_event(const struct kv *kv, struct saving *saving, struct output *output)
{
    const struct totals *totals = MUTATED("snapshot-not-frozen") ? &kv->visible : &saving->frozen;
    spend(output->budget, 0);
    if (saving->next_event < totals->events_end) {
        queue_version(saving, kv_event(&kv->events, saving->next_event++));
        return;
    }
    struct saved_end end = {totals->revision, totals->keys, totals->live_bytes};
    queue_part(saving, SAVED_END, &end, sizeof end);
    saving->stage = STAGE_ENDED;
}

/* NOLINTNEXTLINE(readability-non-const-parameter): they are written through `output` */
bool kv_save(struct kv *kv, uint8_t *buffer, size_t capacity, size_t *length, uint64_t *budget)
{
    struct saving *saving = kv->saving;
    struct output output = {buffer, capacity, *length, budget};
    bool is_flushed;
    while ((is_flushed = flush(saving, &output)) && saving->stage != STAGE_ENDED && *budget > 0) {
        if (saving->stage == STAGE_LEASES)
            save_lease(kv, saving, &output);
        else if (saving->stage == STAGE_BASE)
            save_base(kv, saving, &output);
        else
            save_event(kv, saving, &output);
    }
    *length = output.length;
    return is_flushed && saving->stage == STAGE_ENDED;
}
