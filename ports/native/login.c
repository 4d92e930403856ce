/* From a new connection to its session: the choice of a key, TLS, and the client's entry. */
#include <stdio.h>

#include "common/base/log.h"
#include "net/tls.h"
#include "ports/native/connection.h"

#define WRONG_PASSWORD "the user or the password is wrong"
#define NO_KEY                                                                                     \
    "it wants a user and password, or the cluster's secret: set $BATON_USER and $BATON_PASSWORD, " \
    "or secret_file"
#define WRONG_KEY                                                                                 \
    "this host's secret is not the cluster's, which may have been rotated: copy it again from a " \
    "member, or log in as a user"

static void send_refusal(struct native_connection *connection, bool denies, const char *why)
{
    struct net_socket *socket = &connection->net->socket;
    if (connection->handshake.stage != HANDSHAKE_SECURE) {
        handshake_refuse(socket, denies, why);
        return;
    }
    struct network_refusal refusal = {.denied = denies};
    (void)snprintf(refusal.text, sizeof refusal.text, "%.*s", (int)sizeof refusal.text - 1, why);
    network_output_message(&connection->output, NETWORK_REFUSAL, &refusal, sizeof refusal);
    (void)network_output_flush(&connection->output, socket, NULL);
}

static bool turn_away(struct native_connection *connection, const char *why)
{
    log_nuisance("turned away %s: %s", caller_text(&connection->caller).text, why);
    send_refusal(connection, false, why);
    return false;
}

/* After the gate has found a failure. */
static bool deny_later(struct native_connection *connection, const char *why)
{
    connection->denial = why;
    net_set_deadline(connection->net, connection->login.pause_ms);
    return true;
}

void native_deny(struct native_connection *connection)
{
    send_refusal(connection, true, connection->denial);
}

static bool accept_key(struct native_connection *connection, const struct secret *key)
{
    if (!handshake_offers(&connection->handshake, key))
        return false;
    connection->key = *key;
    handshake_accept(&connection->handshake, &connection->net->socket, key);
    return true;
}

static struct credentials credentials_of(const struct native_connection *connection,
                                         const char *password, size_t length)
{
    const char *name = connection->handshake.offer.user;
    return (struct credentials){name, strlen(name), password, length};
}

static bool choose_for_user(struct native_connection *connection)
{
    const struct users *users = gate_users();
    if (users == NULL)
        return turn_away(connection, LOGIN_EARLY_TEXT);
    const struct user *user = users_find(users, connection->handshake.offer.user);
    if (user != NULL && accept_key(connection, &user->hashes.tls_key))
        return true;
    /* No user has the empty password, and so the gate's own words are logged. */
    (void)gate_log_in(&connection->login, credentials_of(connection, "", 0), 0);
    return deny_later(connection, WRONG_PASSWORD);
}

static bool choose_key(struct native_connection *connection)
{
    const struct handshake_offer *offer = &connection->handshake.offer;
    if (offer->user[0] != '\0')
        return choose_for_user(connection);
    struct keyring keys = keyring_for_clients(connection->host->keyring);
    bool is_chosen = false;
    for (size_t i = 0; i < keys.count && !is_chosen; i++)
        is_chosen = accept_key(connection, &keys.keys[i].secret);
    keyring_forget(&keys);
    if (is_chosen || (connection->caller.privileged && accept_key(connection, &(struct secret){0})))
        return true;
    bool has_key = offer->key_count > 1;
    gate_refuse(&connection->login, has_key ? "a wrong secret" : "it gave no user and no secret");
    return deny_later(connection, has_key ? WRONG_KEY : NO_KEY);
}

bool native_secure(struct native_connection *connection)
{
    struct handshake *handshake = &connection->handshake;
    bool was_in_tls = handshake->stage == HANDSHAKE_IN_TLS;
    enum handshake_stage stage = handshake_advance(handshake, &connection->net->socket);
    if (stage == HANDSHAKE_OFFERED)
        return choose_key(connection);
    if (stage == HANDSHAKE_FAILED && was_in_tls)
        gate_refuse(&connection->login, handshake->why);
    else if (stage == HANDSHAKE_FAILED || stage == HANDSHAKE_FOREIGN)
        log_nuisance("turned away %s: %s", caller_text(&connection->caller).text, handshake->why);
    return stage <= HANDSHAKE_SECURE;
}

/* Only an admin's word earns it a reserved session, and that is beyond any share. */
static enum login_result log_in_user(struct native_connection *connection,
                                     const struct network_entry *entry)
{
    const struct users *users = gate_users();
    const struct user *user =
        users != NULL ? users_find(users, connection->handshake.offer.user) : NULL;
    connection->caller.is_operator &= user != NULL && user->role == USER_ADMIN;
    size_t length = strnlen(entry->password, sizeof entry->password);
    return gate_log_in(&connection->login, credentials_of(connection, entry->password, length),
                       connection->caller.is_operator
                           ? SIZE_MAX
                           : session_queue_free_places(connection->host->sessions, SESSION_REMOTE));
}

static bool open_session(struct native_connection *connection)
{
    struct error error;
    if (!tls_export(&connection->net->socket, DATAGRAM_KEY_PURPOSE,
                    &connection->datagrams.key.secret))
        return turn_away(connection, "it is out of resources");
    if (port_session_open(&connection->session, connection->host->sessions, &connection->caller,
                          &error) != 0)
        return turn_away(connection, error.text);
    memory_settle(&connection->memory, 0, false);
    net_trust(connection->net);
    struct network_welcome welcome = {.members = directory_digest(connection->host->directory)};
    (void)snprintf(welcome.cluster, sizeof welcome.cluster, "%s",
                   connection->host->place->config.name);
    network_output_message(&connection->output, NETWORK_WELCOME, &welcome, sizeof welcome);
    connection->notice_owed = true;
    return true;
}

/* The key may have been retired, or the user removed, since it was chosen. */
bool native_enter(struct native_connection *connection, const struct network_entry *entry)
{
    if (entry->member != (uint32_t)connection->host->place->self)
        return turn_away(connection, "the client's hosts file has another member here");
    connection->caller.is_operator = (entry->flags & NETWORK_AS_OPERATOR) != 0;
    if (connection->handshake.offer.user[0] == '\0') {
        if (connection->handshake.is_keyless ||
            gate_admit_by_secret(&connection->login, &connection->key))
            return open_session(connection);
        return turn_away(connection, "the secret has just changed");
    }
    switch (log_in_user(connection, entry)) {
    case LOGIN_OK:
        return open_session(connection);
    case LOGIN_WRONG:
        return deny_later(connection, WRONG_PASSWORD);
    case LOGIN_EARLY:
        return turn_away(connection, LOGIN_EARLY_TEXT);
    default:
        return turn_away(connection, LOGIN_CROWDED_TEXT);
    }
}
