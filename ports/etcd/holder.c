/* What the holder of a lock does, and how others see it. */
#include "ports/etcd/locks.h"
#include "ports/etcd/outlook.h"
#include "ports/etcd/services.h"
#include "ports/etcd/watchers.h"

#define FAILURE_NO_LEADER_KEY FAILURE(UNKNOWN, "\"leader\" field must be provided")

void holder_unlock(struct call *call, const ProtobufCMessage *request)
{
    struct kv_span key = span_of(((const Etcd__UnlockRequest *)request)->key);
    struct kv_encoder encoder = lock_begin_txn(call, key.length, 0, 0);
    kv_encode_delete(&encoder, (struct kv_bounds){.key = key});
    lock_commit(call, &encoder, leader_conclude);
}

static void on_proclaimed(struct call *call, const struct operation *operation)
{
    if (lock_refused(call, operation))
        return;
    if (lock_succeeded(operation))
        leader_conclude(call, operation);
    else
        call_finish(call, FAILURE_NOT_LEADER);
}

/* With no lease named, the key keeps its own: it must never outlive its holder. */
void holder_proclaim(struct call *call, const ProtobufCMessage *request)
{
    const Etcd__ProclaimRequest *proclaim = (const void *)request;
    const Etcd__LeaderKey *leader = proclaim->leader;
    if (leader == NULL) {
        call_finish(call, FAILURE_NO_LEADER_KEY);
        return;
    }
    struct kv_span key = span_of(leader->key);
    struct kv_encoder encoder = lock_begin_txn(call, 2 * key.length + proclaim->value.len, 1, 0);
    lock_require(&encoder, key, KV_CREATED, leader->rev > 0 ? leader->rev : -1);
    kv_encode_put(&encoder, key, span_of(proclaim->value), leader->lease,
                  leader->lease == 0 ? KV_KEEP_LEASE : 0);
    lock_commit(call, &encoder, on_proclaimed);
}

void holder_resign(struct call *call, const ProtobufCMessage *request)
{
    const Etcd__LeaderKey *leader = ((const Etcd__ResignRequest *)request)->leader;
    if (leader == NULL) {
        call_finish(call, FAILURE_NO_LEADER_KEY);
        return;
    }
    struct kv_span key = span_of(leader->key);
    struct kv_encoder encoder = lock_begin_txn(call, 2 * key.length, 1, 0);
    lock_require(&encoder, key, KV_CREATED, leader->rev);
    kv_encode_delete(&encoder, (struct kv_bounds){.key = key});
    lock_commit(call, &encoder, leader_conclude);
}

struct observer {
    struct watchers group; /* first, so that its handlers can find the rest */
    struct search search;
    struct watcher watcher;
    struct kv_bounds contenders;
    struct buffer key; /* the holder's, or empty */
    int64_t shown;     /* the revision of the latest value that was sent */
};

static void show(struct observer *observer, const struct kv_item *item, int64_t revision)
{
    Etcd__Header header = outlook_header(revision);
    Etcd__KeyValue pair = key_value_of(item);
    Etcd__LeaderResponse response = {PROTOBUF_C_MESSAGE_INIT(&etcd__leader_response__descriptor),
                                     &header, &pair};
    observer->shown = item->modified;
    call_send(observer->search.call, &response.base);
}

static void look_again(struct watcher *watcher, const struct kv_answer *answer)
{
    (void)answer;
    struct observer *observer = (struct observer *)watcher->group;
    watcher_stop(watcher);
    observer->search.freshness = FRESH_AS_TOLD;
    search_start(&observer->search);
}

/* These are the holder's own, or if there is none, any contender's. */
static void on_changes(struct watcher *watcher, const struct change *changes, size_t count,
                       int64_t revision)
{
    (void)revision;
    struct observer *observer = (struct observer *)watcher->group;
    for (size_t i = 0; i < count; i++) {
        if (observer->key.length == 0 || change_is_deletion(changes[i])) {
            look_again(watcher, NULL);
            return;
        }
        show(observer, changes[i].item, changes[i].item->modified);
    }
}

static void follow(struct observer *observer, const struct kv_item *holder,
                   const struct kv_answer *answer)
{
    struct kv_bounds bounds = observer->contenders;
    buffer_clear(&observer->key);
    if (holder != NULL) {
        void *key = memory_extend(&observer->key, holder->key_length);
        bounds = (struct kv_bounds){
            .key = {memcpy(key, holder + 1, holder->key_length), holder->key_length}};
    }
    observer->watcher = (struct watcher){.interest.bounds = bounds, .group = &observer->group};
    watcher_start(&observer->watcher, answer->revision + 1, answer->latest);
}

static void on_holder(struct search *search, const struct kv_answer *answer)
{
    struct call *call = search->call;
    struct observer *observer = call->state;
    if (call_fails(call, status_of_code(answer->code)))
        return;
    struct kv_items items = kv_items_of(answer);
    const struct kv_item *holder = kv_items_next(&items);
    if (holder != NULL && (holder->modified != observer->shown || observer->key.length == 0))
        show(observer, holder, answer->revision);
    if (call->method->gives_stream)
        follow(observer, holder, answer);
    else
        call_finish(call, holder != NULL ? SUCCESS : FAILURE(UNKNOWN, "election: no leader"));
}

void holder_show(struct call *call, const ProtobufCMessage *request)
{
    static const struct watcher_handlers handlers = {on_changes, look_again};
    struct kv_span name = span_of(((const Etcd__LeaderRequest *)request)->name);
    if (call_fails(call, name.length > 0 ? SUCCESS : FAILURE_EMPTY_KEY))
        return;
    struct observer *observer = ARENA_NEW(
        &call->arena, struct observer,
        {.search = {call, on_holder, FRESH_AS_SYNCED, {.kind = KV_QUERY_HOLDER}, {.key = name}},
         .contenders = lock_contenders(call, name),
         .key.total = call->arena.account});
    call->state = observer;
    watchers_open(&observer->group, call, &handlers);
    search_start(&observer->search);
}

void holder_resume(struct call *call)
{
    watchers_resume(call->state);
}

void holder_stop(struct call *call)
{
    struct observer *observer = call->state;
    watcher_stop(&observer->watcher);
    watchers_close(&observer->group);
    buffer_clear(&observer->key);
}
