/*
 * Clients show a token to other members than the one that gave it, so it is a proof that each can
 * check: of the user's verifier, under the cluster's secret. It ends with either.
 */
#include "ports/etcd/client.h"

#include <sodium.h>
#include <stdio.h>
#include <string.h>

#include "ports/etcd/turn.h"
#include "ports/tls_accept.h"

#define FAILURE_NO_USER ETCD_FAILURE(INVALID_ARGUMENT, "user name is empty")
#define FAILURE_WRONG_PASSWORD \
    ETCD_FAILURE(INVALID_ARGUMENT, "authentication failed, invalid user ID or password")
#define FAILURE_PLAIN FAILURE(FAILED_PRECONDITION, "baton: " PLAIN_PASSWORD_TEXT)
#define FAILURE_EARLY FAILURE(UNAVAILABLE, "baton: " LOGIN_EARLY_TEXT)
#define FAILURE_OTHER_USER \
    FAILURE(FAILED_PRECONDITION, "baton: this connection has open calls of another user")

/* The gate is going through its logins, so the other one of this client must stay for now. */
static void on_revoked(void *owner, const char *why)
{
    (void)why;
    struct client *client = owner;
    client->is_revoked = true;
    net_break_soon(client->net, ECONNABORTED);
}

static void open_identity(struct client *client, struct identity *identity, struct caller caller)
{
    *identity = (struct identity){caller, .login = {.caller = &identity->caller,
                                                    .kind = LOGIN_CONNECTION,
                                                    .revoked = on_revoked,
                                                    .owner = client}};
}

void client_open(struct client *client, const struct newcomer *newcomer)
{
    *client = (struct client){.net = newcomer->connection};
    open_identity(client, &client->own, newcomer->caller);
    open_identity(client, &client->bearer, newcomer->caller);
    client->has_certificate = tls_client_name(&client->net->socket, &client->certified);
    const struct users *users = gate_users();
    struct identity *identity = NULL;
    if (client->has_certificate && users != NULL &&
        users_find(users, client->certified.text) != NULL)
        (void)client_identify(client, "", &identity);
}

void client_close(struct client *client)
{
    gate_log_out(&client->own.login);
    gate_log_out(&client->bearer.login);
}

static struct status log_in(struct client *client, struct identity *identity,
                            struct credentials credentials, struct status if_wrong)
{
    switch (gate_log_in(&identity->login, credentials, net_free_places(client->net))) {
    case LOGIN_OK:
        net_trust(client->net);
        return SUCCESS;
    case LOGIN_EARLY:
        return FAILURE_EARLY;
    case LOGIN_CROWDED:
        return FAILURE(RESOURCE_EXHAUSTED, "baton: " LOGIN_CROWDED_TEXT);
    default:
        return if_wrong;
    }
}

static struct credentials proven(const char *name)
{
    return (struct credentials){.name = name, .name_length = strlen(name)};
}

static void write_token(char token[TOKEN_BYTES], const struct user *user, const struct key *key)
{
    struct secret own = secret_derive(&key->secret, "baton etcd: token");
    uint8_t proof[32];
    crypto_generichash(proof, sizeof proof, user->hashes.verifier, sizeof user->hashes.verifier,
                       own.key, sizeof own.key);
    secret_forget(&own);
    size_t length = (size_t)snprintf(token, TOKEN_BYTES, "%s.", user->name);
    sodium_bin2hex(token + length, TOKEN_BYTES - length, proof, sizeof proof);
}

static bool is_same_token(const char *a, const char *b)
{
    size_t length = strlen(a);
    return length == strlen(b) && sodium_memcmp(a, b, length) == 0;
}

static const struct user *user_of_token(const char *token)
{
    const char *dot = strrchr(token, '.');
    char name[USER_NAME_BYTES] = "";
    if (dot == NULL || !user_name_is_valid(token, (size_t)(dot - token)))
        return NULL;
    memcpy(name, token, (size_t)(dot - token));
    const struct user *user = users_find(gate_users(), name);
    const struct keyring *keyring = etcd_host.keyring;
    for (size_t i = 0; user != NULL && i < keyring->count; i++) {
        char expected[TOKEN_BYTES];
        write_token(expected, user, &keyring->keys[i]);
        if (secret_is_set(&keyring->keys[i].secret) && is_same_token(token, expected))
            return user;
    }
    return NULL;
}

static bool lacks_tls(const struct client *client)
{
    return tls_accept_is_on() && client->net->socket.tls == NULL;
}

/* The gate ends a connection's calls by one login, so another user's must not lie among them. */
static bool may_become(const struct client *client, const char *name)
{
    return client->bearer_calls == 0 || strcmp(client->bearer.caller.name, name) == 0;
}

static struct status identify_bearer(struct client *client, const char *token)
{
    if (lacks_tls(client))
        return FAILURE_PLAIN;
    if (gate_users() == NULL)
        return FAILURE_EARLY;
    const struct user *user = user_of_token(token);
    if (user == NULL) {
        gate_refuse(&client->bearer.login, "its token is no user's");
        return FAILURE_BAD_TOKEN;
    }
    if (!may_become(client, user->name))
        return FAILURE_OTHER_USER;
    return log_in(client, &client->bearer, proven(user->name), FAILURE_BAD_TOKEN);
}

struct status client_identify(struct client *client, const char *token, struct identity **identity)
{
    *identity = *token != '\0' ? &client->bearer : &client->own;
    if (client->is_revoked)
        return FAILURE_BAD_TOKEN;
    if (*token != '\0')
        return identify_bearer(client, token);
    if (client->has_certificate && !client->own.login.is_listed)
        return log_in(client, &client->own, proven(client->certified.text),
                      FAILURE(PERMISSION_DENIED,
                              "baton: the common name in the client's certificate is no user's"));
    return caller_rights(&client->own.caller).role != USER_NOBODY ? SUCCESS : FAILURE_NO_USER;
}

struct status client_log_in(struct client *client, const char *name, const char *password,
                            char token[TOKEN_BYTES], uint64_t *pause_ms)
{
    struct login *login = &client->bearer.login;
    /* While a secret is being changed, every member has the oldest. */
    const struct key *key = &etcd_host.keyring->keys[etcd_host.keyring->count - 1];
    struct status status = FAILURE_PLAIN;
    login->pause_ms = 0;
    if (lacks_tls(client))
        gate_refuse(login, "it sent a password without TLS");
    else if (!secret_is_set(&key->secret))
        status = FAILURE(UNAVAILABLE, "baton: the members have yet to agree on their secret");
    else if (!may_become(client, name))
        status = FAILURE_OTHER_USER;
    else
        status = log_in(client, &client->bearer,
                        (struct credentials){name, strlen(name), password, strlen(password)},
                        FAILURE_WRONG_PASSWORD);
    *pause_ms = login->pause_ms;
    if (status.code == STATUS_OK)
        write_token(token, users_find(gate_users(), name), key);
    return status;
}
