#include "ports/redis/commands.h"

#include "common/base/log.h"
#include "common/base/text.h"
#include "ports/redis/info.h"
#include "ports/redis/leadership.h"
#include "ports/redis/login.h"
#include "ports/redis/members.h"
#include "ports/redis/sentinel.h"
#include "ports/redis/state.h"
#include "ports/redis/streams.h"

/* When a command may run, beside the usual. */
enum {
    BEFORE_AUTH = 1 << 0,
    BEHIND_APPENDS = 1 << 1,
    IN_MULTI = 1 << 2,
    WHILE_LISTENING = 1 << 3,
};

struct command {
    const char *name;
    const char *subcommand; /* or NULL */
    int arity;              /* counts every word; negative for "at least" */
    unsigned when;
    bool (*run)(struct connection *connection, const struct words *words);
};

/* Had it come as libbaton sends it, the listener would have chosen the native port. */
static bool run_baton_session(struct connection *connection, const struct words *words)
{
    (void)words;
    return command_refuse(connection, "ERR BATON.SESSION is for libbaton, and comes alone");
}

static const struct command commands[] = {
    {"xadd", NULL, -5, BEHIND_APPENDS | IN_MULTI, run_xadd},
    {"baton.xadd", NULL, -5, BEHIND_APPENDS | IN_MULTI, run_xadd},
    {"xread", NULL, -4, 0, run_xread},
    {"xrange", NULL, -4, 0, run_xrange},
    {"xrevrange", NULL, -4, 0, run_xrange},
    {"xlen", NULL, 2, 0, run_xlen},
    {"xtrim", NULL, -4, 0, run_xtrim},
    {"xinfo", "stream", -3, 0, run_xinfo_stream},
    {"multi", NULL, 1, IN_MULTI, run_multi},
    {"exec", NULL, 1, IN_MULTI, run_exec},
    {"discard", NULL, 1, IN_MULTI, run_discard},
    {"ping", NULL, -1, WHILE_LISTENING, run_ping},
    {"echo", NULL, 2, 0, run_echo},
    {"auth", NULL, -2, BEFORE_AUTH, run_auth},
    {"hello", NULL, -1, BEFORE_AUTH, run_hello},
    {"quit", NULL, -1, BEFORE_AUTH | IN_MULTI | WHILE_LISTENING, run_quit},
    {"select", NULL, 2, 0, run_select},
    {"client", "id", 2, 0, run_client_id},
    {"client", "getname", 2, 0, run_client_getname},
    {"client", "setname", 3, 0, run_client_setname},
    {"client", "setinfo", 4, 0, run_client_setinfo},
    {"command", "docs", -2, 0, run_command_docs},
    {"config", "get", -3, 0, run_config_get},
    {"info", NULL, -1, 0, run_info},
    {"role", NULL, 1, 0, run_role},
    {"sentinel", "get-master-addr-by-name", 3, 0, run_sentinel_address},
    {"sentinel", "masters", 2, 0, run_sentinel_masters},
    {"sentinel", "master", 3, 0, run_sentinel_master},
    {"sentinel", "replicas", 3, 0, run_sentinel_replicas},
    {"sentinel", "slaves", 3, 0, run_sentinel_replicas},
    {"sentinel", "sentinels", 3, 0, run_sentinel_sentinels},
    {"subscribe", NULL, -2, WHILE_LISTENING, run_subscribe},
    {"psubscribe", NULL, -2, WHILE_LISTENING, run_subscribe},
    {"unsubscribe", NULL, -1, WHILE_LISTENING, run_unsubscribe},
    {"punsubscribe", NULL, -1, WHILE_LISTENING, run_unsubscribe},
    {"baton.status", NULL, 1, 0, run_baton_status},
    {"baton.clusterid", NULL, 1, 0, run_baton_clusterid},
    {"baton.transfer", NULL, 2, 0, run_baton_transfer},
    {"baton.member", "list", 2, 0, run_member_list},
    {"baton.member", "add", 3, 0, run_member_add},
    {"baton.member", "remove", 3, 0, run_member_remove},
    {"baton.session", NULL, 1, BEFORE_AUTH, run_baton_session},
};

bool command_refuse(struct connection *connection, const char *format, ...)
{
    if (connection->writing.in_flight > 0)
        return false;
    char text[512] = "";
    va_list arguments;
    va_start(arguments, format);
    text_append_list(text, sizeof text, format, arguments);
    va_end(arguments);
    resp_error(&connection->out, "%s", text);
    connection->transaction.doomed = connection->transaction.open;
    return true;
}

/* `*family` is set if only the subcommand is unknown. */
static const struct command *find(const struct words *words, const char **family)
{
    for (size_t i = 0; i < sizeof commands / sizeof *commands; i++) {
        const struct command *command = &commands[i];
        if (!word_is(words->at[0], command->name))
            continue;
        if (command->subcommand == NULL ||
            (words->count > 1 && word_is(words->at[1], command->subcommand)))
            return command;
        *family = command->name;
    }
    return NULL;
}

static bool refuse_unknown(struct connection *connection, const struct words *words,
                           const char *family)
{
    struct word name = words->at[0];
    /* A web page can make a browser on a trusted host send commands as the body of a request. */
    if (word_is(name, "post") || word_is(name, "host:")) {
        log_nuisance("closed a connection that sent HTTP to the client port");
        connection_close(connection);
        return true;
    }
    if (family == NULL)
        return command_refuse(connection,
                              "ERR unknown command '%.*s': this is Baton, which keeps one stream "
                              "and has no other data types or consumer groups",
                              WORD_SHOWN(name));
    if (words->count == 1)
        return command_refuse(connection, "ERR wrong number of arguments for '%s' command", family);
    return command_refuse(connection, "ERR unknown subcommand '%.*s': Baton has only part of '%s'",
                          WORD_SHOWN(words->at[1]), family);
}

static bool fits_arity(const struct command *command, size_t count)
{
    return command->arity > 0 ? count == (size_t)command->arity : count >= (size_t)-command->arity;
}

bool commands_run(struct connection *connection, const struct words *words)
{
    const char *family = NULL;
    const struct command *command = find(words, &family);
    if (command == NULL)
        return refuse_unknown(connection, words, family);
    if (!fits_arity(command, words->count))
        return command_refuse(connection, "ERR wrong number of arguments for '%s%s%s' command",
                              command->name, command->subcommand != NULL ? "|" : "",
                              command->subcommand != NULL ? command->subcommand : "");
    if (connection->net->stranger && (command->when & BEFORE_AUTH) == 0)
        return command_refuse(connection, "NOAUTH Authentication required.");
    if (connection->transaction.open && (command->when & IN_MULTI) == 0)
        return command_refuse(connection, "ERR only appends can be in a MULTI, not '%s'",
                              command->name);
    if (connection_only_listens(connection) && (command->when & WHILE_LISTENING) == 0)
        return command_refuse(connection,
                              "ERR Can't execute '%s': only (P)SUBSCRIBE / (P)UNSUBSCRIBE / PING / "
                              "QUIT are allowed in this context",
                              command->name);
    if (connection->writing.in_flight > 0 && (command->when & BEHIND_APPENDS) == 0)
        return false;
    return command->run(connection, words);
}
