/* A watch reads the events in order. Its place is the revision and step of its answer. */
#include "common/base/mutation.h"
#include "kv/search.h"

/* A step counts the events of its revision. With this, the next one's previous item has gone out.
 */
#define PREVIOUS_IS_GIVEN ((uint64_t)1 << 63)

#define PROGRESS_REVISIONS 1024

static void locate(const struct kv *kv, struct kv_search *search)
{
    struct kv_answer *answer = &search->answer;
    uint64_t first = kv_events_find(&kv->events, answer->revision);
    uint64_t end = kv_events_find(&kv->events, answer->revision + 1);
    search->watching.index = first + min_u64(answer->step & ~PREVIOUS_IS_GIVEN, end - first);
    search->watching.is_located = true;
}

static bool is_wanted(const struct kv_search *search, const struct version *event)
{
    return !(search->query.flags & (version_exists(event) ? KV_NO_PUTS : KV_NO_DELETES)) &&
           range_has(search->range, key_bytes(event->key));
}

static const struct version *previous_to_give(const struct kv *kv, const struct kv_search *search,
                                              const struct version *event)
{
    bool is_given = search->query.flags & KV_PREVIOUS &&
                    !(search->answer.step & PREVIOUS_IS_GIVEN) &&
                    event->revision > search->watching.horizon &&
                    event->revision > kv->compaction.floor && version_exists(event->older);
    return is_given ? event->older : NULL;
}

/* False if the answer ends before it. Only a pair that no answer could hold is parted. */
static bool give(const struct kv *kv, struct kv_search *search, const struct version *event,
                 uint64_t *budget)
{
    const struct version *previous = previous_to_give(kv, search, event);
    uint64_t bytes = kv_answer_item_bytes(search, event) +
                     (previous ? kv_answer_item_bytes(search, previous) : 0);
    bool fits = search->length + bytes <= KV_MAX_ANSWER_BYTES;
    if (kv_answer_is_full(kv, search) || (!fits && search->answer.count > 0))
        return false;
    search->watching.last_revision = event->revision;
    if (previous)
        kv_answer_item(search, previous, KV_IS_PREVIOUS, budget);
    if (fits)
        kv_answer_item(search, event, 0, budget);
    else
        search->answer.step |= PREVIOUS_IS_GIVEN;
    return fits;
}

/* KV_WAITING once it has seen all events. */
static enum kv_progress read_events(const struct kv *kv, struct kv_search *search, uint64_t *budget)
{
    struct kv_answer *answer = &search->answer;
    struct watching *watching = &search->watching;
    if (!watching->is_located)
        locate(kv, search);
    for (; watching->index < kv->visible.events_end; watching->index++) {
        const struct version *event = kv_event(&kv->events, watching->index);
        if (event->revision != answer->revision) {
            answer->revision = event->revision;
            answer->step = 0;
            if (kv_answer_is_full(kv, search))
                return KV_ANSWERED;
        }
        if (*budget == 0)
            return KV_SEARCHING;
        spend(budget, min_u64(event->key->length, search->range.key.length));
        if (is_wanted(search, event) && !give(kv, search, event, budget))
            return KV_ANSWERED;
        answer->step = (answer->step & ~PREVIOUS_IS_GIVEN) + 1;
    }
    answer->revision = kv->visible.revision + 1;
    answer->step = 0;
    return KV_WAITING;
}

static enum kv_progress finish(struct kv *kv, struct kv_search *search, uint64_t now_ns)
{
    struct kv_answer *answer = &search->answer;
    if (search->query.flags & KV_PROGRESS)
        kv_hold(kv, answer->revision - 1, now_ns);
    if (answer->count == 0)
        return KV_ANSWERED;
    if (answer->revision == search->watching.last_revision) {
        answer->flags = KV_MORE;
        kv_hold(kv, answer->revision - 1, now_ns);
        return KV_ANSWERED;
    }
    answer->step = 0;
    if (MUTATED("watch-skips-event"))
        answer->revision++;
    if (MUTATED("watch-repeats-event"))
        answer->revision = search->watching.last_revision;
    return KV_ANSWERED;
}

/* If this member fails, another must still have the place from which the client would go on. */
static bool owes_progress(const struct kv *kv, const struct kv_search *search)
{
    int64_t passed = search->answer.revision - search->query.revision;
    return search->query.flags & KV_PROGRESS && passed > 0 &&
           (passed >= PROGRESS_REVISIONS || kv->visible.compacted > search->query.revision);
}

/* A compaction stops no watch that is running or within a revision, while memory has its events. */
enum kv_progress kv_run_watch(struct kv *kv, struct kv_search *search, uint64_t now_ns,
                              uint64_t *budget)
{
    const struct kv_query *query = &search->query;
    struct kv_answer *answer = &search->answer;
    if (query->revision == 0) {
        answer->revision = kv->visible.revision + 1;
        return KV_ANSWERED;
    }
    if (!search->has_begun) {
        answer->revision = query->revision;
        answer->step = query->step;
        if (query->step == 0 && !(query->flags & KV_CONTINUES))
            search->watching.horizon = kv->visible.compacted;
    }
    if (answer->revision < search->watching.horizon || answer->revision < oldest_in_memory(kv))
        return answer->count > 0 ? finish(kv, search, now_ns)
                                 : kv_answer_error(search, KV_COMPACTED);

    enum kv_progress progress =
        answer->revision <= kv->visible.revision ? read_events(kv, search, budget) : KV_WAITING;
    if (progress == KV_SEARCHING) {
        kv_hold(kv, answer->revision - 1, now_ns);
        return KV_SEARCHING;
    }
    if (answer->count == 0 && !(query->flags & KV_NO_WAIT) && !owes_progress(kv, search))
        return KV_WAITING;
    return finish(kv, search, now_ns);
}
