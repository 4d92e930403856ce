#include "ports/redis/commands.h"

#include "common/base/log.h"
#include "common/base/text.h"
#include "ports/redis/login.h"
#include "ports/redis/transaction.h"

/* Appends come first, so that they are found soonest. */
static const struct command *const tables[] = {
    write_commands,   read_commands, basic_commands, sentinel_commands, member_commands,
    monitor_commands, NULL};

/* `*family` is set if only the subcommand is unknown. */
static const struct command *find(const struct words *words, const char **family)
{
    for (size_t i = 0; tables[i] != NULL; i++) {
        for (const struct command *command = tables[i]; command->name != NULL; command++) {
            if (!word_is(words->at[0], command->name))
                continue;
            if (command->subcommand == NULL ||
                (words->count > 1 && word_is(words->at[1], command->subcommand)))
                return command;
            *family = command->name;
        }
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

struct command_name {
    char text[64];
};

static struct command_name name_of(const struct command *command)
{
    struct command_name name = {""};
    text_append(name.text, sizeof name.text, "%s", command->name);
    if (command->subcommand != NULL)
        text_append(name.text, sizeof name.text, "|%s", command->subcommand);
    return name;
}

/* A stranger may send only what leads to a login, and any user could. */
static bool may_run(const struct connection *connection, const struct command *command)
{
    if (!connection->net->stranger)
        return login_allows(connection, command->request);
    return (command->when & BEFORE_AUTH) != 0 &&
           access_needed(&(struct request){.kind = (uint8_t)command->request}) == USER_READ;
}

static bool deny(struct connection *connection, const struct command *command)
{
    if (connection->net->stranger) {
        if (!connection->was_refused)
            log_nuisance("refused %s: it has not logged in", caller_text(&connection->caller).text);
        connection->was_refused = true;
        return command_refuse(connection, "NOAUTH Authentication required.");
    }
    char deed[96] = "";
    text_append(deed, sizeof deed, "run the '%s' command", name_of(command).text);
    return login_deny(connection, command->request, deed);
}

bool commands_run(struct connection *connection, const struct words *words)
{
    const char *family = NULL;
    const struct command *command = find(words, &family);
    if (command == NULL)
        return refuse_unknown(connection, words, family);
    if (!fits_arity(command, words->count))
        return command_refuse(connection, "ERR wrong number of arguments for '%s' command",
                              name_of(command).text);
    enum login_step step =
        (command->when & BEFORE_AUTH) == 0 ? login_by_certificate(connection) : LOGIN_PASSED;
    if (step != LOGIN_PASSED)
        return step == LOGIN_REFUSED;
    if (!may_run(connection, command))
        return deny(connection, command);
    bool is_in_multi = connection->transaction.stage == TRANSACTION_OPEN;
    if (is_in_multi && (command->when & NOT_IN_MULTI) != 0)
        return command_refuse(connection, "ERR '%s' is not allowed inside a transaction",
                              command->name);
    if (is_in_multi && (command->when & NOT_QUEUED) == 0)
        return transaction_add_command(connection, words);
    if (connection_only_listens(connection) && (command->when & WHILE_LISTENING) == 0)
        return command_refuse(connection,
                              "ERR Can't execute '%s': only (P)SUBSCRIBE / (P)UNSUBSCRIBE / PING / "
                              "QUIT are allowed in this context",
                              command->name);
    if (connection->writing.in_flight > 0 && (command->when & BEHIND_APPENDS) == 0)
        return false;
    return command->run(connection, words);
}
