#include "daemon/lobby.h"

#include <stdlib.h>
#include <unistd.h>

#include "daemon/hello.h"
#include "daemon/listener.h"
#include "daemon/log.h"

#define CONNECT_DEADLINE_MS 1500
#define HANDSHAKE_DEADLINE_MS 3000

/* A flood pushes out the oldest, so a real peer, which needs two round trips, still gets in. */
#define MAX_ACCEPTED 64

_Static_assert(HELLO_MAX_BYTES <= FRAME_MAX_BYTES, "a hello fits one frame");

enum meeting_stage {
    AWAITING_CONNECTION,
    AWAITING_HELLO,
    AWAITING_WELCOME,
};

struct meeting {
    struct lobby *lobby;
    struct wire *wire;
    bool dialed;
    enum meeting_stage stage;
    int peer; /* if accepted, only once its hello has come */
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
    if (meeting->dialed) {
        TAILQ_REMOVE(&lobby->dialed, meeting, siblings);
    } else {
        TAILQ_REMOVE(&lobby->accepted, meeting, siblings);
        lobby->accepted_count--;
    }
    free(meeting);
}

static void fail(struct meeting *meeting, const char *why)
{
    if (meeting->dialed)
        meeting->lobby->dial_failed(meeting->lobby->context, meeting->peer, why);
    else if (why != NULL)
        log_nuisance("closed a connection from %s to the port for peers: %s",
                     host_of(address_of(meeting)).text, why);
    wire_close(meeting->wire);
    forget(meeting);
}

static void make_hello(const struct meeting *meeting, struct hello *hello)
{
    const struct lobby *lobby = meeting->lobby;
    hello_make(hello, &lobby->place->config, lobby->place->self, meeting->peer, lobby->identity);
}

static void send_hello(struct meeting *meeting)
{
    struct hello hello;
    uint8_t bytes[HELLO_MAX_BYTES];
    make_hello(meeting, &hello);
    wire_send(meeting->wire, FRAME_HELLO, bytes, hello_encode(&hello, bytes));
}

static int check_caller(const struct meeting *meeting, struct error *error)
{
    const struct lobby *lobby = meeting->lobby;
    if (!directory_lists(lobby->directory, meeting->peer, address_of(meeting))) {
        directory_refresh(lobby->directory, meeting->peer);
        return error_set(error, "that is not the address which %s lists for it",
                         lobby->place->config.path);
    }
    if (meeting->peer < lobby->place->self)
        return error_set(error, "of two members, the one with the higher index calls");
    return 0;
}

static void receive_hello(struct meeting *meeting, const struct hello *theirs)
{
    if (!meeting->dialed) {
        meeting->peer = theirs->sender;
        send_hello(meeting);
    }
    struct hello ours;
    struct error error;
    make_hello(meeting, &ours);
    if (hello_compare(&ours, theirs, &error) != 0 ||
        (!meeting->dialed && check_caller(meeting, &error) != 0)) {
        log_line("refused member %d at %s: %s", meeting->peer, host_of(address_of(meeting)).text,
                 error.text);
        fail(meeting, NULL);
        return;
    }
    wire_send(meeting->wire, FRAME_WELCOME, "", 0);
    meeting->stage = AWAITING_WELCOME;
}

static void on_frame(void *owner, uint16_t kind, const void *bytes, size_t length)
{
    struct meeting *meeting = owner;
    struct hello hello;
    if (meeting->stage == AWAITING_WELCOME && kind == FRAME_WELCOME) {
        wire_set_deadline(meeting->wire, 0);
        meeting->lobby->met(meeting->lobby->context, meeting->peer, meeting->wire);
        forget(meeting);
    } else if (meeting->stage == AWAITING_HELLO && kind == FRAME_HELLO &&
               hello_decode(&hello, bytes, length)) {
        receive_hello(meeting, &hello);
    } else {
        fail(meeting, "it does not speak Baton's peer protocol");
    }
}

static void on_connected(void *owner)
{
    struct meeting *meeting = owner;
    meeting->stage = AWAITING_HELLO;
    wire_set_deadline(meeting->wire, HANDSHAKE_DEADLINE_MS);
    send_hello(meeting);
}

static void on_broken(void *owner, const char *why)
{
    struct meeting *meeting = owner;
    struct error error;
    if (meeting->dialed && meeting->stage != AWAITING_CONNECTION)
        error_set(&error, "%s during the handshake (if this lasts, see its log)", why);
    else
        error_set(&error, "%s", why);
    fail(meeting, error.text);
}

static const struct wire_handlers handlers = {on_connected, on_frame, on_broken};

/* A stranger learns nothing, not even the hello. */
static bool is_listed(struct lobby *lobby, const struct sockaddr *from)
{
    bool certain = true;
    for (int member = 0; member < MAX_MEMBERS; member++) {
        if (directory_lists(lobby->directory, member, from))
            return true;
        certain = certain && directory_has_answer(lobby->directory, member);
    }
    /* A member's name may have moved to that address. */
    for (int member = 0; member < MAX_MEMBERS; member++)
        directory_refresh(lobby->directory, member);
    if (certain)
        log_nuisance("refused a connection from %s: no other member in %s has that address",
                     host_of(from).text, lobby->place->config.path);
    return false;
}

void lobby_accept(struct lobby *lobby, int fd, const struct sockaddr *from)
{
    struct meeting *meeting = is_listed(lobby, from) ? malloc(sizeof *meeting) : NULL;
    if (meeting == NULL) {
        close(fd);
        return;
    }
    *meeting = (struct meeting){.lobby = lobby, .stage = AWAITING_HELLO, .peer = NO_MEMBER};
    memcpy(&meeting->address, from, socket_address_length(from));
    meeting->wire = wire_adopt(lobby->loop, fd, &handlers, meeting);
    if (meeting->wire == NULL) {
        free(meeting);
        return;
    }
    wire_set_deadline(meeting->wire, HANDSHAKE_DEADLINE_MS);
    TAILQ_INSERT_TAIL(&lobby->accepted, meeting, siblings);
    if (++lobby->accepted_count > MAX_ACCEPTED)
        fail(TAILQ_FIRST(&lobby->accepted), "too many connections are waiting");
}

void lobby_dial(struct lobby *lobby, int peer, const struct sockaddr_storage *to)
{
    struct meeting *meeting = malloc(sizeof *meeting);
    if (meeting != NULL) {
        *meeting = (struct meeting){.lobby = lobby, .dialed = true, .peer = peer, .address = *to};
        meeting->wire = wire_dial(lobby->loop, &lobby->place->address, to, &handlers, meeting);
    }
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

static void close_all(struct meeting_list *list)
{
    struct meeting *next = TAILQ_FIRST(list);
    while (next != NULL) {
        struct meeting *meeting = next;
        next = TAILQ_NEXT(meeting, siblings);
        wire_close(meeting->wire);
        forget(meeting);
    }
}

void lobby_close(struct lobby *lobby)
{
    close_all(&lobby->dialed);
    close_all(&lobby->accepted);
}
