#include "daemon/sessions.h"

#include <errno.h>
#include <sched.h>
#include <sys/socket.h>

#include "common/base/clock.h"
#include "common/base/log.h"

/* One read a turn, so a client that floods its doorbell gets no more time than any other. */
#define DRAIN_BYTES 256

static void retire(struct sessions *sessions, struct client *client)
{
    poller_remove(sessions->poller, client->socket);
    audit_flush_requests(&client->caller, &client->trims, true);
    client->session = NULL;
    LIST_REMOVE(client, siblings);
    LIST_INSERT_HEAD(&sessions->ended, client, siblings);
}

static void detach(struct sessions *sessions, struct client *client)
{
    member_detach(sessions->node, client->session);
    retire(sessions, client);
}

void sessions_attach(struct sessions *sessions, struct client *client)
{
    LIST_INSERT_HEAD(&sessions->attached, client, siblings);
    struct error error;
    if (poller_add(sessions->poller, client->socket, client, &error) != 0) {
        sessions_expel(sessions, client, error.text);
        return;
    }
    client->session =
        member_attach(sessions->node, (struct session_page *)client->memory,
                      client->memory + SESSION_PAGE_BYTES, SESSION_QUEUE_BYTES, client);
    if (client->session == NULL)
        sessions_expel(sessions, client, "there are too many sessions");
}

void sessions_readable(struct sessions *sessions, struct client *client)
{
    if (client->session == NULL)
        return;
    uint8_t rings[DRAIN_BYTES];
    ssize_t length = recv(client->socket, rings, sizeof rings, MSG_DONTWAIT);
    if (length == 0 || (length < 0 && errno != EAGAIN && errno != EINTR))
        detach(sessions, client);
    if (length > 0)
        member_doorbell(sessions->node, client->session);
    if (length > 0 && sessions->spins &&
        crowding_note(&sessions->crowding, rings[length - 1] == doorbell_from(sched_getcpu()),
                      clock_now_ns()))
        crowding_move();
}

void sessions_ring(struct client *client)
{
    /* A full socket has rung already, and a closed one shows up in the poller. */
    (void)send(client->socket, "", 1, MSG_DONTWAIT | MSG_NOSIGNAL);
}

void sessions_expel(struct sessions *sessions, struct client *client, const char *why)
{
    log_nuisance("closed the session of %s: %s", caller_text(&client->caller).text, why);
    retire(sessions, client);
}

void sessions_note_request(struct sessions *sessions, struct client *client,
                           const struct request *request, struct slice payload)
{
    if (!client->shared)
        audit_request(&client->caller, &client->trims, request, payload);
    sessions->has_tallies |= client->trims.count > 0;
}

void sessions_note_trim(struct sessions *sessions, int via, uint64_t oldest_index)
{
    struct trim_tally *trims = &sessions->trims[via - NO_MEMBER];
    audit_trim(via, trims, oldest_index);
    sessions->has_tallies |= trims->count > 0;
}

void sessions_flush_tallies(struct sessions *sessions, bool last)
{
    if (!sessions->has_tallies)
        return;
    sessions->has_tallies = false;
    struct client *client = NULL;
    LIST_FOREACH(client, &sessions->attached, siblings)
    {
        audit_flush_requests(&client->caller, &client->trims, last);
        sessions->has_tallies |= client->trims.count > 0;
    }
    for (int via = NO_MEMBER; via < MAX_MEMBERS; via++) {
        struct trim_tally *trims = &sessions->trims[via - NO_MEMBER];
        audit_flush_trims(via, trims, last);
        sessions->has_tallies |= trims->count > 0;
    }
}

void sessions_settle(struct sessions *sessions)
{
    while (!LIST_EMPTY(&sessions->ended)) {
        struct client *client = LIST_FIRST(&sessions->ended);
        LIST_REMOVE(client, siblings);
        if (!mailbox_post(sessions->outbox,
                          &(struct mail){.kind = MAIL_CLIENT, .client = client})) {
            LIST_INSERT_HEAD(&sessions->ended, client, siblings);
            return;
        }
    }
}

void sessions_end_all(struct sessions *sessions)
{
    sessions_flush_tallies(sessions, true);
    while (!LIST_EMPTY(&sessions->attached))
        detach(sessions, LIST_FIRST(&sessions->attached));
}
