/* The commands that change the log: XTRIM, XADD, and MULTI with EXEC. */
#include "ports/redis/commands.h"
#include "ports/redis/login.h"
#include "ports/redis/transaction.h"
#include "ports/redis/views.h"

enum verdict {
    VERDICT_ALLOWED,
    VERDICT_REFUSED,   /* the error has been written */
    VERDICT_UNDECIDED, /* the connection is woken when its command should be run again */
};

static void take_view(struct connection *connection, struct view view)
{
    connection->writing.look = LOOK_DONE;
    if (connection->transaction.stage == TRANSACTION_OPEN) {
        connection->transaction.view = view;
        connection->transaction.has_view = true;
    }
    task_end(connection);
}

/* The command is run again once the view has come, or has failed to. */
static void look_at_the_log(struct connection *connection)
{
    connection->writing.look = LOOK_ASKED;
    task_begin(connection);
    connection->task.has_no_reply = true;
    views_await(connection, take_view);
}

static void refuse_without_view(struct connection *connection)
{
    connection->writing.look = LOOK_NONE;
    resp_error(&connection->out, "%s",
               views_are_forked() ? FORKED_ERROR : NOT_APPENDED_WITHOUT_QUORUM_ERROR);
}

/*
 * Holds the rule of a command that is about to append `count` entries against the log, so that a
 * mistake cannot erase it. What the member last saw will do to allow a trim. To refuse one, it has
 * to look again.
 */
static enum verdict vet_trim(struct connection *connection, struct trim_rule *rule, size_t count)
{
    if (rule->kind != TRIM_MINID)
        return VERDICT_ALLOWED;
    struct writing *writing = &connection->writing;
    enum look look = writing->look;
    writing->look = LOOK_NONE;
    struct error error;
    bool has_view = views_latest().lineage.cluster_id != 0;
    if (has_view && trim_rule_resolve(rule, views_latest(), views_eras(), count, &error) == 0)
        return VERDICT_ALLOWED;
    if (look == LOOK_ASKED) {
        refuse_without_view(connection);
        return VERDICT_REFUSED;
    }
    if (look == LOOK_DONE && has_view) {
        resp_error(&connection->out, "%s", error.text);
        return VERDICT_REFUSED;
    }
    if (writing->in_flight == 0)
        look_at_the_log(connection);
    return VERDICT_UNDECIDED;
}

/* Another trim may have come first. After an attempt with no answer, that may be this very one. */
static void answer_trim(struct connection *connection, const struct operation *operation)
{
    uint64_t oldest = operation->request.trim.oldest_index;
    uint64_t dropped = oldest - min_u64(oldest, operation->outcome.value);
    if (operation->outcome.status == REPLY_OK)
        transaction_see_trim(&connection->transaction, oldest);
    writes_answer(connection, &operation->outcome,
                  operation->maybe_done ? connection->task.dropped : dropped);
}

static void trim(struct connection *connection, struct view view)
{
    struct trim_rule *rule = &connection->task.trim;
    struct error error;
    if (trim_rule_resolve(rule, view, views_eras(), 0, &error) != 0) {
        task_fail(connection, "%s", error.text);
        return;
    }
    uint64_t oldest = trim_rule_oldest(rule, view.commit, view.lineage);
    if (rule->limit != 0)
        oldest = min_u64(oldest, view.oldest + rule->limit);
    if (oldest > view.oldest) {
        connection->task.dropped = oldest - view.oldest;
        writes_ask(connection, (struct request){.kind = REQUEST_TRIM, .trim.oldest_index = oldest},
                   NULL, answer_trim);
        return;
    }
    resp_integer(&connection->out, 0);
    task_end(connection);
}

static bool run_xtrim(struct connection *connection, const struct words *words)
{
    struct trim_rule rule;
    const char *error = trim_rule_parse(words, &rule);
    if (error != NULL)
        return command_refuse(connection, "%s", error);
    if (!is_the_log(words->at[1]))
        return refuse_key(connection, words->at[1]);
    task_begin(connection);
    connection->task.trim = rule;
    views_await(connection, trim);
    return true;
}

static bool run_multi(struct connection *connection, const struct words *words)
{
    (void)words;
    if (connection->transaction.stage == TRANSACTION_OPEN) {
        resp_error(&connection->out, "ERR MULTI calls can not be nested");
        return true;
    }
    connection->transaction.stage = TRANSACTION_OPEN;
    connection->transaction.since_ms = redis_now_ms();
    resp_status(&connection->out, "OK");
    return true;
}

/* The view comes before the appends, so that nothing has been done if there is none. */
static enum verdict vet_transaction(struct connection *connection)
{
    struct transaction *transaction = &connection->transaction;
    bool lacks_view = transaction->commands > 0 && !transaction->has_view;
    if (lacks_view && connection->writing.look == LOOK_ASKED) {
        refuse_without_view(connection);
        return VERDICT_REFUSED;
    }
    if (transaction->appends > 0 && !writes_have_room(connection, &transaction->options))
        return VERDICT_UNDECIDED;
    if (lacks_view) {
        look_at_the_log(connection);
        return VERDICT_UNDECIDED;
    }
    enum verdict verdict = vet_trim(connection, &transaction->options.trim, transaction->appends);
    if (verdict != VERDICT_UNDECIDED)
        connection->writing.look = LOOK_NONE;
    return verdict;
}

static bool run_exec(struct connection *connection, const struct words *words)
{
    (void)words;
    struct transaction *transaction = &connection->transaction;
    enum verdict verdict = VERDICT_REFUSED;
    if (transaction->stage != TRANSACTION_OPEN)
        resp_error(&connection->out, "ERR EXEC without MULTI");
    else if (transaction->doomed)
        resp_error(&connection->out, "EXECABORT Transaction discarded because of previous errors.");
    else
        verdict = vet_transaction(connection);
    if (verdict == VERDICT_ALLOWED)
        transaction_begin(connection);
    else if (verdict == VERDICT_REFUSED)
        transaction_reset(transaction);
    return verdict != VERDICT_UNDECIDED;
}

static bool run_discard(struct connection *connection, const struct words *words)
{
    (void)words;
    if (connection->transaction.stage == TRANSACTION_OPEN)
        resp_status(&connection->out, "OK");
    else
        resp_error(&connection->out, "ERR DISCARD without MULTI");
    transaction_reset(&connection->transaction);
    return true;
}

static bool run_xadd(struct connection *connection, const struct words *words)
{
    if (!is_the_log(words->at[1]))
        return refuse_key(connection, words->at[1]);
    struct append append;
    const char *error = append_parse(words, &append);
    if (error != NULL)
        return command_refuse(connection, "%s", error);
    if (append.options.trim.kind != TRIM_NONE && !login_allows(connection, REQUEST_TRIM))
        return login_deny(connection, REQUEST_TRIM, "trim with MAXLEN or MINID");
    if (connection->transaction.stage == TRANSACTION_OPEN)
        return transaction_add_append(connection, &append);
    if (!writes_have_room(connection, &append.options))
        return false;
    enum verdict verdict = vet_trim(connection, &append.options.trim, 1);
    if (verdict == VERDICT_ALLOWED)
        writes_append(connection, &append);
    return verdict != VERDICT_UNDECIDED;
}

const struct command write_commands[] = {
    {"xadd", NULL, -5, REQUEST_APPEND, BEHIND_APPENDS | NOT_QUEUED, run_xadd},
    {"baton.xadd", NULL, -5, REQUEST_APPEND, BEHIND_APPENDS | NOT_QUEUED, run_xadd},
    {"xtrim", NULL, -4, REQUEST_TRIM, 0, run_xtrim},
    {"multi", NULL, 1, REQUEST_STATUS, NOT_QUEUED, run_multi},
    {"exec", NULL, 1, REQUEST_STATUS, NOT_QUEUED, run_exec},
    {"discard", NULL, 1, REQUEST_STATUS, NOT_QUEUED, run_discard},
    {0},
};
