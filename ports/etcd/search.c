/* A session has one search at a time, so there are a few, lest a long one hold up all others. */
#include "ports/etcd/search.h"

#include "ports/etcd/leader.h"
#include "ports/etcd/outlook.h"
#include "ports/etcd/search_queue.h"

/* A search in a lane is first looked into after so long. */
#define REVIEW_MS 100

struct lane {
    struct upstream upstream;
    struct search *search;
    bool is_busy;
    uint64_t since_ms;
    struct {
        struct lookup_terms terms;
        alignas(8) uint8_t query[KV_MAX_QUERY_BYTES];
    } request;
    alignas(8) uint8_t answer[KV_MAX_ANSWER_BYTES];
};

static struct {
    struct lane lanes[LANES];
    struct task send;
    bool is_closed;
} searches;

static bool is_wanted(const struct search *search)
{
    return !searches.is_closed && (!search->call->has_ended || search->outlasts_call);
}

static void enqueue(struct search *search)
{
    call_hold(search->call);
    search_queue_add(search);
    task_plan(&searches.send);
}

static void on_synced(struct call *call, const struct operation *operation)
{
    struct search *search = call->syncing;
    search->freshness = FRESH_AS_TERMS;
    search->terms = (struct lookup_terms){.lineage = operation->outcome.lineage,
                                          .position = operation->outcome.value};
    search_start(search);
}

void search_start(struct search *search)
{
    if (!is_wanted(search))
        return;
    if (search->freshness != FRESH_AS_SYNCED) {
        enqueue(search);
        return;
    }
    search->call->syncing = search;
    leader_question(search->call, KEYS_SYNC, 0, on_synced);
}

/* The call's reference passes to the caller. */
static void withdraw(struct search *search)
{
    if (search->lane != NULL)
        search->lane->search = NULL;
    search->lane = NULL;
    search_queue_remove(search);
}

void search_cancel(struct search *search)
{
    if (!search_is_open(search))
        return;
    withdraw(search);
    call_release(search->call);
}

void search_follow(struct search *search, const struct operation *command)
{
    search->freshness = FRESH_AS_TERMS;
    search->terms = (struct lookup_terms){.lineage = command->outcome.lineage,
                                          .revision = leader_revision(command)};
}

void search_page(struct search *search, const struct kv_pager *pager)
{
    search->query = kv_pager_query(pager);
    search->bounds = pager->bounds;
    search_start(search);
}

/* Few ranges have a second page, so a pager gets room for its next key only then. */
bool search_turn_page(struct search *search, struct kv_pager *pager, const struct kv_answer *answer)
{
    struct call *call = search->call;
    if (call_fails(call, status_of_code(answer->code)))
        return false;
    if (pager->room == NULL && (answer->flags & KV_MORE) != 0)
        pager->room = arena_take(&call->arena, KV_MAX_KEY_BYTES);
    return !call_fails(call, kv_pager_take_page(pager, answer) ? SUCCESS : FAILURE_GARBLED);
}

/* The member has begun its store anew, or a recovery has come between. */
static void take_outdated(struct search *search, const struct reply *reply)
{
    if (search->freshness == FRESH_AS_TOLD || lineage_equals(reply->lineage, search->terms.lineage))
        enqueue(search);
    else
        call_finish(search->call, search->call->changes > 0
                                      ? FAILURE_LEADER_LOST
                                      : ETCD_FAILURE(UNAVAILABLE, "leader changed"));
}

static void take_reply(struct search *search, const struct reply *reply,
                       const struct kv_answer *answer)
{
    if (reply->status == REPLY_OUTDATED) {
        outlook_learn(reply->lineage, 0);
        take_outdated(search, reply);
    } else if (reply->status != REPLY_OK ||
               !kv_answer_is_whole(answer, reply->length, search->query.kind)) {
        call_finish(search->call, reply->status == REPLY_FORKED ? FAILURE_FORKED : FAILURE_GARBLED);
    } else {
        outlook_learn(reply->lineage, answer->latest);
        search->freshness = FRESH_AS_BEFORE;
        search->terms = (struct lookup_terms){reply->lineage, .revision = answer->latest};
        search->answered(search, answer);
    }
}

static void on_answered(void *context, const struct reply *reply)
{
    struct lane *lane = context;
    struct search *search = lane->search;
    lane->is_busy = false;
    task_plan(&searches.send);
    if (search == NULL)
        return;
    struct call *call = search->call;
    withdraw(search);
    if (is_wanted(search))
        take_reply(search, reply, (const void *)lane->answer);
    call_release(call);
}

static void ask(struct lane *lane, struct search *search)
{
    if (search->freshness == FRESH_AS_TOLD)
        search->terms = outlook_is_leaderless() ? (struct lookup_terms){0} : outlook_terms();
    lane->request.terms = search->terms;
    struct kv_encoder encoder = kv_encoder_of(lane->request.query, sizeof lane->request.query);
    kv_encode_query(&encoder, search->query, search->bounds);
    struct request request = {.length = (uint32_t)(sizeof search->terms + encoder.length),
                              .kind = REQUEST_LOOKUP,
                              .lookup.subject = LOOKUP_KEYS};
    query_start(&lane->upstream.session.query, request, &lane->request, lane->answer);
    lane->search = search;
    search->lane = lane;
    lane->is_busy = true;
    lane->since_ms = turn_now_ms();
}

static void fill(struct lane *lane)
{
    for (struct search *search; !lane->is_busy && (search = search_queue_take()) != NULL;) {
        if (is_wanted(search))
            ask(lane, search);
        else
            search_cancel(search);
    }
}

static void send_all(void *context)
{
    (void)context;
    for (size_t i = 0; i < LANES && !searches.is_closed; i++) {
        fill(&searches.lanes[i]);
        upstream_send(&searches.lanes[i].upstream);
    }
}

static void give_up(struct search *search, struct status status)
{
    call_finish(search->call, status);
    search_cancel(search);
}

/*
 * A search that nobody waits for is left a short while to end by itself, and is then replaced.
 * Without a leader, what this member lacks will not come.
 */
static void review(struct lane *lane)
{
    struct search *search = lane->search;
    uint64_t waited_ms = turn_now_ms() - lane->since_ms;
    if (!lane->is_busy || waited_ms < REVIEW_MS)
        return;
    bool is_stuck = search != NULL && outlook_is_leaderless();
    if (is_stuck && search->freshness == FRESH_AS_TERMS)
        give_up(search, FAILURE_LEADER_LOST);
    else if (search != NULL && (waited_ms >= outlook_timeout_ms() || !is_wanted(search)))
        give_up(search, FAILURE_TIMEOUT);
    else if (is_stuck && search->freshness == FRESH_AS_TOLD &&
             search->terms.lineage.cluster_id != 0)
        ask(lane, search);
    lane->is_busy = lane->search != NULL;
    task_plan(&searches.send);
}

void searches_tick(void)
{
    for (size_t i = 0; i < LANES; i++)
        review(&searches.lanes[i]);
    uint64_t before_ms = turn_now_ms() - min_u64(turn_now_ms(), outlook_timeout_ms());
    for (struct search *search; (search = search_queue_overdue(before_ms)) != NULL;)
        give_up(search, FAILURE_TIMEOUT);
}

static void wake(void)
{
    task_plan(&searches.send);
}

void searches_open(void)
{
    search_queue_open();
    searches.send.run = send_all;
    for (size_t i = 0; i < LANES; i++)
        outlook_open_upstream(
            &searches.lanes[i].upstream, wake,
            (struct upstream_user){.answered = on_answered, .context = &searches.lanes[i]});
}

void searches_close(void)
{
    searches.is_closed = true;
    for (size_t i = 0; i < LANES; i++) {
        if (searches.lanes[i].search != NULL)
            search_cancel(searches.lanes[i].search);
        upstream_close(&searches.lanes[i].upstream);
    }
    for (struct search *search; (search = search_queue_overdue(UINT64_MAX)) != NULL;)
        search_cancel(search);
}

static void answer_done(struct search *search, const struct kv_answer *answer)
{
    Etcd__Header header = outlook_header(answer->latest);
    Etcd__Done done = ETCD__DONE__INIT;
    done.header = &header;
    call_respond(search->call, &done.base);
}

void search_summary(struct call *call, enum freshness freshness,
                    void (*answered)(struct search *search, const struct kv_answer *answer))
{
    search_start(ARENA_NEW(&call->arena, struct search,
                           {call, answered, freshness, .query.kind = KV_QUERY_SUMMARY}));
}

void search_conclude(struct call *call)
{
    search_summary(call, FRESH_AS_SYNCED, answer_done);
}
