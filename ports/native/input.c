/* From a connection's socket: the handshake, and then requests, which the member checks itself. */
#include <stdio.h>

#include "common/base/log.h"
#include "ports/native/connection.h"

#define READS_A_TURN 4

void native_refuse(struct net_connection *net, bool denied, const char *why)
{
    struct network_refusal refusal = {.denied = denied};
    struct network_output output = {0};
    (void)snprintf(refusal.text, sizeof refusal.text, "%.*s", (int)sizeof refusal.text - 1, why);
    network_output_message(&output, NETWORK_REFUSAL, &refusal, sizeof refusal);
    (void)network_output_flush(&output, &net->socket, NULL);
}

void native_challenge(struct native_connection *connection)
{
    struct network_challenge challenge = {
        .magic = NETWORK_MAGIC,
        .version = NETWORK_VERSION,
        .has_secret = secret_is_set(&connection->host->place->secret),
        .knows_user = connection->caller.privileged,
    };
    handshake_start(&connection->handshake, &connection->host->place->secret, SIDE_LISTENER);
    handshake_make_challenge(&connection->handshake, &challenge, sizeof challenge);
    network_output_message(&connection->output, NETWORK_CHALLENGE, &challenge, sizeof challenge);
}

static bool turn_away(struct native_connection *connection, bool denied, const char *why)
{
    log_nuisance("turned away %s: %s", caller_text(&connection->caller).text, why);
    native_refuse(connection->net, denied, why);
    return false;
}

/* A privileged user may do without the secret. */
static bool is_proven(struct native_connection *connection, const struct network_proof *proof)
{
    struct handshake *handshake = &connection->handshake;
    handshake_take_challenge(handshake, proof, offsetof(struct network_proof, proof));
    return handshake_check(handshake, PROOF_OF_CLIENT, proof->proof) ||
           (connection->caller.privileged && handshake_waive_secret(handshake, proof->proof));
}

static int open_session(struct native_connection *connection, struct error *error)
{
    if (port_session_open(&connection->session, connection->host->sessions, &connection->caller,
                          error) != 0)
        return -1;
    connection->datagrams.key = handshake_datagram_key(&connection->handshake);
    memory_settle(&connection->memory, 0, false);
    return 0;
}

static bool take_proof(struct native_connection *connection, const struct network_proof *proof)
{
    const struct place *place = connection->host->place;
    if (proof->version != NETWORK_VERSION)
        return turn_away(connection, false, "the two speak different versions of the protocol");
    if (!is_proven(connection, proof))
        return turn_away(connection, true, "the client's secret_file holds the wrong secret");
    if (proof->member != (uint32_t)place->self)
        return turn_away(connection, false, "the client's hosts file has another member here");

    const struct network_parser *parser = &connection->parser;
    connection->caller.is_operator = parser->header.length >= sizeof parser->message.entry &&
                                     (parser->message.entry.flags & NETWORK_AS_OPERATOR) != 0;
    struct error error;
    if (open_session(connection, &error) != 0)
        return turn_away(connection, false, error.text);
    net_trust(connection->net);
    struct network_welcome welcome = {.members = directory_digest(connection->host->directory)};
    handshake_prove(&connection->handshake, PROOF_OF_CLIENT, welcome.proof);
    (void)snprintf(welcome.cluster, sizeof welcome.cluster, "%s", place->config.name);
    network_output_message(&connection->output, NETWORK_WELCOME, &welcome, sizeof welcome);
    connection->notice_owed = true;
    return true;
}

static bool garbled(const struct native_connection *connection)
{
    log_nuisance("closed the connection of %s: it sent a garbled frame",
                 caller_text(&connection->caller).text);
    return false;
}

static bool take_message(struct native_connection *connection)
{
    uint16_t kind = connection->parser.header.kind;
    if (connection->session.queued == NULL && kind == NETWORK_PROOF)
        return take_proof(connection, &connection->parser.message.proof);
    if (connection->session.queued == NULL ||
        (kind != NETWORK_PING && kind != NETWORK_ASK_DATAGRAMS))
        return garbled(connection);
    connection->notice_owed = true;
    connection->offer_owed |= kind == NETWORK_ASK_DATAGRAMS;
    return true;
}

static void seek_room(struct native_connection *connection)
{
    const struct network_header *header = &connection->parser.header;
    connection->paused = !memory_admit(&connection->memory, header->position + header->length);
    connection->got_room |= !connection->paused;
}

static bool take_input(struct native_connection *connection, struct network_input *input)
{
    while (!connection->paused) {
        struct stream_piece piece;
        switch (network_parse(&connection->parser, input, &piece)) {
        case NETWORK_NEEDS_MORE:
            return true;
        case NETWORK_HAS_MESSAGE:
            if (!take_message(connection))
                return false;
            break;
        case NETWORK_BEGINS_DATA:
            if (connection->session.queued == NULL ||
                connection->parser.header.position > connection->session.link.requests.position)
                return garbled(connection);
            seek_room(connection);
            break;
        case NETWORK_HAS_DATA:
            if (stream_take(&connection->session.link.requests, piece) != STREAM_TAKEN)
                return garbled(connection);
            if (network_is_between_frames(&connection->parser)) {
                link_publish(&connection->session.link);
                /* A client waits for this word before it goes back to datagrams. */
                connection->notice_owed |= connection->datagrams.offered;
                connection->sender.piece_bytes = 0;
            }
            break;
        default:
            return garbled(connection);
        }
    }
    return true;
}

/* It peeks, so that what cannot be taken yet stays in the socket and holds the client back. */
bool native_read(struct native_connection *connection)
{
    struct net_socket *socket = &connection->net->socket;
    static uint8_t bytes[64 * KIB];
    /* Its pings may be stuck behind its requests. */
    connection->pulse_owed = true;
    if (connection->paused)
        seek_room(connection);
    for (int i = 0; i < READS_A_TURN && !connection->paused; i++) {
        ssize_t length = socket_read(socket, bytes, sizeof bytes, SOCKET_PEEK);
        if (length <= 0)
            return length == 0;
        struct network_input input = {bytes, (size_t)length};
        bool sound = take_input(connection, &input);
        size_t taken = (size_t)length - input.length;
        if (socket_read(socket, bytes, taken, SOCKET_SKIP) != (ssize_t)taken || !sound)
            return false;
        if (taken < sizeof bytes)
            break;
    }
    return true;
}
