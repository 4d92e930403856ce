/* Lock and Campaign: a call that joins a lock's queue, and is answered when its turn has come. */
#include <inttypes.h>
#include <stdio.h>

#include "ports/etcd/leases.h"
#include "ports/etcd/locks.h"
#include "ports/etcd/outlook.h"
#include "ports/etcd/services.h"
#include "ports/etcd/watchers.h"

/* For a call that names no lease. Nobody renews it. */
#define OWN_LEASE_NS (60 * SECOND)

struct contender {
    struct watchers group; /* first, so that its handlers can find the rest */
    struct search search;
    bool campaigns;
    struct kv_span name;
    struct kv_span value;
    struct kv_span key;
    int64_t lease;

    int64_t written;  /* the revision of this call's put, once that is known */
    bool joined_late; /* the call had ended by then */
    int64_t token;
    struct watcher own;
    struct watcher predecessor;
    struct buffer predecessor_key;
    uint64_t since_recovery_ns;
};

static struct contender *contender_of(const struct search *search)
{
    return search->call->state;
}

static void look_up(struct contender *contender, struct kv_query query, struct kv_span key,
                    void (*answered)(struct search *search, const struct kv_answer *answer))
{
    contender->search.query = query;
    contender->search.bounds = (struct kv_bounds){.key = key};
    contender->search.answered = answered;
    search_start(&contender->search);
}

static void grant(const struct contender *contender, int64_t revision)
{
    Etcd__Header header = outlook_header(revision);
    Etcd__LockResponse lock = {PROTOBUF_C_MESSAGE_INIT(&etcd__lock_response__descriptor), &header,
                               bytes_of(contender->key)};
    Etcd__LeaderKey leader = {PROTOBUF_C_MESSAGE_INIT(&etcd__leader_key__descriptor),
                              bytes_of(contender->name), bytes_of(contender->key), contender->token,
                              contender->lease};
    Etcd__CampaignResponse campaign = {
        PROTOBUF_C_MESSAGE_INIT(&etcd__campaign_response__descriptor), &header, &leader};
    call_respond(contender->search.call, contender->campaigns ? &campaign.base : &lock.base);
}

/* The item is NULL if the contender's key is gone, and then the call has been finished. */
static const struct kv_item *item_of(struct search *search, const struct kv_answer *answer)
{
    struct kv_items items = kv_items_of(answer);
    const struct kv_item *item = answer->code == KV_OK ? kv_items_next(&items) : NULL;
    if (item == NULL)
        call_finish(search->call, contender_of(search)->campaigns
                                      ? FAILURE_NOT_LEADER
                                      : FAILURE(UNKNOWN, "mutex: session is expired"));
    return item;
}

static void on_place(struct search *search, const struct kv_answer *answer);

static void find_place(struct contender *contender)
{
    struct kv_query query = {
        .kind = KV_QUERY_HOLDER, .flags = KV_NO_WAIT, .number = contender->token};
    look_up(contender, query, contender->name, on_place);
}

/* This member may be far behind, and the lease long over. */
static void find_place_anew(struct call *call)
{
    struct contender *contender = call->state;
    watcher_stop(&contender->own);
    watcher_stop(&contender->predecessor);
    contender->search.freshness = FRESH_AS_SYNCED;
    find_place(contender);
}

/* A recovery may have lost the key of a holder that still counts on its lease. */
static void on_lease(struct search *search, const struct kv_answer *answer)
{
    struct contender *contender = contender_of(search);
    uint64_t wait_ns = kv_padded_ns(max_u64(answer->total, KV_LEAST_RECOVERY_WAIT_NS));
    if (answer->code != KV_OK)
        (void)item_of(search, answer);
    else if (contender->since_recovery_ns >= wait_ns)
        grant(contender, answer->latest);
    else
        call_after(search->call, (wait_ns - contender->since_recovery_ns) / MILLISECOND + 1,
                   find_place_anew);
}

static void await_deletion(struct contender *contender, struct watcher *watcher, struct kv_span key,
                           const struct kv_answer *answer)
{
    *watcher = (struct watcher){
        .interest.bounds.key = key, .group = &contender->group, .flags = KV_NO_PUTS};
    watcher_start(watcher, answer->revision + 1, answer->latest);
}

static struct kv_span predecessor_key(const struct contender *contender)
{
    return (struct kv_span){contender->predecessor_key.memory, contender->predecessor_key.length};
}

static void on_place(struct search *search, const struct kv_answer *answer)
{
    struct contender *contender = contender_of(search);
    const struct kv_item *item = item_of(search, answer);
    if (item == NULL)
        return;
    if (item->created != contender->token) {
        buffer_clear(&contender->predecessor_key);
        memcpy(memory_extend(&contender->predecessor_key, item->key_length), item + 1,
               item->key_length);
        await_deletion(contender, &contender->predecessor, predecessor_key(contender), answer);
        await_deletion(contender, &contender->own, contender->key, answer);
    } else if (answer->total == UINT64_MAX) {
        grant(contender, answer->latest);
    } else {
        contender->since_recovery_ns = answer->total;
        struct kv_query query = {
            .kind = KV_QUERY_LEASE, .flags = KV_COUNT_ONLY, .number = contender->lease};
        look_up(contender, query, KV_NO_SPAN, on_lease);
    }
}

static void on_deletion(struct watcher *watcher, const struct change *changes, size_t count,
                        int64_t revision)
{
    (void)changes;
    (void)count;
    (void)revision;
    find_place_anew(watcher->group->search.call);
}

static void on_lost(struct watcher *watcher, const struct kv_answer *answer)
{
    (void)answer;
    find_place_anew(watcher->group->search.call);
}

static void ignore(struct call *call, const struct operation *operation)
{
    (void)call;
    (void)operation;
}

/*
 * The client may have called again, at any member, and be told that it holds the lock. So the key
 * goes only if no later call has written it; and if an earlier one made it, only while it waits.
 * A call that ended before it joined may have been overtaken, and takes only a key that it made.
 */
static void leave(struct contender *contender)
{
    struct call *call = contender->search.call;
    bool is_inherited = contender->token != contender->written;
    if (contender->token == 0 || (is_inherited && contender->joined_late))
        return;
    struct kv_encoder encoder = lock_begin_txn(call, 4 * contender->key.length, 1, 0);
    lock_require(&encoder, contender->key, KV_MODIFIED, contender->written);
    if (is_inherited) {
        kv_encode_txn(&encoder, 1, 0, 1);
        kv_encode_compare(&encoder, lock_contenders(call, contender->name), KV_CREATED, KV_GREATER,
                          contender->token - 1, KV_NO_SPAN);
    }
    kv_encode_delete(&encoder, (struct kv_bounds){.key = contender->key});
    contender->token = 0;
    lock_commit(call, &encoder, ignore);
}

static void take_token(struct contender *contender, int64_t token)
{
    contender->token = token;
    contender->search.outlasts_call = false;
    if (contender->search.call->has_ended)
        leave(contender);
    else
        find_place(contender);
}

static void on_own_key(struct search *search, const struct kv_answer *answer)
{
    const struct kv_item *item = item_of(search, answer);
    if (item != NULL)
        take_token(contender_of(search), item->created);
}

static void on_joined(struct call *call, const struct operation *operation)
{
    struct contender *contender = call->state;
    if (lock_refused(call, operation))
        return;
    contender->written = leader_revision(operation);
    contender->joined_late = call->has_ended;
    search_follow(&contender->search, operation);
    contender->search.outlasts_call = true;
    if (!contender->campaigns && lock_succeeded(operation))
        take_token(contender, contender->written);
    else
        look_up(contender, (struct kv_query){.kind = KV_QUERY_RANGE, .flags = KV_KEYS_ONLY},
                contender->key, on_own_key);
}

/* Go writes a negative number with its sign. */
static struct kv_span key_for(struct call *call, struct kv_span name, int64_t lease)
{
    static const size_t room = sizeof "/-8000000000000000";
    char *key = memcpy(arena_take(&call->arena, name.length + room), name.data, name.length);
    int length = snprintf(key + name.length, room, "/%s%" PRIx64, lease < 0 ? "-" : "",
                          lease < 0 ? -(uint64_t)lease : (uint64_t)lease);
    return (struct kv_span){key, name.length + (size_t)length};
}

/* A key that is there keeps its place, and is written again: leave() says why. */
static void join(struct call *call)
{
    struct contender *contender = call->state;
    contender->key = key_for(call, contender->name, contender->lease);
    bool locks = !contender->campaigns;
    struct kv_encoder encoder =
        lock_begin_txn(call, 3 * contender->key.length + contender->value.length, locks, locks);
    if (locks)
        lock_require(&encoder, contender->key, KV_CREATED, 0);
    kv_encode_put(&encoder, contender->key, contender->value, contender->lease, 0);
    if (locks)
        kv_encode_put(&encoder, contender->key, KV_NO_SPAN, contender->lease, KV_KEEP_VALUE);
    lock_commit(call, &encoder, on_joined);
}

static void on_lease_granted(struct call *call, const struct operation *operation)
{
    if (!lock_refused(call, operation) && !call->has_ended)
        join(call);
}

static void contend(struct call *call, struct contender asked)
{
    static const struct watcher_handlers handlers = {on_deletion, on_lost};
    if (call_fails(call, asked.name.length > 0 ? SUCCESS : FAILURE_EMPTY_KEY))
        return;
    struct contender *contender = arena_copy(&call->arena, &asked, sizeof asked);
    call->state = contender;
    contender->search.call = call;
    contender->predecessor_key.total = call->arena.account;
    watchers_open(&contender->group, call, &handlers);
    if (contender->lease != 0) {
        join(call);
        return;
    }
    contender->lease = leases_draw_id();
    leader_order(call, kv_encode_order(KV_GRANT, contender->lease, OWN_LEASE_NS), on_lease_granted);
}

void contender_lock(struct call *call, const ProtobufCMessage *request)
{
    const Etcd__LockRequest *lock = (const void *)request;
    contend(call, (struct contender){.name = span_of(lock->name), .lease = lock->lease});
}

void contender_campaign(struct call *call, const ProtobufCMessage *request)
{
    const Etcd__CampaignRequest *campaign = (const void *)request;
    contend(call, (struct contender){.campaigns = true,
                                     .name = span_of(campaign->name),
                                     .value = span_of(campaign->value),
                                     .lease = campaign->lease});
}

void contender_resume(struct call *call)
{
    watchers_resume(call->state);
}

void contender_stop(struct call *call)
{
    struct contender *contender = call->state;
    watcher_stop(&contender->own);
    watcher_stop(&contender->predecessor);
    watchers_close(&contender->group);
    if (call->status.code != STATUS_OK)
        leave(contender);
    buffer_clear(&contender->predecessor_key);
}
