#include "member/clients/session.h"

#include <stdlib.h>

#include "consensus/lineage.h"
#include "member/clients/channel.h"

/* The fence pairs with the client's, between setting its flag and looking once more. */
static void ring_if_asleep(const struct member_session *session)
{
    const struct member_host *host = &session->sessions->context->host;
    _Atomic uint32_t *asleep = &session->page->client_asleep;
    atomic_thread_fence(memory_order_seq_cst);
    if (atomic_load_explicit(asleep, memory_order_relaxed) != 0 && atomic_exchange(asleep, 0))
        host->ring_doorbell(host->context, session->client);
}

/* A member that is stopping shows no leader, so that its clients stop sending. */
static uint64_t epoch_to_show(const struct member_session *session)
{
    const struct context *context = session->sessions->context;
    if (context->stop != STOP_NOT_ASKED)
        return 0;
    return session_takes_detour(session) ? context->detour.epoch : context->leader_epoch;
}

/* True if it shows another leader than before. */
static bool show(const struct member_session *session, struct known_commit commit)
{
    const struct context *context = session->sessions->context;
    struct session_page *page = session->page;
    uint64_t epoch = epoch_to_show(session);
    bool is_news = epoch != atomic_load_explicit(&page->leader_epoch, memory_order_relaxed);
    page_show_commit(page, commit);
    atomic_store_explicit(&page->forked, context->is_halted, memory_order_relaxed);
    atomic_store_explicit(&page->leader_epoch, epoch, memory_order_release);
    atomic_store_explicit(&page->configuration_version, log_configuration(context->log)->version,
                          memory_order_relaxed);
    if (context->stop == STOP_SEALING && !session_has_pending(session) && session->forwarded == 0 &&
        !session_is_in(session, SESSIONS_UNPUBLISHED))
        atomic_store_explicit(&page->farewell, 1, memory_order_release);
    return is_news;
}

static void ask_to_ring(const struct member_session *session, bool asleep)
{
    atomic_store_explicit(&session->page->member_asleep, asleep, memory_order_relaxed);
}

void session_on_doorbell(struct member_session *session)
{
    session->heard_ns = session->sessions->context->now_ns;
    session_join(session, SESSIONS_POLLED);
    ask_to_ring(session, false);
}

void sessions_show(struct member_sessions *sessions, bool is_news)
{
    uint64_t pulse = view_own_beat(sessions->context->view)->counter;
    struct known_commit commit = lineage_known_commit(sessions->context->log);
    FOR_SESSIONS (session, sessions, SESSIONS_ALL) {
        atomic_store_explicit(&session->page->pulse, pulse, memory_order_relaxed);
        if (!show(session, commit) && !is_news)
            continue;
        /* After a failover, clients come through sessions that have long been quiet. */
        session_on_doorbell(session);
        ring_if_asleep(session);
    }
}

static struct member_session *add_session(struct member_sessions *sessions,
                                          struct session_page *page, uint8_t *queues,
                                          uint64_t queue_bytes, void *client)
{
    struct member_session *session = calloc(1, sizeof *session);
    if (session == NULL)
        return NULL;
    session->requests = queue_end(&page->requests, queues, queue_bytes);
    session->replies = queue_end(&page->replies, queues + queue_bytes, queue_bytes);
    session->page = page;
    session->sessions = sessions;
    session->client = client;
    session->via = sessions->context->settings.self;
    session_draw_origin(session);
    session_join(session, SESSIONS_ALL);
    session_on_doorbell(session);
    show(session, lineage_known_commit(sessions->context->log));
    ring_if_asleep(session);
    return session;
}

struct member_session *session_open(struct member_sessions *sessions, struct session_page *page,
                                    uint8_t *queues, uint64_t queue_bytes, void *client)
{
    if (sessions->sets[SESSIONS_ALL].count - sessions->guests == MEMBER_MAX_SESSIONS)
        return NULL;
    return add_session(sessions, page, queues, queue_bytes, client);
}

struct member_session *session_open_guest(struct member_sessions *sessions,
                                          struct session_page *page, uint8_t *queues,
                                          uint64_t queue_bytes, int via)
{
    struct member_session *session = add_session(sessions, page, queues, queue_bytes, NULL);
    if (session != NULL) {
        session->is_guest = session->names_users = true;
        session_set_rights(session, ADMIN_RIGHTS);
        session->via = via;
        session_draw_origin(session);
        sessions->guests++;
    }
    return session;
}

void session_end_lookup(struct member_session *session)
{
    if (session->lookup.search != NULL)
        kv_search_free(session->lookup.search);
    session->lookup.search = NULL;
}

void session_close(struct member_session *session)
{
    session_end_lookup(session);
    if (session->channel != NULL)
        session->channel->session = NULL;
    session->sessions->guests -= session->is_guest;
    if (session->sessions->latest_sender == session)
        session->sessions->latest_sender = NULL;
    for (enum session_set set = 0; set < SESSION_SETS; set++)
        session_leave(session, set);
    free(session);
}

void session_break(struct member_session *session, const char *why)
{
    session->broken = why;
    session_join(session, SESSIONS_UNPUBLISHED);
}

static inline void put_reply(struct member_session *session, const struct reply *reply,
                             const struct slice *payload)
{
    if (!queue_has_room(&session->replies, sizeof *reply + align8(reply->length))) {
        session_break(session, "it does not read its replies");
        return;
    }
    queue_put(&session->replies, reply, sizeof *reply);
    if (payload != NULL)
        queue_put_slice(&session->replies, *payload);
    session_join(session, SESSIONS_UNPUBLISHED);
}

void session_reply_with(struct member_session *session, const struct reply *reply,
                        struct slice payload)
{
    put_reply(session, reply, &payload);
}

void session_reply(struct member_session *session, const struct reply *reply, const void *payload)
{
    struct slice bytes = slice_of(payload, reply->length);
    put_reply(session, reply, payload != NULL ? &bytes : NULL);
}

void session_answer(struct member_session *session, const struct reply *reply)
{
    if (reply->status == REPLY_RETRY || reply->status == REPLY_UNKNOWN)
        session->refusing = true;
    session_reply(session, reply, NULL);
}

void session_answer_forwarded(struct member_session *session, struct reply reply)
{
    session->forwarded -= reply.count;
    if (session->forwarded == 0)
        session_leave(session, SESSIONS_FORWARDING);
    reply.length = 0;
    session_answer(session, &reply);
}

void session_give_up_forwarded(struct member_session *session, enum reply_status status)
{
    struct reply reply = {
        .kind = REPLY_LEADER, .status = status, .count = (uint32_t)session->forwarded};
    session_answer_forwarded(session, reply);
}

void sessions_publish(struct member_sessions *sessions)
{
    FOR_SESSIONS (session, sessions, SESSIONS_UNPUBLISHED) {
        queue_publish(&session->replies);
        ring_if_asleep(session);
        session_leave(session, SESSIONS_UNPUBLISHED);
        if (session->broken == NULL)
            continue;
        void *client = session->client;
        const char *why = session->broken;
        bool is_guest = session->is_guest;
        session_close(session);
        if (!is_guest)
            sessions->context->host.drop_client(sessions->context->host.context, client, why);
    }
}

void session_stop_polling(struct member_session *session)
{
    ask_to_ring(session, true);
    atomic_thread_fence(memory_order_seq_cst);
    if (queue_waiting(&session->requests) == 0 && session->read.wants == 0)
        session_leave(session, SESSIONS_POLLED);
    else
        session_on_doorbell(session);
}

/* The latest sender stays, so that a lone client need not ring a member that is awake. */
void sessions_tick(struct member_sessions *sessions)
{
    const struct context *context = sessions->context;
    FOR_SESSIONS (session, sessions, SESSIONS_POLLED) {
        if (session != sessions->latest_sender &&
            context->now_ns - session->heard_ns >= context->settings.timeout_ns)
            session_stop_polling(session);
    }
}

bool sessions_rest(struct member_sessions *sessions)
{
    FOR_SESSIONS (session, sessions, SESSIONS_POLLED)
        ask_to_ring(session, true);
    atomic_thread_fence(memory_order_seq_cst);
    FOR_SESSIONS (session, sessions, SESSIONS_POLLED) {
        if (session->requests.position + queue_waiting(&session->requests) != session->seen)
            return false;
    }
    return true;
}

void sessions_wake(struct member_sessions *sessions)
{
    FOR_SESSIONS (session, sessions, SESSIONS_POLLED)
        ask_to_ring(session, false);
}
