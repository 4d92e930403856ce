#include "daemon/lobby.h"

#include <stdlib.h>
#include <unistd.h>

#include "common/base/log.h"
#include "net/listener.h"

#define CONNECT_DEADLINE_MS 1500
#define HANDSHAKE_DEADLINE_MS 3000

#define MAX_ACCEPTED 64

struct meeting {
    struct lobby *lobby;
    struct wire *wire;
    bool connected;
    int host; /* if accepted: the directory's first listing with its address */
    struct handshake handshake;
    struct sockaddr_storage address;
    TAILQ_ENTRY(meeting) siblings;
};

struct address_text {
    char text[128];
};

/* Without the port, which differs for each connection and would hide that a line repeats. */
static struct address_text host_of(const struct sockaddr *address)
{
    struct address_text host = {"?"};
    (void)getnameinfo(address, socket_address_length(address), host.text, sizeof host.text, NULL, 0,
                      NI_NUMERICHOST);
    return host;
}

static const struct sockaddr *address_of(const struct meeting *meeting)
{
    return (const struct sockaddr *)&meeting->address;
}

static void forget(struct meeting *meeting)
{
    struct lobby *lobby = meeting->lobby;
    if (meeting->handshake.dialed) {
        TAILQ_REMOVE(&lobby->dialed, meeting, siblings);
    } else {
        TAILQ_REMOVE(&lobby->accepted, meeting, siblings);
        lobby->accepted_count--;
    }
    free(meeting);
}

static void fail(struct meeting *meeting, const char *why)
{
    if (meeting->handshake.dialed)
        meeting->lobby->dial_failed(meeting->lobby->context, meeting->handshake.peer, why);
    else if (why != NULL)
        log_nuisance("closed a connection from %s to the port for peers: %s",
                     host_of(address_of(meeting)).text, why);
    wire_close(meeting->wire);
    forget(meeting);
}

static void send_frame(void *owner, enum frame_kind kind, const void *bytes, size_t length)
{
    const struct meeting *meeting = owner;
    wire_send(meeting->wire, kind, bytes, length);
}

static int check_caller(void *owner, struct error *error)
{
    const struct meeting *meeting = owner;
    const struct lobby *lobby = meeting->lobby;
    if (directory_lists(lobby->directory, meeting->handshake.peer, address_of(meeting)))
        return 0;
    directory_refresh(lobby->directory, meeting->handshake.peer);
    return error_set(error,
                     "that is not the address which the list of members has for it, %s; check what "
                     "that resolves to on both hosts",
                     meeting->handshake.ours.configuration.seats[meeting->handshake.peer].address);
}

/* A member that was added a moment ago may call before its name has been looked up. */
static bool has_come_early(const struct meeting *meeting)
{
    const struct handshake *handshake = &meeting->handshake;
    return !handshake->dialed && handshake->peer != NO_MEMBER &&
           handshake->verdict == MEETING_LINK &&
           !directory_has_answer(meeting->lobby->directory, handshake->peer);
}

/* Before its hello a caller has no name here, so a stranger cannot vary the line to flood the log.
 */
static void refuse(struct meeting *meeting, const char *why)
{
    struct address_text host = host_of(address_of(meeting));
    if (meeting->handshake.peer == NO_MEMBER)
        log_line("refused a caller at %s: %s", host.text, why);
    else
        log_line("refused member %d at %s: %s", meeting->handshake.peer, host.text, why);
    if (meeting->handshake.peer != NO_MEMBER)
        meeting->lobby->refused(meeting->lobby->context, &meeting->handshake, why);
    fail(meeting, NULL);
}

static void conclude(struct meeting *meeting)
{
    struct lobby *lobby = meeting->lobby;
    const struct handshake *handshake = &meeting->handshake;
    const struct configuration *theirs = &handshake->theirs.configuration;
    bool higher_called = handshake->dialed == (handshake->peer < lobby->place->self);
    /* The seat may have changed since the hellos. */
    if (handshake->verdict == MEETING_LINK && higher_called &&
        configuration_agrees_on(&lobby->directory->configuration, theirs, handshake->peer)) {
        wire_set_deadline(meeting->wire, 0);
        lobby->met(lobby->context, handshake->peer, meeting->wire, theirs);
    } else {
        wire_close(meeting->wire);
        lobby->greeted(lobby->context, handshake);
    }
    forget(meeting);
}

static void on_frame(void *owner, uint16_t kind, const void *bytes, size_t length)
{
    struct meeting *meeting = owner;
    struct error error;
    switch (handshake_receive(&meeting->handshake, kind, bytes, length, &error)) {
    case HANDSHAKE_GOES_ON:
        break;
    case HANDSHAKE_DONE:
        conclude(meeting);
        break;
    case HANDSHAKE_REFUSED:
        if (has_come_early(meeting))
            fail(meeting, NULL);
        else
            refuse(meeting, error.text);
        break;
    case HANDSHAKE_GARBAGE:
        fail(meeting, "it does not speak Baton's peer protocol");
        break;
    }
}

static void on_connected(void *owner)
{
    struct meeting *meeting = owner;
    meeting->connected = true;
    wire_set_deadline(meeting->wire, HANDSHAKE_DEADLINE_MS);
    uint8_t nonce[SECRET_NONCE_BYTES];
    secret_draw_nonce(nonce);
    handshake_start(&meeting->handshake, nonce);
}

static void on_broken(void *owner, const char *why)
{
    struct meeting *meeting = owner;
    struct error error;
    if (meeting->handshake.dialed && meeting->connected)
        error_set(&error, "%s during the handshake (if this lasts, see its log)", why);
    else
        error_set(&error, "%s", why);
    fail(meeting, error.text);
}

static const struct wire_handlers handlers = {on_connected, on_frame, on_broken};

/* `peer` is whom to dial, or NO_MEMBER for a caller. */
static struct meeting *make_meeting(struct lobby *lobby, int peer, const struct sockaddr *address)
{
    struct meeting *meeting = calloc(1, sizeof *meeting);
    if (meeting == NULL)
        return NULL;
    meeting->lobby = lobby;
    meeting->handshake = (struct handshake){
        .place = lobby->place,
        .identity = &lobby->identity,
        .configuration = &lobby->directory->configuration,
        .dialed = peer != NO_MEMBER,
        .peer = peer,
        .context = meeting,
        .send = send_frame,
        .check_caller = check_caller,
    };
    memcpy(&meeting->address, address, socket_address_length(address));
    return meeting;
}

/* Gives NO_LISTING for a stranger, who is sent nothing at all. */
static int host_at(struct lobby *lobby, const struct sockaddr *from)
{
    int host = directory_find_host(lobby->directory, from);
    /* A member's name may have moved to that address. */
    if (host == NO_LISTING && directory_refresh_all(lobby->directory))
        log_nuisance("refused a connection from %s: no member has that address, in the log's list "
                     "or in %s. If it is new, use `baton member add`; if it was removed, stop it; "
                     "if it joined while this member was down, put it in that file and restart "
                     "this member",
                     host_of(from).text, lobby->place->config.path);
    return host;
}

/*
 * The oldest connection of the host that has the most, leaving out those that proved the secret.
 * So a flood costs other hosts nothing, and a member on its own host has a few round trips' grace.
 */
static struct meeting *least_deserving(const struct lobby *lobby)
{
    size_t counts[DIRECTORY_LISTINGS] = {0};
    struct meeting *oldest[DIRECTORY_LISTINGS] = {0};
    struct meeting *choice = TAILQ_FIRST(&lobby->accepted);
    size_t most = 0;
    for (struct meeting *each = choice; each != NULL; each = TAILQ_NEXT(each, siblings)) {
        if (each->handshake.proven)
            continue;
        if (counts[each->host]++ == 0)
            oldest[each->host] = each;
        if (counts[each->host] > most) {
            most = counts[each->host];
            choice = oldest[each->host];
        }
    }
    return choice;
}

void lobby_accept(struct lobby *lobby, int fd, const struct sockaddr *from)
{
    int host = host_at(lobby, from);
    struct meeting *meeting = host != NO_LISTING ? make_meeting(lobby, NO_MEMBER, from) : NULL;
    if (meeting == NULL) {
        close(fd);
        return;
    }
    meeting->host = host;
    meeting->wire = wire_adopt(lobby->loop, fd, &handlers, meeting);
    if (meeting->wire == NULL) {
        free(meeting);
        return;
    }
    on_connected(meeting);
    TAILQ_INSERT_TAIL(&lobby->accepted, meeting, siblings);
    if (++lobby->accepted_count > MAX_ACCEPTED)
        fail(least_deserving(lobby), "too many connections are waiting");
}

void lobby_dial(struct lobby *lobby, int peer, const struct sockaddr_storage *to)
{
    struct meeting *meeting = make_meeting(lobby, peer, (const struct sockaddr *)to);
    if (meeting != NULL)
        meeting->wire = wire_dial(lobby->loop, &lobby->place->address, to, &handlers, meeting);
    if (meeting == NULL || meeting->wire == NULL) {
        free(meeting);
        lobby->dial_failed(lobby->context, peer, "out of memory");
        return;
    }
    wire_set_deadline(meeting->wire, CONNECT_DEADLINE_MS);
    TAILQ_INSERT_TAIL(&lobby->dialed, meeting, siblings);
}

void lobby_open(struct lobby *lobby)
{
    TAILQ_INIT(&lobby->dialed);
    TAILQ_INIT(&lobby->accepted);
    lobby->accepted_count = 0;
}

/* NO_MEMBER stands for any. */
static void close_those_with(struct meeting_list *list, int peer)
{
    struct meeting *next = TAILQ_FIRST(list);
    while (next != NULL) {
        struct meeting *meeting = next;
        next = TAILQ_NEXT(meeting, siblings);
        if (peer != NO_MEMBER && meeting->handshake.peer != peer)
            continue;
        wire_close(meeting->wire);
        forget(meeting);
    }
}

void lobby_cancel(struct lobby *lobby, int peer)
{
    close_those_with(&lobby->dialed, peer);
}

void lobby_close(struct lobby *lobby)
{
    close_those_with(&lobby->dialed, NO_MEMBER);
    close_those_with(&lobby->accepted, NO_MEMBER);
}
