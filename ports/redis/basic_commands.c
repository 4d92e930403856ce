/* What clients send on connecting, to keep a connection alive, and to learn about the server. */
#include "common/base/text.h"
#include "ports/redis/budget.h"
#include "ports/redis/commands.h"
#include "ports/redis/login.h"
#include "ports/redis/role.h"

/* Clients choose their commands by this. */
#define REDIS_VERSION "7.0.0"

/* Whom a password without a name is for. A local admin that has not logged in goes by it too. */
#define DEFAULT_USER "default"

static bool say_ok(struct connection *connection)
{
    resp_status(&connection->out, "OK");
    return true;
}

static bool run_auth(struct connection *connection, const struct words *words)
{
    if (words->count > 3)
        return command_refuse(connection, SYNTAX_ERROR);
    struct word name = {(const uint8_t *)DEFAULT_USER, strlen(DEFAULT_USER)};
    enum login_step step = login_by_password(connection, words->count == 3 ? words->at[1] : name,
                                             words->at[words->count - 1]);
    return step == LOGIN_PASSED ? say_ok(connection) : step == LOGIN_REFUSED;
}

static bool run_acl_whoami(struct connection *connection, const struct words *words)
{
    (void)words;
    const struct caller *caller = &connection->caller;
    resp_text(&connection->out, caller->login.user != 0 ? caller->name : DEFAULT_USER);
    return true;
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
    resp_named_text(out, "role", role_is_master() ? "master" : "replica");
    resp_text(out, "modules");
    resp_array(out, 0);
}

static bool run_hello(struct connection *connection, const struct words *words)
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
    enum login_step step = login != NULL ? login_by_password(connection, login[0], login[1])
                                         : login_by_certificate(connection);
    if (step != LOGIN_PASSED)
        return step == LOGIN_REFUSED;
    if (connection->net->stranger)
        return command_refuse(connection, "NOAUTH Authentication required: send AUTH first, or use "
                                          "HELLO <proto> AUTH <user> <password>");
    const char *error = name != NULL ? set_name(connection, *name) : NULL;
    if (error != NULL)
        return command_refuse(connection, "%s", error);
    connection->out.version = (int)version;
    write_hello(connection);
    return true;
}

static bool run_echo(struct connection *connection, const struct words *words)
{
    /* The request's memory is given back at once, so this stays within the budget. */
    resp_bytes(&connection->out, words->at[1].bytes, words->at[1].length);
    return true;
}

static bool run_ping(struct connection *connection, const struct words *words)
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

static bool run_quit(struct connection *connection, const struct words *words)
{
    (void)words;
    connection_leave(connection);
    return say_ok(connection);
}

static bool run_select(struct connection *connection, const struct words *words)
{
    int64_t database = 0;
    if (!word_to_integer(words->at[1], &database))
        return command_refuse(connection, NOT_INTEGER_ERROR);
    return database == 0 ? say_ok(connection)
                         : command_refuse(connection, "ERR DB index is out of range");
}

static bool run_client_id(struct connection *connection, const struct words *words)
{
    (void)words;
    resp_integer(&connection->out, connection->id);
    return true;
}

static bool run_client_getname(struct connection *connection, const struct words *words)
{
    (void)words;
    if (connection->name[0] == '\0')
        resp_null(&connection->out);
    else
        resp_text(&connection->out, connection->name);
    return true;
}

static bool run_client_setname(struct connection *connection, const struct words *words)
{
    const char *error = set_name(connection, words->at[2]);
    return error == NULL ? say_ok(connection) : command_refuse(connection, "%s", error);
}

/* Nothing here lists clients, so the library's name and version are not kept. */
static bool run_client_setinfo(struct connection *connection, const struct words *words)
{
    if (word_is(words->at[2], "lib-name") || word_is(words->at[2], "lib-ver"))
        return say_ok(connection);
    return command_refuse(connection, "ERR Unrecognized option '%.*s'", WORD_SHOWN(words->at[2]));
}

/* redis-cli asks this for its hints, and does without. */
static bool run_command_docs(struct connection *connection, const struct words *words)
{
    (void)words;
    resp_map(&connection->out, 0);
    return true;
}

static bool asks_for(const struct words *words, const char *name)
{
    for (size_t at = 2; at < words->count; at++) {
        if (word_is(words->at[at], name) || word_matches(words->at[at], name))
            return true;
    }
    return false;
}

/* redis-benchmark warns without the first two, and exporters would assume sixteen databases. */
static bool run_config_get(struct connection *connection, const struct words *words)
{
    static const char *const settings[][2] = {
        {"save", ""},
        {"appendonly", "yes"},
        {"databases", "1"},
        {"replica-read-only", "no"},
        {"slave-read-only", "no"},
    };
    size_t count = 0;
    for (size_t i = 0; i < sizeof settings / sizeof *settings; i++)
        count += asks_for(words, settings[i][0]);
    resp_map(&connection->out, count);
    for (size_t i = 0; i < sizeof settings / sizeof *settings; i++) {
        if (asks_for(words, settings[i][0]))
            resp_named_text(&connection->out, settings[i][0], settings[i][1]);
    }
    return true;
}

static bool wants_section(const struct words *words, const char *section)
{
    for (size_t at = 1; at < words->count; at++) {
        struct word word = words->at[at];
        if (word_is(word, section) || word_is(word, "all") || word_is(word, "default") ||
            word_is(word, "everything"))
            return true;
    }
    return words->count == 1;
}

static size_t count_blocked(void)
{
    size_t count = 0;
    const struct connection *connection = NULL;
    TAILQ_FOREACH(connection, connections_awaiting(AWAITS_NEW_ENTRY), waiting_siblings)
    count++;
    return count;
}

static bool run_info(struct connection *connection, const struct words *words)
{
    const struct net_quota *quota = connection->net->quota;
    char text[KIB + MAX_MEMBERS * (SEAT_ADDRESS_BYTES + 128)] = "";
    if (wants_section(words, "server"))
        text_append(text, sizeof text,
                    "# Server\r\nredis_version:" REDIS_VERSION "\r\nredis_mode:standalone\r\n"
                    "baton_version:" PACKAGE_VERSION "\r\nbaton_member:%d\r\n\r\n",
                    redis_host.place->self);
    if (wants_section(words, "clients"))
        text_append(
            text, sizeof text,
            "# Clients\r\nconnected_clients:%zu\r\nblocked_clients:%zu\r\nmaxclients:%zu\r\n"
            "baton_buffered_bytes:%zu\r\n\r\n",
            quota->count, count_blocked(), quota->max_count, budget_used_bytes);
    if (wants_section(words, "persistence"))
        text_append(text, sizeof text, "# Persistence\r\nloading:0\r\n\r\n");
    if (wants_section(words, "replication"))
        role_describe(text, sizeof text);
    if (wants_section(words, "cluster"))
        text_append(text, sizeof text, "# Cluster\r\ncluster_enabled:0\r\n\r\n");
    if (wants_section(words, "keyspace"))
        text_append(text, sizeof text, "# Keyspace\r\ndb0:keys=1,expires=0,avg_ttl=0\r\n");
    resp_verbatim(&connection->out, text);
    return true;
}

static bool run_role(struct connection *connection, const struct words *words)
{
    (void)words;
    role_write(&connection->out);
    return true;
}

const struct command basic_commands[] = {
    {"ping", NULL, -1, REQUEST_STATUS, WHILE_LISTENING, run_ping},
    {"echo", NULL, 2, REQUEST_STATUS, 0, run_echo},
    {"auth", NULL, -2, REQUEST_STATUS, BEFORE_AUTH | NOT_IN_MULTI, run_auth},
    {"hello", NULL, -1, REQUEST_STATUS, BEFORE_AUTH | NOT_IN_MULTI, run_hello},
    {"acl", "whoami", 2, REQUEST_STATUS, 0, run_acl_whoami},
    {"quit", NULL, -1, REQUEST_STATUS, BEFORE_AUTH | NOT_QUEUED | WHILE_LISTENING, run_quit},
    {"select", NULL, 2, REQUEST_STATUS, 0, run_select},
    {"client", "id", 2, REQUEST_STATUS, 0, run_client_id},
    {"client", "getname", 2, REQUEST_STATUS, 0, run_client_getname},
    {"client", "setname", 3, REQUEST_STATUS, 0, run_client_setname},
    {"client", "setinfo", 4, REQUEST_STATUS, 0, run_client_setinfo},
    {"command", "docs", -2, REQUEST_STATUS, 0, run_command_docs},
    {"config", "get", -3, REQUEST_STATUS, 0, run_config_get},
    {"info", NULL, -1, REQUEST_STATUS, 0, run_info},
    {"role", NULL, 1, REQUEST_STATUS, 0, run_role},
    {0},
};
