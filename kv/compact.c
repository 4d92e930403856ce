/*
 * A compaction has two parts. Its command lowers the store's size, alike on all members. Each
 * member frees the memory later, once its own snapshot and readers have no need of it.
 */
#include "kv/state.h"

/* Readers can keep so much compacted history in memory, or half the limit if that is more. */
#define MIN_HELD_BYTES (4 * MIB)

#define SWEEPS_PER_SETTLING 512

void kv_account_event(struct kv *kv)
{
    struct totals *totals = &kv->working;
    const struct version *event = kv_event(&kv->events, kv->compaction.accounted++);
    if (event->revision != totals->compacted)
        totals->residue_bytes = 0;
    totals->compacted = event->revision;
    if (!version_exists(event))
        totals->residue_bytes += VERSION_OVERHEAD_BYTES + event->key->length;
    totals->superseded_bytes -= version_bytes(event->older);
    kv->compaction.unswept_bytes += version_bytes(event->older);
}

/* The revision of that event, or above all if there is none. */
static int64_t revision_at(const struct kv *kv, uint64_t index)
{
    return index < kv->visible.events_end ? kv_event(&kv->events, index)->revision : INT64_MAX;
}

bool kv_compact_to(struct kv *kv, int64_t revision, uint64_t *budget)
{
    for (; revision_at(kv, kv->compaction.accounted) <= revision; spend(budget, 0)) {
        if (*budget == 0)
            return false;
        kv_account_event(kv);
    }
    if (revision != kv->working.compacted)
        kv->working.residue_bytes = 0;
    kv->working.compacted = revision;
    return true;
}

bool kv_apply_compact(struct kv *kv, uint64_t now_ns, uint64_t *budget)
{
    int64_t revision = kv->job.order.arguments.number;
    if (revision <= kv->visible.compacted || revision > kv->visible.revision) {
        kv->job.outcome.verdict.code =
            revision > kv->visible.revision ? KV_FUTURE_REVISION : KV_COMPACTED;
        return true;
    }
    kv->compaction.is_left_to_client = true;
    kv->compaction.client_seen_ns = now_ns;
    return kv_compact_to(kv, revision, budget);
}

/*
 * Number: the compacted revision that the leader saw, lest this undo a client's choice. Amount:
 * the superseded bytes to keep. It takes whole revisions, and at least one.
 */
bool kv_apply_forget(struct kv *kv, uint64_t *budget)
{
    const struct kv_arguments *arguments = &kv->job.order.arguments;
    const struct totals *totals = &kv->working;
    if (arguments->number != kv->visible.compacted)
        return true;
    kv->compaction.is_left_to_client = false;
    for (; kv->compaction.accounted < kv->events.end; spend(budget, 0)) {
        if (totals->compacted != arguments->number &&
            totals->superseded_bytes <= arguments->amount &&
            revision_at(kv, kv->compaction.accounted) != totals->compacted)
            break;
        if (*budget == 0)
            return false;
        kv_account_event(kv);
    }
    return true;
}

void kv_hold(struct kv *kv, int64_t revision, uint64_t now_ns)
{
    uint64_t second = now_ns / SECOND;
    uint64_t until_ns = (second + HOLD_SECONDS) * SECOND;
    struct hold *hold = &kv->compaction.holds[second % HOLD_SECONDS];
    if (hold->until_ns != until_ns || revision < hold->revision)
        *hold = (struct hold){revision, until_ns};
}

/* How far the floor may rise, and until when a reader keeps it from rising further. */
static struct hold find_ceiling(const struct kv *kv, uint64_t now_ns)
{
    const struct compaction *compaction = &kv->compaction;
    struct hold limit = {kv->saving ? kv->frozen_compacted : kv->visible.compacted, UINT64_MAX};
    struct hold ceiling = limit;
    for (size_t i = 0; i < HOLD_SECONDS; i++) {
        const struct hold *hold = &compaction->holds[i];
        if (hold->until_ns > now_ns && hold->revision < ceiling.revision)
            ceiling = *hold;
    }
    if (compaction->unswept_bytes > max_u64(kv->settings.limit_bytes / 2, MIN_HELD_BYTES)) {
        int64_t next = revision_at(kv, compaction->swept);
        if (next > ceiling.revision && next <= limit.revision)
            ceiling.revision = next;
    }
    return ceiling;
}

/*
 * Frees one thing below the floor, or is false. Events go first, so that no version is freed while
 * it is one. Those at the floor stay, since a watch may start there.
 */
static bool sweep(struct kv *kv)
{
    struct compaction *compaction = &kv->compaction;
    if (kv->events.first < compaction->swept &&
        revision_at(kv, kv->events.first) < compaction->floor) {
        const struct version *event = kv_event(&kv->events, kv->events.first);
        kv_events_pop(&kv->events);
        if (!version_exists(event) && event->key->newest == event)
            kv_keys_drop(&kv->keys, event->key);
        return true;
    }
    if (revision_at(kv, compaction->swept) > compaction->floor)
        return false;
    struct version *event = kv_event(&kv->events, compaction->swept++);
    compaction->unswept_bytes -= version_bytes(event->older);
    kv_keys_drop_older(&kv->keys, event);
    return true;
}

uint64_t kv_tidy(struct kv *kv, uint64_t now_ns, uint64_t *budget)
{
    while (*budget > 0) {
        if (sweep(kv)) {
            if ((kv->events.first + kv->compaction.swept) % SWEEPS_PER_SETTLING == 0)
                settle_heap();
            spend(budget, 0);
            continue;
        }
        struct hold ceiling = find_ceiling(kv, now_ns);
        if (ceiling.revision <= kv->compaction.floor)
            return ceiling.until_ns;
        kv->compaction.floor = ceiling.revision;
    }
    return now_ns;
}
