/* The member's frames of net/handshake.h, and the session that follows. */
#include <stdio.h>

#include "common/base/log.h"
#include "ports/native/connection.h"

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
        .has_secret = connection->server->host.place->secret.set,
        .knows_user = connection->caller.privileged,
    };
    handshake_start(&connection->handshake, &connection->server->host.place->secret, SIDE_LISTENER);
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
    struct native_server *server = connection->server;
    struct port_session *session = port_session_open(server->host.sessions, &connection->caller,
                                                     native_connection_on_news, connection, error);
    if (session == NULL)
        return -1;
    connection->session = session;
    connection->memory = (struct session_memory){.pool = &server->memory, .session = session};
    connection->datagrams = (struct datagram_end){
        .server = &server->datagrams,
        .owner = connection,
        .session = session,
        .memory = &connection->memory,
        .sender = &connection->sender,
        .key = handshake_datagram_key(&connection->handshake),
    };
    memory_settle(&connection->memory, 0, false);
    return 0;
}

bool native_take_proof(struct native_connection *connection, const struct network_proof *proof)
{
    struct native_server *server = connection->server;
    const struct place *place = server->host.place;
    if (proof->version != NETWORK_VERSION)
        return turn_away(connection, false, "the two speak different versions of the protocol");
    if (!is_proven(connection, proof))
        return turn_away(connection, true, "the client's secret_file holds the wrong secret");
    if (proof->member != (uint32_t)place->self)
        return turn_away(connection, false, "the client's hosts file has another member here");

    struct error error;
    if (open_session(connection, &error) != 0)
        return turn_away(connection, false, error.text);
    net_trust(connection->net);
    struct network_welcome welcome = {.members = directory_digest(server->host.directory)};
    handshake_prove(&connection->handshake, PROOF_OF_CLIENT, welcome.proof);
    (void)snprintf(welcome.cluster, sizeof welcome.cluster, "%s", place->config.name);
    network_output_message(&connection->output, NETWORK_WELCOME, &welcome, sizeof welcome);
    connection->notice_owed = true;
    return true;
}
