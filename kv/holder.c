/*
 * Who holds a lock. A waiter reads all contenders once, and then only new events, until its own
 * key or its predecessor's is deleted. So a handover makes one waiter read them again.
 */
#include "common/base/mutation.h"
#include "kv/search.h"

static bool is_void(const struct kv *kv, int64_t token)
{
    return token < kv->visible.jumped && !MUTATED("void-token-holds");
}

/* At least so long has passed. */
static uint64_t time_since_jump(const struct kv *kv, uint64_t now_ns)
{
    if (kv->visible.jumped == 0)
        return UINT64_MAX;
    return add_saturating(kv->clock.reading_ns, subtract_saturating(now_ns, kv->clock.read_at_ns));
}

static void start_again(const struct kv *kv, struct kv_search *search)
{
    kv_answer_restart(search);
    search->answer.revision = kv->visible.revision;
    search->contending = (struct contending){.index = kv->visible.events_end};
}

static bool is_given_predecessor(const struct kv_search *search)
{
    return search->query.flags & KV_NO_WAIT && search->contending.predecessor != 0;
}

/* Leaves the oldest as the answer's item, or the predecessor. */
static bool read_contenders(const struct kv *kv, struct kv_search *search, uint64_t *budget)
{
    struct contending *contending = &search->contending;
    int64_t token = search->query.number;
    const struct version *given = NULL;
    struct scan scan = kv_scan_open(&kv->keys, search->range, moment_after(search->answer.revision),
                                    &search->bookmark);
    for (const struct version *version; (version = kv_scan_step(&scan, budget));) {
        if (version->created == token)
            contending->is_present = true;
        bool is_nearer = version->created < token && version->created > contending->predecessor;
        bool is_older = contending->lowest == 0 || version->created < contending->lowest;
        if (is_nearer)
            contending->predecessor = version->created;
        if (is_older)
            contending->lowest = version->created;
        if (is_given_predecessor(search) ? is_nearer : is_older)
            given = version;
    }
    if (given) {
        search->length = sizeof search->answer;
        search->answer.count = 0;
        kv_answer_item(search, given, 0, budget);
    }
    return kv_scan_close(&scan);
}

static bool ends_wait(const struct kv_search *search, const struct version *event)
{
    if (version_exists(event))
        return false;
    int64_t token = event->older->created;
    return (token == search->query.number || token == search->contending.predecessor) &&
           range_has(search->range, key_bytes(event->key));
}

/* KV_ANSWERED if the contenders must be read again. */
static enum kv_progress await_deletion(const struct kv *kv, struct kv_search *search,
                                       uint64_t *budget)
{
    struct contending *contending = &search->contending;
    for (; contending->index < kv->visible.events_end; contending->index++) {
        const struct version *event = kv_event(&kv->events, contending->index);
        search->answer.revision = event->revision - 1;
        if (*budget == 0)
            return KV_SEARCHING;
        if (ends_wait(search, event))
            return KV_ANSWERED;
        spend(budget, 0);
    }
    search->answer.revision = kv->visible.revision;
    return KV_WAITING;
}

static enum kv_progress answer_nobody(struct kv_search *search)
{
    kv_answer_restart(search);
    return KV_ANSWERED;
}

enum kv_progress kv_run_holder(struct kv *kv, struct kv_search *search, uint64_t now_ns,
                               uint64_t *budget)
{
    struct contending *contending = &search->contending;
    int64_t token = search->query.number;
    if (!search->has_begun || search->answer.revision < oldest_in_memory(kv) ||
        search->answer.revision < token)
        start_again(kv, search);
    /* This member has yet to apply the contender's put. */
    if (token > kv->visible.revision)
        return KV_WAITING;
    if (token != 0 && is_void(kv, token))
        return answer_nobody(search);

    /* It goes round again only if events came while the contenders were read in several calls. */
    for (;; start_again(kv, search)) {
        if (!contending->is_waiting && !read_contenders(kv, search, budget)) {
            kv_hold(kv, search->answer.revision, now_ns);
            return KV_SEARCHING;
        }
        if (token == 0 ? is_void(kv, contending->lowest) : !contending->is_present)
            return answer_nobody(search);
        if (contending->predecessor == 0 || is_given_predecessor(search)) {
            search->answer.total = time_since_jump(kv, now_ns);
            return KV_ANSWERED;
        }
        kv_answer_restart(search);
        contending->is_waiting = true;
        enum kv_progress progress = await_deletion(kv, search, budget);
        if (progress != KV_ANSWERED)
            return progress;
    }
}
