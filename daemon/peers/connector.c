#include "daemon/peers/connector.h"

#include <errno.h>
#include <stdlib.h>
#include <unistd.h>

#include "common/base/log.h"
#include "daemon/peers/keys.h"
#include "net/capacity.h"
#include "net/socket.h"

#define CONNECT_DEADLINE_MS 1500
#define HANDSHAKE_DEADLINE_MS 3000

/* A connection whose handshake has not ended. */
struct attempt {
    struct connector *connector;
    struct peer_connection *connection;
    bool connected;
    int host; /* if accepted: the directory's first listing with its address */
    bool is_guest;
    struct handshake securing;
    struct peer_handshake handshake;
    struct sockaddr_storage address;
    TAILQ_ENTRY(attempt) siblings;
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

static const struct sockaddr *address_of(const struct attempt *attempt)
{
    return (const struct sockaddr *)&attempt->address;
}

static void forget(struct attempt *attempt)
{
    TAILQ_REMOVE(&attempt->connector->attempts, attempt, siblings);
    attempt->connector->accepted_count -= !attempt->handshake.dialed;
    handshake_forget(&attempt->securing);
    free(attempt);
}

static void fail(struct attempt *attempt, const char *why)
{
    if (attempt->handshake.dialed)
        attempt->connector->dial_failed(attempt->connector->context, attempt->handshake.peer, why);
    else if (why != NULL)
        log_nuisance("closed a connection from %s to the port for peers: %s",
                     host_of(address_of(attempt)).text, why);
    peer_connection_close(attempt->connection);
    forget(attempt);
}

static void send_frame(void *owner, enum frame_kind kind, const void *bytes, size_t length)
{
    const struct attempt *attempt = owner;
    peer_connection_send(attempt->connection, kind, bytes, length);
}

static const struct keyring *keyring_of(const struct attempt *attempt)
{
    return &attempt->connector->agreement->file->keyring;
}

static bool may_be_guest(const struct attempt *attempt, int member)
{
    return agreement_may_give(attempt->connector->agreement, member, attempt->connection,
                              address_of(attempt));
}

static int give_secret(struct attempt *attempt, struct error *error)
{
    int member = attempt->handshake.peer;
    if (!may_be_guest(attempt, member))
        return error_set(error, "it has no secret, and is not the member that was just added");
    log_line("gave the secret to member %d at %s", member, host_of(address_of(attempt)).text);
    agreement_give(attempt->connector->agreement, member, attempt->connection);
    return 0;
}

static int check_address(const struct attempt *attempt, struct error *error)
{
    const struct connector *connector = attempt->connector;
    if (directory_lists(connector->directory, attempt->handshake.peer, address_of(attempt)))
        return 0;
    directory_refresh(connector->directory, attempt->handshake.peer);
    return error_set(error,
                     "that is not the address which the list of members has for it, %s; check what "
                     "that resolves to on both hosts",
                     attempt->handshake.ours.configuration.seats[attempt->handshake.peer].address);
}

static int welcome_caller(void *owner, struct error *error)
{
    struct attempt *attempt = owner;
    if (attempt->is_guest)
        return give_secret(attempt, error);
    if (attempt->handshake.verdict == HANDSHAKE_LINK && check_address(attempt, error) != 0)
        return -1;
    send_frame(attempt, FRAME_WELCOME, NULL, 0);
    return 0;
}

/* A member that was added a moment ago may call before its name has been looked up. */
static bool has_come_early(const struct attempt *attempt)
{
    const struct peer_handshake *handshake = &attempt->handshake;
    return !handshake->dialed && handshake->peer != NO_MEMBER &&
           handshake->verdict == HANDSHAKE_LINK &&
           !directory_has_answer(attempt->connector->directory, handshake->peer);
}

/* Before its hello a caller has no name here, so it cannot vary the line to flood the log. */
static void refuse(struct attempt *attempt, const char *why)
{
    struct address_text host = host_of(address_of(attempt));
    if (attempt->handshake.peer == NO_MEMBER) {
        log_line("refused a caller at %s: %s", host.text, why);
    } else {
        log_line("refused member %d at %s: %s", attempt->handshake.peer, host.text, why);
        attempt->connector->refused(attempt->connector->context, &attempt->handshake, why);
    }
    fail(attempt, NULL);
}

static void conclude(struct attempt *attempt)
{
    struct connector *connector = attempt->connector;
    const struct peer_handshake *handshake = &attempt->handshake;
    const struct configuration *theirs = &handshake->theirs.configuration;
    bool higher_called = handshake->dialed == (handshake->peer < connector->place->self);
    /* The seat may have changed since the hellos. */
    if (handshake->verdict == HANDSHAKE_LINK && higher_called &&
        configuration_agrees_on(&connector->directory->configuration, theirs, handshake->peer)) {
        peer_connection_set_deadline(attempt->connection, 0);
        connector->met(connector->context, handshake->peer, attempt->connection, theirs);
    } else {
        peer_connection_close(attempt->connection);
        connector->compared(connector->context, handshake);
    }
    forget(attempt);
}

static void take_keyring(struct attempt *attempt, const void *bytes, size_t length)
{
    struct connector *connector = attempt->connector;
    bool is_taken =
        agreement_take_keyring(connector->agreement, attempt->handshake.peer, bytes, length);
    fail(attempt, "it has sent its secret");
    if (is_taken)
        connector->got_secret(connector->context);
}

static void on_frame(void *owner, uint16_t kind, const void *bytes, size_t length)
{
    struct attempt *attempt = owner;
    struct error error;
    switch (peer_handshake_receive(&attempt->handshake, kind, bytes, length, &error)) {
    case MEETING_GOES_ON:
        break;
    case MEETING_DONE:
        if (!attempt->is_guest && peer_keys_still_take(&attempt->securing, keyring_of(attempt)))
            conclude(attempt);
        else
            fail(attempt, attempt->handshake.dialed ? "the secret has just changed" : NULL);
        break;
    case MEETING_BRINGS_KEYRING:
        take_keyring(attempt, bytes, length);
        break;
    case MEETING_REFUSED:
        if (has_come_early(attempt))
            fail(attempt, NULL);
        else
            refuse(attempt, error.text);
        break;
    case MEETING_GARBAGE:
        fail(attempt, "it does not speak Baton's peer protocol");
        break;
    }
}

/* False if the caller has been refused. */
static bool choose_key(struct attempt *attempt)
{
    static const struct secret none;
    struct handshake *securing = &attempt->securing;
    struct net_socket *socket = peer_connection_socket(attempt->connection);
    struct error why;
    if (securing->offer.receiver != attempt->connector->place->self) {
        error_set(&why, "the call reached another member than it was meant for; check the hosts "
                        "files, and what their names resolve to");
    } else if (peer_keys_accept(securing, socket, keyring_of(attempt))) {
        return true;
    } else if (handshake_offers(securing, &none) && may_be_guest(attempt, securing->offer.sender)) {
        attempt->is_guest = true;
        handshake_accept(securing, socket, &none);
        return true;
    } else {
        peer_keys_explain(securing, keyring_of(attempt),
                          attempt->connector->place->config.secret_file[0] != '\0', &why);
    }
    handshake_refuse(socket, true, why.text);
    refuse(attempt, why.text);
    return false;
}

/* An answer before TLS may be anybody's, so it must not pass for this member's own advice. */
static void refuse_for_handshake(struct attempt *attempt)
{
    bool is_hearsay =
        attempt->handshake.dialed && peer_connection_socket(attempt->connection)->tls == NULL;
    struct error quoted;
    error_set(&quoted, "it says, with no proof, \"%s\"", attempt->securing.why);
    refuse(attempt, is_hearsay ? quoted.text : attempt->securing.why);
}

static void on_broken(void *owner, const char *why);

static void secure(void *owner)
{
    struct attempt *attempt = owner;
    struct handshake *securing = &attempt->securing;
    if (handshake_advance(securing, peer_connection_socket(attempt->connection)) ==
            HANDSHAKE_OFFERED &&
        !choose_key(attempt))
        return;
    if (securing->stage == HANDSHAKE_SECURE) {
        peer_connection_begin_frames(attempt->connection);
        peer_handshake_start(&attempt->handshake);
    } else if (securing->stage == HANDSHAKE_DENIED || securing->stage == HANDSHAKE_FAILED) {
        refuse_for_handshake(attempt);
    } else if (securing->stage == HANDSHAKE_FOREIGN) {
        fail(attempt, "it does not speak this version of Baton's peer protocol. An upgrade from "
                      "0.1 does not roll: stop every member, upgrade every host, and start them");
    } else if (securing->stage == HANDSHAKE_ENDED) {
        on_broken(attempt, "the other end closed the connection");
    }
}

static void on_connected(void *owner)
{
    struct attempt *attempt = owner;
    const struct connector *connector = attempt->connector;
    attempt->connected = true;
    peer_connection_set_deadline(attempt->connection, HANDSHAKE_DEADLINE_MS);
    if (!attempt->handshake.dialed) {
        handshake_listen(&attempt->securing, PEER_OPENING);
        return;
    }
    handshake_call(&attempt->securing, PEER_OPENING, connector->place->self,
                   attempt->handshake.peer);
    peer_keys_offer(&attempt->securing, keyring_of(attempt));
    secure(attempt);
}

static void on_broken(void *owner, const char *why)
{
    struct attempt *attempt = owner;
    struct error error;
    error_set(&error, "%s during the handshake (if this lasts, see its log)", why);
    fail(attempt, attempt->handshake.dialed && attempt->connected ? error.text : why);
}

static const struct peer_handlers handlers = {on_connected, secure, on_frame, on_broken};

/* `peer` is whom to dial, or NO_MEMBER for a caller. */
static struct attempt *make_attempt(struct connector *connector, int peer,
                                    const struct sockaddr *address)
{
    struct attempt *attempt = calloc(1, sizeof *attempt);
    if (attempt == NULL)
        return NULL;
    attempt->connector = connector;
    attempt->handshake = (struct peer_handshake){
        .place = connector->place,
        .identity = &connector->identity,
        .configuration = &connector->directory->configuration,
        .dialed = peer != NO_MEMBER,
        .peer = peer,
        .context = attempt,
        .send = send_frame,
        .welcome_caller = welcome_caller,
    };
    memcpy(&attempt->address, address, socket_address_length(address));
    return attempt;
}

/* Gives NO_LISTING for a stranger, who is sent nothing at all. */
static int host_at(struct connector *connector, const struct sockaddr *from)
{
    int host = directory_find_host(connector->directory, from);
    /* A member's name may have moved to that address. */
    if (host == NO_LISTING && directory_refresh_all(connector->directory))
        log_nuisance("refused a connection from %s: no member has that address, in the log's list "
                     "or in %s. If it is new, use `baton member add`; if it was removed, stop it; "
                     "if it joined while this member was down, put it in that file and restart "
                     "this member",
                     host_of(from).text, connector->place->config.path);
    return host;
}

/*
 * The oldest connection of the host that has the most, leaving out those that proved the secret.
 * So a flood costs other hosts nothing, and a member on its own host has a few round trips' grace.
 */
static struct attempt *least_deserving(const struct connector *connector)
{
    size_t counts[DIRECTORY_LISTINGS] = {0};
    struct attempt *oldest[DIRECTORY_LISTINGS] = {0};
    struct attempt *choice = TAILQ_FIRST(&connector->attempts);
    while (choice->handshake.dialed)
        choice = TAILQ_NEXT(choice, siblings);
    size_t most = 0;
    for (struct attempt *each = choice; each != NULL; each = TAILQ_NEXT(each, siblings)) {
        if (each->handshake.dialed ||
            (each->securing.stage == HANDSHAKE_SECURE && !each->securing.is_keyless))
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

void connector_accept(struct connector *connector, int fd, const struct sockaddr *from)
{
    int host = host_at(connector, from);
    struct attempt *attempt = host != NO_LISTING ? make_attempt(connector, NO_MEMBER, from) : NULL;
    if (attempt == NULL) {
        close(fd);
        return;
    }
    attempt->host = host;
    attempt->connection = peer_connection_adopt(connector->loop, fd, &handlers, attempt);
    if (attempt->connection == NULL) {
        free(attempt);
        return;
    }
    on_connected(attempt);
    TAILQ_INSERT_TAIL(&connector->attempts, attempt, siblings);
    if (++connector->accepted_count > PEER_MAX_CALLERS)
        fail(least_deserving(connector), "too many connections are waiting");
}

void connector_dial(struct connector *connector, int peer, const struct sockaddr_storage *to)
{
    struct attempt *attempt = make_attempt(connector, peer, (const struct sockaddr *)to);
    if (attempt != NULL)
        attempt->connection = peer_connection_dial(connector->loop, &connector->place->address, to,
                                                   &handlers, attempt);
    if (attempt == NULL || attempt->connection == NULL) {
        const char *why = errno == ENOMEM ? "out of memory" : peer_connection_failure(errno);
        free(attempt);
        connector->dial_failed(connector->context, peer, why);
        return;
    }
    peer_connection_set_deadline(attempt->connection, CONNECT_DEADLINE_MS);
    TAILQ_INSERT_TAIL(&connector->attempts, attempt, siblings);
}

void connector_cancel(struct connector *connector, int peer)
{
    struct attempt *next = TAILQ_FIRST(&connector->attempts);
    while (next != NULL) {
        struct attempt *attempt = next;
        next = TAILQ_NEXT(attempt, siblings);
        if (peer != NO_MEMBER && (!attempt->handshake.dialed || attempt->handshake.peer != peer))
            continue;
        peer_connection_close(attempt->connection);
        forget(attempt);
    }
}
