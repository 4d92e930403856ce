#include "ports/redis/login.h"

#include "common/base/log.h"
#include "ports/listener.h"
#include "ports/tls_accept.h"

/* A member that has just started, and has no leader, trusts its own users after one second. */
#define PATIENCE_MS 2000

#define WRONG_PASSWORD_ERROR "WRONGPASS invalid username-password pair or user is disabled."
#define WRONG_CERTIFICATE_ERROR "WRONGPASS the common name in the client's certificate is no user's"
#define PLAIN_PASSWORD_ERROR \
    "DENIED " PLAIN_PASSWORD_TEXT ": connect as with redis-cli --tls, or to a rediss:// address"

/* An append that is in flight may still be answered, and must not be followed by its trim. */
static void on_revoked(void *owner, const char *why)
{
    (void)why;
    struct connection *connection = owner;
    connection->caller.login.role = USER_NOBODY;
    connection_close(connection);
}

static enum login_result attempt(struct connection *connection, struct credentials credentials)
{
    enum login_result result =
        gate_log_in(&connection->login, credentials, net_free_places(connection->net));
    if (result == LOGIN_OK) {
        connection->awaits_certificate = false;
        net_trust(connection->net);
    }
    if (result != LOGIN_EARLY)
        connection->login_deadline_ms = 0;
    return result;
}

static struct credentials certified(const struct common_name *name)
{
    return (struct credentials){.name = name->text, .name_length = strlen(name->text)};
}

/* A certificate that names no user is no failure yet, since a password may follow. */
void login_open(struct connection *connection)
{
    connection->login = (struct login){.caller = &connection->caller,
                                       .kind = LOGIN_CONNECTION,
                                       .revoked = on_revoked,
                                       .owner = connection};
    struct common_name name;
    connection->awaits_certificate = tls_client_name(&connection->net->socket, &name);
    if (connection->awaits_certificate && gate_users() != NULL &&
        users_find(gate_users(), name.text) != NULL)
        (void)attempt(connection, certified(&name));
}

/* Without an error, the command is run again afterwards. */
static void hold_back(struct connection *connection, uint64_t pause_ms, const char *error)
{
    task_begin(connection);
    connection_await(connection, AWAITS_PAUSE);
    connection->task.deadline_ms = redis_now_ms() + pause_ms;
    connection->task.held_error = error;
}

/* Clients take both these errors for a failure to connect, and try again or elsewhere. */
static enum login_step turn_away(struct connection *connection, const char *error)
{
    resp_error(&connection->out, "%s", error);
    connection_leave(connection);
    return LOGIN_REFUSED;
}

static enum login_step await_users(struct connection *connection)
{
    if (connection->login_deadline_ms == 0)
        connection->login_deadline_ms = redis_now_ms() + PATIENCE_MS;
    if (redis_now_ms() >= connection->login_deadline_ms)
        return turn_away(connection, "LOADING " LOGIN_EARLY_TEXT);
    hold_back(connection, 0, NULL);
    return LOGIN_WAITS;
}

static enum login_step log_in(struct connection *connection, struct credentials credentials,
                              const char *if_wrong)
{
    enum login_result result = attempt(connection, credentials);
    if (result == LOGIN_OK)
        return LOGIN_PASSED;
    if (result == LOGIN_EARLY)
        return await_users(connection);
    if (result == LOGIN_CROWDED) {
        log_nuisance("refused %s as the user '%.*s': " LOGIN_CROWDED_TEXT,
                     caller_text(&connection->caller).text, (int)credentials.name_length,
                     credentials.name);
        return turn_away(connection, CLIENT_SURPLUS_ERROR);
    }
    hold_back(connection, connection->login.pause_ms, if_wrong);
    return LOGIN_REFUSED;
}

enum login_step login_by_password(struct connection *connection, struct word name,
                                  struct word password)
{
    if (tls_accept_is_on() && connection->net->socket.tls == NULL) {
        gate_refuse(&connection->login, "it sent a password without TLS");
        hold_back(connection, connection->login.pause_ms, PLAIN_PASSWORD_ERROR);
        return LOGIN_REFUSED;
    }
    /* Never NULL, which would stand for a certificate. */
    const char *text = password.length > 0 ? (const char *)password.bytes : "";
    struct credentials credentials = {(const char *)name.bytes, name.length, text, password.length};
    return log_in(connection, credentials, WRONG_PASSWORD_ERROR);
}

enum login_step login_by_certificate(struct connection *connection)
{
    struct common_name name;
    if (!connection->awaits_certificate || !tls_client_name(&connection->net->socket, &name))
        return LOGIN_PASSED;
    return log_in(connection, certified(&name), WRONG_CERTIFICATE_ERROR);
}

/* Behind appends a refusal waits, and the command is tried again. It is audited only then. */
bool login_allows(const struct connection *connection, enum request_kind kind)
{
    struct request request = {.kind = (uint8_t)kind};
    return connection->writing.in_flight > 0
               ? access_allows(caller_rights(&connection->caller), &request)
               : gate_allows(&connection->caller, &request);
}

bool login_deny(struct connection *connection, enum request_kind kind, const char *deed)
{
    return command_refuse(connection,
                          "NOPERM this user has no permissions to %s: that needs the role %s", deed,
                          user_role_name(access_needed(&(struct request){.kind = (uint8_t)kind})));
}
