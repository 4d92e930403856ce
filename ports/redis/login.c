#include "ports/redis/login.h"

#include "common/base/log.h"
#include "ports/redis/commands.h"
#include "ports/redis/info.h"
#include "ports/redis/state.h"

#define WRONG_PASSWORD_ERROR "WRONGPASS invalid username-password pair or user is disabled."

static bool say_ok(struct connection *connection)
{
    resp_status(&connection->out, "OK");
    return true;
}

/* As in Redis, the default user needs no password if none is set. `user` may be NULL. */
static bool log_in(struct connection *connection, const struct word *user, struct word password)
{
    const struct secret *secret = &connection->redis->host.place->secret;
    if ((secret->set && !secret_is(secret, password.bytes, password.length)) ||
        (user != NULL && !word_equals(*user, "default"))) {
        log_nuisance("a Redis client gave a wrong user or password");
        return false;
    }
    net_trust(connection->net);
    return true;
}

bool run_auth(struct connection *connection, const struct words *words)
{
    if (words->count > 3)
        return command_refuse(connection, SYNTAX_ERROR);
    if (words->count == 2 && !connection->redis->host.place->secret.set)
        return command_refuse(connection,
                              "ERR AUTH <password> called without any password configured for the "
                              "default user. Are you sure your configuration is correct?");
    if (!log_in(connection, words->count == 3 ? &words->at[1] : NULL, words->at[words->count - 1]))
        return command_refuse(connection, WRONG_PASSWORD_ERROR);
    return say_ok(connection);
}

static const char *set_name(struct connection *connection, struct word name)
{
    if (name.length >= sizeof connection->name)
        return "ERR that client name is too long";
    for (size_t i = 0; i < name.length; i++) {
        if (name.bytes[i] <= ' ' || name.bytes[i] > '~')
            return "ERR Client names cannot contain spaces, newlines or special characters.";
    }
    memcpy(connection->name, name.bytes, name.length);
    connection->name[name.length] = '\0';
    return NULL;
}

static void write_hello(struct connection *connection)
{
    struct resp *out = &connection->out;
    resp_map(out, 7);
    resp_named_text(out, "server", "baton");
    resp_named_text(out, "version", REDIS_VERSION);
    resp_named_integer(out, "proto", (uint64_t)out->version);
    resp_named_integer(out, "id", connection->id);
    resp_named_text(out, "mode", "standalone");
    resp_named_text(out, "role", "master");
    resp_text(out, "modules");
    resp_array(out, 0);
}

bool run_hello(struct connection *connection, const struct words *words)
{
    int64_t version = connection->out.version;
    if (words->count > 1 && !word_to_integer(words->at[1], &version))
        return command_refuse(connection, "ERR Protocol version is not an integer or out of range");
    if (version != 2 && version != 3)
        return command_refuse(connection, "NOPROTO unsupported protocol version");
    const struct word *login = NULL;
    const struct word *name = NULL;
    for (size_t at = 2; at < words->count;) {
        const struct word *option = &words->at[at];
        bool is_login = word_is(*option, "auth");
        at += is_login ? 3 : 2;
        if (at > words->count || (!is_login && !word_is(*option, "setname")))
            return command_refuse(connection, "ERR Syntax error in HELLO option '%.*s'",
                                  WORD_SHOWN(*option));
        *(is_login ? &login : &name) = option + 1;
    }
    if (login != NULL && !log_in(connection, &login[0], login[1]))
        return command_refuse(connection, WRONG_PASSWORD_ERROR);
    if (connection->net->stranger)
        return command_refuse(connection, "NOAUTH Authentication required: send AUTH first, or use "
                                          "HELLO <proto> AUTH default <secret>");
    const char *error = name != NULL ? set_name(connection, *name) : NULL;
    if (error != NULL)
        return command_refuse(connection, "%s", error);
    connection->out.version = (int)version;
    write_hello(connection);
    return true;
}

bool run_echo(struct connection *connection, const struct words *words)
{
    /* The request's memory is given back at once, so this stays within the budget. */
    resp_bytes(&connection->out, words->at[1].bytes, words->at[1].length);
    return true;
}

bool run_ping(struct connection *connection, const struct words *words)
{
    struct resp *out = &connection->out;
    if (words->count > 2)
        return command_refuse(connection, "ERR wrong number of arguments for 'ping' command");
    if (connection_only_listens(connection)) {
        resp_array(out, 2);
        resp_text(out, "pong");
        if (words->count == 1)
            resp_text(out, "");
    } else if (words->count == 1) {
        resp_status(out, "PONG");
    }
    return words->count == 1 || run_echo(connection, words);
}

bool run_quit(struct connection *connection, const struct words *words)
{
    (void)words;
    connection_leave(connection);
    return say_ok(connection);
}

bool run_select(struct connection *connection, const struct words *words)
{
    int64_t database = 0;
    if (!word_to_integer(words->at[1], &database))
        return command_refuse(connection, NOT_INTEGER_ERROR);
    return database == 0 ? say_ok(connection)
                         : command_refuse(connection, "ERR DB index is out of range");
}

bool run_client_id(struct connection *connection, const struct words *words)
{
    (void)words;
    resp_integer(&connection->out, connection->id);
    return true;
}

bool run_client_getname(struct connection *connection, const struct words *words)
{
    (void)words;
    if (connection->name[0] == '\0')
        resp_null(&connection->out);
    else
        resp_text(&connection->out, connection->name);
    return true;
}

bool run_client_setname(struct connection *connection, const struct words *words)
{
    const char *error = set_name(connection, words->at[2]);
    return error == NULL ? say_ok(connection) : command_refuse(connection, "%s", error);
}

/* Nothing here lists clients, so the library's name and version are not kept. */
bool run_client_setinfo(struct connection *connection, const struct words *words)
{
    if (word_is(words->at[2], "lib-name") || word_is(words->at[2], "lib-ver"))
        return say_ok(connection);
    return command_refuse(connection, "ERR Unrecognized option '%.*s'", WORD_SHOWN(words->at[2]));
}
