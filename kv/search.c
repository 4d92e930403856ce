/* Takes in queries, and answers those that never wait for a change. */
#include "kv/search.h"

#define QUERY_FLAGS (2U * KV_PROGRESS - 1)

/* The contenders for a lock lie from NAME/ up to NAME0. */
static struct range lock_range(struct bytes name, uint8_t *room)
{
    uint8_t *end = room + name.length + 1;
    *bytes_copy(room, name) = '/';
    *bytes_copy(end, name) = '/' + 1;
    return (struct range){{room, name.length + 1}, {end, name.length + 1}};
}

static enum kv_code take_query(struct kv_search *search, size_t length)
{
    const struct kv_query *query = &search->query;
    uint8_t *data = (uint8_t *)search->copy + sizeof *query;
    size_t data_length = length - sizeof *query;
    if (query->kind < KV_QUERY_RANGE || query->kind > KV_QUERY_SUMMARY ||
        query->flags & ~QUERY_FLAGS || query->revision < 0)
        return KV_MALFORMED;
    if (query->kind == KV_QUERY_PATH) {
        search->judging = or_abort(malloc(sizeof *search->judging));
        search->judging->path.bookmark = (struct bookmark){0};
        return kv_plan_ops(&search->judging->plan, data, data_length);
    }

    if (align8((uint64_t)query->key_length + query->end_length) != data_length)
        return KV_MALFORMED;
    /* The page after the longest key starts at one that is a byte longer. */
    if (query->key_length > KV_MAX_KEY_BYTES + 1)
        return KV_TOO_LARGE;
    if (query->key_length == 0 && query->kind <= KV_QUERY_HOLDER)
        return KV_EMPTY_KEY;
    search->range =
        (struct range){{data, query->key_length}, {data + query->key_length, query->end_length}};
    if (query->kind == KV_QUERY_HOLDER)
        search->range = lock_range(search->range.key, data + data_length);
    return KV_OK;
}

struct kv_search *kv_search_new(struct slice query)
{
    size_t length = slice_length(query);
    struct kv_query head = {0};
    enum kv_code code = KV_OK;
    if (length < sizeof head || length > sizeof head + KV_MAX_COMMAND_BYTES)
        code = length < sizeof head ? KV_MALFORMED : KV_TOO_LARGE;
    else
        slice_copy(&head, slice_part(query, 0, sizeof head));

    size_t room = code != KV_OK ? 0 : head.kind == KV_QUERY_HOLDER ? 3 * length : length;
    struct kv_search *search = or_abort(malloc(sizeof *search + room));
    *search = (struct kv_search){.query = head};
    kv_answer_extend(search, sizeof search->answer);
    if (code == KV_OK) {
        slice_copy(search->copy, query);
        code = take_query(search, length);
    }
    search->answer.code = (uint16_t)code;
    memcpy(search->output, &search->answer, sizeof search->answer);
    return search;
}

void kv_search_free(struct kv_search *search)
{
    if (!search)
        return;
    if (search->judging)
        kv_bookmark_clear(&search->judging->path.bookmark);
    kv_bookmark_clear(&search->bookmark);
    free(search->judging);
    free(search->output);
    free(search);
}

struct slice kv_search_answer(const struct kv_search *search)
{
    return slice_of(search->output, search->length);
}

/* A step within a revision also needs the one before. */
static int64_t oldest_needed(const struct kv_search *search)
{
    return search->answer.revision - (search->query.flags & KV_AT_STEP ? 1 : 0);
}

/* Settles which revision is read. A read of the latest starts again if memory has lost its own. */
static enum kv_code pin_revision(const struct kv *kv, struct kv_search *search)
{
    const struct kv_query *query = &search->query;
    if (search->has_begun && oldest_needed(search) >= oldest_in_memory(kv))
        return KV_OK;
    kv_answer_restart(search);
    if (search->judging)
        kv_path_begin(&search->judging->path, &search->judging->plan);
    search->answer.revision = query->revision != 0 ? query->revision : kv->visible.revision;
    if (search->answer.revision > kv->visible.revision)
        return KV_FUTURE_REVISION;
    int64_t oldest = query->flags & KV_CONTINUES ? oldest_in_memory(kv) : kv->visible.compacted;
    return oldest_needed(search) < oldest ? KV_COMPACTED : KV_OK;
}

static bool read_range(const struct kv *kv, struct kv_search *search, uint64_t *budget)
{
    unsigned flags = search->query.flags;
    struct kv_answer *answer = &search->answer;
    struct moment moment = {answer->revision, flags & KV_AT_STEP ? search->query.step : UINT64_MAX};
    struct scan scan = kv_scan_open(&kv->keys, search->range, moment, &search->bookmark);
    for (const struct version *version; (version = kv_scan_step(&scan, budget));) {
        if (flags & (KV_COUNT | KV_COUNT_ONLY))
            answer->total++;
        if (flags & KV_COUNT_ONLY)
            continue;
        if (!kv_answer_is_full(kv, search)) {
            kv_answer_item(search, version, 0, budget);
            continue;
        }
        answer->flags = KV_MORE;
        if (!(flags & KV_COUNT))
            return true;
    }
    return kv_scan_close(&scan);
}

static bool read_path(const struct kv *kv, struct kv_search *search, uint64_t *budget)
{
    struct path *path = &search->judging->path;
    const struct plan *plan = &search->judging->plan;
    if (!kv_path_judge(path, plan, &kv->keys, search->answer.revision, budget))
        return false;
    search->answer.count = plan->count;
    memcpy(kv_answer_extend(search, plan->count), path->marks, plan->count);
    return true;
}

static enum kv_progress run_read(struct kv *kv, struct kv_search *search, uint64_t now_ns,
                                 uint64_t *budget)
{
    enum kv_code code = pin_revision(kv, search);
    if (code != KV_OK)
        return kv_answer_error(search, code);
    bool is_done = search->judging ? read_path(kv, search, budget) : read_range(kv, search, budget);
    /* Other queries follow a page with more behind it, a path, and one of a command's details. */
    if (!is_done || search->answer.flags & KV_MORE || search->judging ||
        search->query.flags & KV_CONTINUES)
        kv_hold(kv, oldest_needed(search), now_ns);
    return is_done ? KV_ANSWERED : KV_SEARCHING;
}

/* Leases have no history, so a page of them is read in one call, and ends with the budget. */
static bool ends_page(const struct kv *kv, struct kv_search *search, uint64_t budget)
{
    if (kv_answer_is_full(kv, search) || (budget == 0 && search->answer.count > 0))
        search->answer.flags = KV_MORE;
    return search->answer.flags != 0;
}

static enum kv_progress list_lease_keys(const struct kv *kv, struct kv_search *search,
                                        uint64_t *budget)
{
    const struct lease *lease = kv_lease_find(&kv->leases, search->query.number);
    if (!lease)
        return kv_answer_error(search, KV_NO_LEASE);
    search->answer.total = lease->terms.ttl_ns;
    if (search->query.flags & KV_COUNT_ONLY)
        return KV_ANSWERED;
    for (struct attachment *attachment = kv_attachment_seek(lease, search->range.key);
         attachment && !ends_page(kv, search, *budget); attachment = kv_attachment_next(attachment))
        kv_answer_item(search, attachment->key->newest, 0, budget);
    return KV_ANSWERED;
}

static enum kv_progress list_leases(const struct kv *kv, struct kv_search *search, uint64_t *budget)
{
    for (struct lease *lease = kv_lease_seek(&kv->leases, search->query.number);
         lease && !ends_page(kv, search, *budget); lease = kv_lease_next(lease)) {
        struct kv_item item = {.lease = lease->terms.id};
        memcpy(kv_answer_extend(search, sizeof item), &item, sizeof item);
        search->answer.count++;
        spend(budget, 0);
    }
    return KV_ANSWERED;
}

static enum kv_progress run_latest(const struct kv *kv, struct kv_search *search, uint64_t *budget)
{
    search->answer.revision = kv->visible.revision;
    if (search->query.kind == KV_QUERY_SUMMARY) {
        struct kv_summary summary = kv_summarise(kv);
        memcpy(kv_answer_extend(search, sizeof summary), &summary, sizeof summary);
        return KV_ANSWERED;
    }
    if (search->query.kind == KV_QUERY_LEASES)
        return list_leases(kv, search, budget);
    /* A command that is half done has already moved keys between leases. */
    if (kv->events.end != kv->visible.events_end)
        return KV_WAITING;
    return list_lease_keys(kv, search, budget);
}

static enum kv_progress run(struct kv *kv, struct kv_search *search, uint64_t now_ns,
                            uint64_t *budget)
{
    if (search->answer.code != KV_OK)
        return KV_ANSWERED;
    switch (search->query.kind) {
    case KV_QUERY_RANGE:
    case KV_QUERY_PATH:
        return run_read(kv, search, now_ns, budget);
    case KV_QUERY_WATCH:
        return kv_run_watch(kv, search, now_ns, budget);
    case KV_QUERY_HOLDER:
        return kv_run_holder(kv, search, now_ns, budget);
    default:
        return run_latest(kv, search, budget);
    }
}

enum kv_progress kv_search_run(struct kv *kv, struct kv_search *search, uint64_t now_ns,
                               uint64_t *budget)
{
    if (search->is_answered)
        return KV_ANSWERED;
    enum kv_progress progress = run(kv, search, now_ns, budget);
    search->has_begun = true;
    search->is_answered = progress == KV_ANSWERED;
    if (search->is_answered)
        spend(budget, 0);
    search->answer.latest = kv->visible.revision;
    search->answer.compacted = kv->visible.compacted;
    memcpy(search->output, &search->answer, sizeof search->answer);
    return progress;
}
