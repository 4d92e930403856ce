#include "daemon/protocol/sessions.h"

#include <errno.h>
#include <sched.h>
#include <stdlib.h>
#include <sys/socket.h>

#include "common/base/clock.h"
#include "common/base/log.h"
#include "fabric/binding.h"

/* One read a turn, so a client that floods its doorbell gets no more time than any other. */
#define DRAIN_BYTES 256
#define EVENTS_PER_STEP 64

/* Exists for as long as the member serves the session. */
struct client {
    struct queued_session *queued;
    struct member_session *session;
    struct trim_tally trims;
    bool is_bound; /* a lease is, to its process */
    LIST_ENTRY(client) siblings;
};

static struct session_page *page_of(const struct client *client)
{
    return (struct session_page *)client->queued->client.memory;
}

/* A port has yet to close its end. Nobody else in this process uses one that has a socket. */
static void hang_up(struct sessions *sessions, struct queued_session *queued)
{
    int socket = queued->client.socket;
    if (socket >= 0)
        poller_remove(sessions->poller, socket);
    session_queue_to_port(sessions->queue, queued, socket >= 0 ? SESSION_RELEASE : SESSION_CLOSE);
}

static void forget(struct sessions *sessions, struct client *client)
{
    struct queued_session *queued = client->queued;
    audit_flush_requests(&queued->client.caller, &client->trims, true);
    LIST_REMOVE(client, siblings);
    free(client);
    queued->attachment = NULL;
    hang_up(sessions, queued);
}

static void detach(struct sessions *sessions, struct client *client)
{
    member_detach(client->session);
    forget(sessions, client);
}

static void log_closing(const struct queued_session *queued, const char *why)
{
    log_nuisance("closed the session of %s: %s", caller_text(&queued->client.caller).text, why);
}

void sessions_expel(struct sessions *sessions, struct client *client, const char *why)
{
    log_closing(client->queued, why);
    forget(sessions, client);
}

static void attach(struct sessions *sessions, struct queued_session *queued)
{
    struct client *client = queued->attachment = calloc(1, sizeof *client);
    if (client == NULL) {
        log_closing(queued, "out of memory");
        hang_up(sessions, queued);
        return;
    }
    client->queued = queued;
    LIST_INSERT_HEAD(&sessions->attached, client, siblings);
    int socket = queued->client.socket;
    struct error error;
    if (socket >= 0 && poller_add(sessions->poller, socket, client, &error) != 0) {
        sessions_expel(sessions, client, error.text);
        return;
    }
    uint8_t *memory = queued->client.memory;
    client->session =
        member_attach(sessions->member, (struct session_page *)memory, memory + SESSION_PAGE_BYTES,
                      SESSION_QUEUE_BYTES, caller_rights(&queued->client.caller), client);
    if (client->session == NULL)
        sessions_expel(sessions, client, "there are too many sessions");
    else if (queued->client.kind == SESSION_OF_PORT)
        member_mark_shared(client->session);
}

static void take_from_port(struct sessions *sessions, struct queued_session *queued,
                           unsigned events)
{
    struct client *client = queued->attachment;
    if ((events & SESSION_CLOSE) != 0) {
        if (client != NULL)
            detach(sessions, client);
        session_queue_to_port(sessions->queue, queued, SESSION_RELEASE);
    } else if (client != NULL) {
        member_doorbell(client->session);
    }
}

void sessions_take_events(struct sessions *sessions)
{
    for (int i = 0; i < EVENTS_PER_STEP && session_queue_has_events(sessions->queue); i++) {
        unsigned events = 0;
        struct queued_session *queued = session_queue_take(sessions->queue, &events);
        if ((events & SESSION_OPEN) != 0)
            attach(sessions, queued);
        if (events != SESSION_OPEN)
            take_from_port(sessions, queued, events);
    }
}

/* Only a death ends a lease: a client that has hung up may well hold it through another member. */
static void take_hang_up(struct sessions *sessions, struct client *client)
{
    int64_t lease = binding_abandoned_lease(page_of(client));
    if (lease != 0)
        member_end_lease(sessions->member, lease);
    detach(sessions, client);
}

static void notice_binding(struct sessions *sessions, struct client *client)
{
    if (client->is_bound || binding_lease(page_of(client)) == 0)
        return;
    client->is_bound = true;
    session_queue_to_port(sessions->queue, client->queued, SESSION_BIND);
}

void sessions_readable(struct sessions *sessions, struct client *client)
{
    uint8_t rings[DRAIN_BYTES];
    ssize_t length = recv(client->queued->client.socket, rings, sizeof rings, MSG_DONTWAIT);
    if (length == 0 || (length < 0 && errno != EAGAIN && errno != EINTR))
        take_hang_up(sessions, client);
    if (length <= 0)
        return;
    notice_binding(sessions, client);
    member_doorbell(client->session);
    if (sessions->spins &&
        affinity_should_move(&sessions->contention,
                             rings[length - 1] == doorbell_from(sched_getcpu()), clock_now_ns()))
        affinity_move();
}

bool sessions_await_sockets(const struct sessions *sessions)
{
    const struct client *client = LIST_FIRST(&sessions->attached);
    while (client != NULL && !client->is_bound &&
           (client->queued->client.socket < 0 || member_polls(client->session)))
        client = LIST_NEXT(client, siblings);
    return client != NULL;
}

void sessions_ring(struct sessions *sessions, struct client *client)
{
    int socket = client->queued->client.socket;
    if (socket < 0)
        session_queue_to_port(sessions->queue, client->queued, SESSION_DOORBELL);
    else /* A full socket has rung already, and a closed one shows up in the poller. */
        (void)send(socket, "", 1, MSG_DONTWAIT | MSG_NOSIGNAL);
}

void sessions_audit(struct sessions *sessions, struct client *client, const struct request *request,
                    struct slice payload)
{
    const struct session_client *who = &client->queued->client;
    if (who->kind != SESSION_OF_PORT)
        audit_request(&who->caller, &client->trims, request, payload);
    sessions->has_tallies |= client->trims.count > 0;
}

void sessions_audit_denial(const struct client *client, const struct request *request)
{
    audit_denial(&client->queued->client.caller, request);
}

void sessions_audit_trim(struct sessions *sessions, int via, uint64_t oldest_index)
{
    audit_trim(via, &sessions->trims[via - NO_MEMBER], oldest_index);
}

static void flush_requests(struct sessions *sessions)
{
    sessions->has_tallies = false;
    struct client *client = NULL;
    LIST_FOREACH(client, &sessions->attached, siblings)
    {
        audit_flush_requests(&client->queued->client.caller, &client->trims, false);
        sessions->has_tallies |= client->trims.count > 0;
    }
}

void sessions_flush_audit(struct sessions *sessions, bool last)
{
    if (sessions->has_tallies)
        flush_requests(sessions);
    for (int via = NO_MEMBER; via < MAX_MEMBERS; via++) {
        if (sessions->trims[via - NO_MEMBER].count > 0)
            audit_flush_trims(via, &sessions->trims[via - NO_MEMBER], last);
    }
}

void sessions_end_all(struct sessions *sessions)
{
    struct client *next = LIST_FIRST(&sessions->attached);
    while (next != NULL) {
        struct client *client = next;
        next = LIST_NEXT(client, siblings);
        detach(sessions, client);
    }
}
