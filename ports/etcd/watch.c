/* The Watch service: a stream on which a client creates and cancels watchers. */
#include "kv/support.h"
#include "ports/etcd/feed.h"
#include "ports/etcd/messages.h"
#include "ports/etcd/outlook.h"
#include "ports/etcd/services.h"
#include "ports/etcd/watchers.h"

#define NO_WATCH_ID (-1)
#define NOTICE_INTERVAL_MS 5000

struct watch {
    struct watcher watcher; /* first, so that its handlers can find the rest */
    RB_ENTRY(watch) links;
    int64_t id;
    int64_t start; /* as it was asked for */
    bool takes_fragments;
    bool wants_notices;
    bool had_events; /* since the latest round of notices */
    uint8_t keys[];
};

struct stream {
    struct watchers group; /* first, as above */
    struct search search;  /* for the latest revision */
    bool is_asking;        /* for that. No request is taken meanwhile */
    RB_HEAD(watches, watch) watches;
    struct watch *newcomer;
    int64_t next_id;
    int64_t laggard;       /* the id of one that has kept the next back */
    int64_t progress_owed; /* the least revision that the answer to its request may have */
};

static size_t held_bytes[MAX_USERS + 1];

static int compare_watches(const struct watch *a, const struct watch *b)
{
    return THREE_WAY(a->id, b->id);
}

GENERATE_TREE(watches, watch, links, compare_watches)

static struct call *call_of(const struct stream *stream)
{
    return stream->search.call;
}

static struct watch *find(struct stream *stream, int64_t id)
{
    return RB_FIND(watches, &stream->watches, &(struct watch){.id = id});
}

static size_t watch_bytes(struct kv_bounds bounds)
{
    return sizeof(struct watch) + bounds.key.length + bounds.end.length;
}

static void discard(struct stream *stream, struct watch *watch)
{
    size_t size = watch_bytes(watch->watcher.interest.bounds);
    watcher_stop(&watch->watcher);
    RB_REMOVE(watches, &stream->watches, watch);
    held_bytes[call_of(stream)->rights.user] -= size;
    *call_of(stream)->arena.account -= size;
    free(watch);
}

/* Responses */

static Etcd__WatchResponse response_for(int64_t id)
{
    Etcd__WatchResponse response = ETCD__WATCH_RESPONSE__INIT;
    response.watch_id = id;
    return response;
}

static void tell(const struct stream *stream, Etcd__WatchResponse response, int64_t revision)
{
    Etcd__Header header = outlook_header(revision);
    response.header = &header;
    call_send(call_of(stream), &response.base);
}

static Etcd__Event *event_of(struct arena *arena, struct change change)
{
    struct parts {
        Etcd__Event event;
        Etcd__KeyValue pairs[2];
    } *parts = arena_take(arena, sizeof *parts);
    parts->event = (Etcd__Event)ETCD__EVENT__INIT;
    parts->event.type =
        change_is_deletion(change) ? ETCD__EVENT__TYPE__DELETE : ETCD__EVENT__TYPE__PUT;
    parts->event.kv = &parts->pairs[0];
    parts->pairs[0] = key_value_of(change.item);
    if (change.previous != NULL) {
        parts->event.prev_kv = &parts->pairs[1];
        parts->pairs[1] = key_value_of(change.previous);
    }
    return &parts->event;
}

/* An item's own header is larger than what protobuf adds to its key and value, but for a little. */
static size_t change_bytes(struct change change)
{
    return kv_item_size(change.item) +
           (change.previous != NULL ? kv_item_size(change.previous) : 0);
}

/* How many go into the next response. Only fragments part a revision. */
static size_t count_for_response(const struct watch *watch, const struct change *changes,
                                 size_t count)
{
    size_t bytes = change_bytes(changes[0]);
    for (size_t i = 1; i < count; i++) {
        bytes += change_bytes(changes[i]);
        if (bytes > ETCD_FRAGMENT_BYTES && watch->takes_fragments)
            return i;
    }
    return count;
}

static void on_changes(struct watcher *watcher, const struct change *changes, size_t count,
                       int64_t revision)
{
    struct watch *watch = (struct watch *)watcher;
    watch->had_events = true;
    while (count > 0) {
        struct arena arena = {0};
        Etcd__WatchResponse response = response_for(watch->id);
        response.n_events = count_for_response(watch, changes, count);
        response.events = arena_take(&arena, response.n_events * sizeof(void *));
        for (size_t i = 0; i < response.n_events; i++)
            response.events[i] = event_of(&arena, *changes++);
        count -= response.n_events;
        response.fragment = count > 0;
        tell((struct stream *)watcher->group, response, revision);
        arena_clear(&arena);
    }
}

static void on_lost(struct watcher *watcher, const struct kv_answer *answer)
{
    struct stream *stream = (struct stream *)watcher->group;
    struct watch *watch = (struct watch *)watcher;
    Etcd__WatchResponse response = response_for(watch->id);
    response.canceled = true;
    if (answer->code == KV_COMPACTED || answer->compacted > watcher->next)
        response.compact_revision = answer->compacted;
    else
        response.cancel_reason = (char *)"baton: one revision's events pass 128 MiB";
    tell(stream, response, answer->latest);
    discard(stream, watch);
}

/* Progress. It is a promise that nothing up to its revision is still to come. */

static void send_notices(struct call *call)
{
    struct stream *stream = call->state;
    struct watch *watch = NULL;
    RB_FOREACH (watch, watches, &stream->watches) {
        int64_t revision = watcher_progress(&watch->watcher);
        if (watch->wants_notices && !watch->had_events && watch->watcher.state == WATCHER_CURRENT &&
            watch->start <= revision && call_is_being_read(call))
            tell(stream, response_for(watch->id), revision);
        watch->had_events = false;
    }
    call_after(call, NOTICE_INTERVAL_MS, send_notices);
}

/* Nor may it be below an event that has been sent, so each must have come exactly as far. */
static bool is_at(const struct watch *watch, int64_t revision)
{
    return watch->watcher.state == WATCHER_CURRENT && watch->start <= revision &&
           watcher_progress(&watch->watcher) == revision;
}

/* It looks first at the one that last was not, so that asking again and again costs little. */
static bool are_all_at(struct stream *stream, int64_t revision)
{
    struct watch *watch = find(stream, stream->laggard);
    if (watch != NULL && !is_at(watch, revision))
        return false;
    RB_FOREACH (watch, watches, &stream->watches) {
        stream->laggard = watch->id;
        if (!is_at(watch, revision))
            return false;
    }
    return true;
}

static void tell_progress(struct stream *stream)
{
    if (stream->progress_owed == 0 || !TAILQ_EMPTY(&stream->group.behind))
        return;
    int64_t revision = RB_EMPTY(&stream->watches) ? stream->progress_owed : feed_next() - 1;
    if (revision >= stream->progress_owed && are_all_at(stream, revision)) {
        stream->progress_owed = 0;
        tell(stream, response_for(NO_WATCH_ID), revision);
    } else {
        watchers_await_feed(&stream->group);
    }
}

/* Requests */

static void mind_input(const struct stream *stream)
{
    struct call *call = call_of(stream);
    call_pause(call, stream->is_asking || !call_is_being_read(call));
}

void watch_resume(struct call *call)
{
    struct stream *stream = call->state;
    watchers_resume(&stream->group);
    tell_progress(stream);
    mind_input(stream);
}

static void start_newcomer(struct stream *stream, const struct kv_answer *answer)
{
    struct watch *watch = stream->newcomer;
    stream->newcomer = NULL;
    Etcd__WatchResponse response = response_for(watch->id);
    response.created = true;
    tell(stream, response, answer->latest);
    int64_t next = watch->start != 0 ? watch->start : answer->latest + 1;
    if (next < answer->compacted) {
        on_lost(&watch->watcher, answer);
        return;
    }
    /* etcd's history follows a creation at its next round, and its own tests count on that gap. */
    if (next <= answer->latest)
        watchers_hold_history(&stream->group);
    watcher_start(&watch->watcher, next, answer->latest);
}

static void on_latest(struct search *search, const struct kv_answer *answer)
{
    struct stream *stream = search->call->state;
    stream->is_asking = false;
    if (stream->newcomer != NULL)
        start_newcomer(stream, answer);
    else
        stream->progress_owed = answer->latest;
    call_resume_soon(search->call);
}

/* A client's last change may have gone through another member. Watching needs no leader, though. */
static void ask_for_latest(struct stream *stream)
{
    stream->is_asking = true;
    stream->search.freshness = outlook_leader_epoch() != 0 ? FRESH_AS_SYNCED : FRESH_AS_TOLD;
    search_start(&stream->search);
}

static const char *objection_to(struct stream *stream, struct kv_bounds bounds, int64_t id)
{
    if (bounds.end.length > 0 && !bounds_are_open(bounds) &&
        kv_span_compare(bounds.key, bounds.end) >= 0)
        return "mvcc: watcher range is empty";
    if (id != 0 && find(stream, id) != NULL)
        return "mvcc: duplicate watch ID provided on the WatchStream";
    if (id == NO_WATCH_ID)
        return "baton: a watch's id cannot be -1";
    if (bounds.key.length > KV_MAX_KEY_BYTES)
        return "baton: a key has at most 128 KiB";
    if (held_bytes[call_of(stream)->rights.user] + watch_bytes(bounds) > ETCD_USER_WATCHER_BYTES)
        return "baton: this user has too many watchers at this member";
    return NULL;
}

static uint16_t flags_of(const Etcd__WatchCreate *create)
{
    uint16_t flags = create->prev_kv ? KV_PREVIOUS : 0;
    for (size_t i = 0; i < create->n_filters; i++)
        flags |=
            create->filters[i] == ETCD__WATCH_CREATE__FILTER__NOPUT ? KV_NO_PUTS : KV_NO_DELETES;
    return flags;
}

static int64_t draw_id(struct stream *stream)
{
    while (find(stream, stream->next_id) != NULL)
        stream->next_id++;
    return stream->next_id++;
}

static struct watch *add(struct stream *stream, const Etcd__WatchCreate *create,
                         struct kv_bounds bounds)
{
    size_t size = watch_bytes(bounds);
    struct watch *watch = or_abort(malloc(size));
    uint8_t *end = watch->keys + bounds.key.length;
    *watch = (struct watch){
        .watcher = {.interest.bounds = {{watch->keys, bounds.key.length}, {end, bounds.end.length}},
                    .group = &stream->group,
                    .flags = flags_of(create)},
        .id = create->watch_id != 0 ? create->watch_id : draw_id(stream),
        .start = create->start_revision < 0 ? 1 : create->start_revision,
        .takes_fragments = create->fragment,
        .wants_notices = create->progress_notify,
    };
    bytes_copy(watch->keys, (struct bytes){bounds.key.data, bounds.key.length});
    bytes_copy(end, (struct bytes){bounds.end.data, bounds.end.length});
    RB_INSERT(watches, &stream->watches, watch);
    held_bytes[call_of(stream)->rights.user] += size;
    *call_of(stream)->arena.account += size;
    return watch;
}

static void create_watch(struct stream *stream, const Etcd__WatchCreate *create)
{
    struct kv_bounds bounds = {create->key.len > 0 ? span_of(create->key) : ZERO_BYTE,
                               span_of(create->range_end)};
    const char *objection = objection_to(stream, bounds, create->watch_id);
    if (objection != NULL) {
        Etcd__WatchResponse response = response_for(NO_WATCH_ID);
        response.created = response.canceled = true;
        response.cancel_reason = (char *)objection;
        tell(stream, response, outlook_terms().revision);
        return;
    }
    stream->newcomer = add(stream, create, bounds);
    if (create->progress_notify && call_of(stream)->on_alarm == NULL)
        call_after(call_of(stream), NOTICE_INTERVAL_MS, send_notices);
    ask_for_latest(stream);
}

static void cancel_watch(struct stream *stream, int64_t id)
{
    struct watch *watch = find(stream, id);
    if (watch == NULL)
        return;
    discard(stream, watch);
    Etcd__WatchResponse response = response_for(id);
    response.canceled = true;
    tell(stream, response, outlook_terms().revision);
}

static struct stream *open_stream(struct call *call)
{
    static const struct watcher_handlers handlers = {on_changes, on_lost};
    struct stream *stream = ARENA_NEW(
        &call->arena, struct stream, {.search = {call, on_latest, .query.kind = KV_QUERY_SUMMARY}});
    watchers_open(&stream->group, call, &handlers);
    return stream;
}

void watch_take(struct call *call, const ProtobufCMessage *request)
{
    const Etcd__WatchRequest *watch = (const void *)request;
    if (call->state == NULL)
        call->state = open_stream(call);
    if (watch->kind_case == ETCD__WATCH_REQUEST__KIND_CREATE_REQUEST)
        create_watch(call->state, watch->create_request);
    else if (watch->kind_case == ETCD__WATCH_REQUEST__KIND_CANCEL_REQUEST)
        cancel_watch(call->state, watch->cancel_request->watch_id);
    else if (watch->kind_case == ETCD__WATCH_REQUEST__KIND_PROGRESS_REQUEST)
        ask_for_latest(call->state);
    mind_input(call->state);
    call_resume_soon(call);
}

void watch_stop(struct call *call)
{
    struct stream *stream = call->state;
    struct watch *watch = NULL;
    struct watch *next = NULL;
    RB_FOREACH_SAFE (watch, watches, &stream->watches, next)
        discard(stream, watch);
    watchers_close(&stream->group);
}
