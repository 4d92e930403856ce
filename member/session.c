/* The list of client sessions, their doorbells, and writing their replies. */
#include <stdlib.h>

#include "member/state.h"

/* Pairs with the other side's fence between setting its flag and looking once more. */
static bool claim_sleeper(_Atomic uint32_t *asleep)
{
    atomic_thread_fence(memory_order_seq_cst);
    return atomic_load_explicit(asleep, memory_order_relaxed) != 0 && atomic_exchange(asleep, 0);
}

static void ring_if_asleep(struct member *node, struct member_session *session)
{
    if (claim_sleeper(&session->page->client_asleep))
        node->host.ring_doorbell(node->host.context, session->client);
}

/* A member that is stopping shows no leader, so that its clients stop sending. */
static void show_leader(const struct member *node, struct member_session *session)
{
    enum stop_stage stop = node->steering.stop;
    page_show_commit(session->page, node_known_commit(node));
    atomic_store_explicit(&session->page->forked, status_is_halted_by_fork(node),
                          memory_order_relaxed);
    atomic_store_explicit(&session->page->leader_epoch,
                          stop == STOP_NOT_ASKED ? node->steering.leader_epoch : 0,
                          memory_order_release);
    atomic_store_explicit(&session->page->configuration_version, node->members.shown.version,
                          memory_order_relaxed);
    if (stop == STOP_SEALING && !session_has_pending(session) && session->forwarded == 0 &&
        !session->unpublished)
        atomic_store_explicit(&session->page->farewell, 1, memory_order_release);
}

struct member_session *member_attach(struct member *node, struct session_page *page,
                                     uint8_t *queues, uint64_t queue_bytes, void *client)
{
    if (node->session_count == MEMBER_MAX_SESSIONS)
        return NULL;
    struct member_session *session = calloc(1, sizeof *session);
    if (session == NULL)
        return NULL;
    session->requests = queue_end(&page->requests, queues, queue_bytes);
    session->replies = queue_end(&page->replies, queues + queue_bytes, queue_bytes);
    session->page = page;
    session->client = client;
    session->via = node->settings.self;
    session->origin = ++node->origins;
    show_leader(node, session);
    node->sessions[node->session_count++] = session;
    ring_if_asleep(node, session);
    return session;
}

void member_detach(struct member *node, struct member_session *session)
{
    for (size_t i = 0; i < node->session_count; i++) {
        if (node->sessions[i] == session)
            node->sessions[i] = node->sessions[--node->session_count];
    }
    reads_forget(node, session);
    verify_forget(node, session);
    backup_forget(node, session);
    free(session);
}

void member_doorbell(struct member *member, struct member_session *session)
{
    (void)member;
    atomic_store_explicit(&session->page->member_asleep, 0, memory_order_relaxed);
}

void session_reply(struct member_session *session, const struct reply *reply, const void *payload)
{
    if (!queue_has_room(&session->replies, sizeof *reply + align8(reply->length))) {
        session->broken = "it does not read its replies";
        return;
    }
    queue_put(&session->replies, reply, sizeof *reply);
    if (payload != NULL)
        queue_put(&session->replies, payload, reply->length);
    session->unpublished = true;
}

void session_answer(struct member_session *session, const struct reply *reply)
{
    if (reply->status == REPLY_RETRY || reply->status == REPLY_UNKNOWN)
        session->refusing = true;
    session_reply(session, reply, NULL);
}

bool sessions_take(struct member *node)
{
    bool took = false;
    size_t count = node->session_count;
    /* The first in line rotates, so that a full ring starves nobody. */
    size_t next = count > 1 ? node->turn++ % count : 0;
    for (size_t i = 0; i < count; i++) {
        took |= requests_take(node, node->sessions[next]);
        next = next + 1 < count ? next + 1 : 0;
    }
    return took;
}

bool sessions_answer(struct member *node)
{
    bool answered = false;
    for (size_t i = node->session_count; i > 0; i--) {
        struct member_session *session = node->sessions[i - 1];
        if (session_has_pending(session))
            pending_settle(node, session);
        if (session->read.waiting)
            answered |= reads_serve(node, session);
        if (session->backup.waiting)
            backup_serve(node, session);
        if (session->unpublished) {
            session->unpublished = false;
            queue_publish(&session->replies);
            ring_if_asleep(node, session);
            answered = true;
        }
        if (session->broken != NULL) {
            void *client = session->client;
            const char *why = session->broken;
            member_detach(node, session);
            node->host.drop_client(node->host.context, client, why);
        }
    }
    return answered;
}

void sessions_show(struct member *node, bool ring_doorbells)
{
    uint64_t pulse = node->election.liveness.beats[node->settings.self].counter;
    for (size_t i = 0; i < node->session_count; i++) {
        struct member_session *session = node->sessions[i];
        atomic_store_explicit(&session->page->pulse, pulse, memory_order_relaxed);
        show_leader(node, session);
        if (ring_doorbells)
            ring_if_asleep(node, session);
    }
}

bool sessions_await_answers(const struct member *node)
{
    for (size_t i = 0; i < node->session_count; i++) {
        if (session_has_pending(node->sessions[i]) || node->sessions[i]->forwarded > 0)
            return true;
    }
    return node->tunnels_busy != 0;
}

bool sessions_rest(struct member *node)
{
    for (size_t i = 0; i < node->session_count; i++)
        atomic_store_explicit(&node->sessions[i]->page->member_asleep, 1, memory_order_relaxed);
    atomic_thread_fence(memory_order_seq_cst);
    for (size_t i = 0; i < node->session_count; i++) {
        const struct member_session *session = node->sessions[i];
        if (session->requests.position + queue_waiting(&session->requests) != session->seen)
            return false;
    }
    return true;
}

void sessions_wake(struct member *node)
{
    for (size_t i = 0; i < node->session_count; i++)
        atomic_store_explicit(&node->sessions[i]->page->member_asleep, 0, memory_order_relaxed);
}
