/* The commands that change the log: XTRIM, XADD, and MULTI with its appends. */
#include "ports/redis/budget.h"
#include "ports/redis/commands.h"
#include "ports/redis/views.h"

enum trim_verdict {
    TRIM_ALLOWED,
    TRIM_REFUSED,   /* the error has been written */
    TRIM_UNDECIDED, /* the connection is woken when its command should be run again */
};

static void take_view(struct connection *connection, struct view view)
{
    (void)view;
    connection->writing.look = LOOK_DONE;
    task_end(connection);
}

/*
 * Holds the rule of a command that is about to append `count` entries against the log, so that a
 * mistake cannot erase it. What the member last saw will do to allow a trim. To refuse one, it has
 * to look again.
 */
static enum trim_verdict vet_trim(struct connection *connection, struct trim_rule *rule,
                                  size_t count)
{
    if (rule->kind != TRIM_MINID)
        return TRIM_ALLOWED;
    struct writing *writing = &connection->writing;
    enum look look = writing->look;
    writing->look = LOOK_NONE;
    struct error error;
    bool has_view = views_latest().lineage.cluster_id != 0;
    if (has_view && trim_rule_resolve(rule, views_latest(), views_eras(), count, &error) == 0)
        return TRIM_ALLOWED;
    if (look == LOOK_ASKED) {
        resp_error(&connection->out, "%s",
                   views_are_forked() ? FORKED_ERROR : NOT_APPENDED_WITHOUT_QUORUM_ERROR);
        return TRIM_REFUSED;
    }
    if (look == LOOK_DONE && has_view) {
        resp_error(&connection->out, "%s", error.text);
        return TRIM_REFUSED;
    }
    if (writing->in_flight == 0) {
        writing->look = LOOK_ASKED;
        task_begin(connection);
        connection->task.has_no_reply = true;
        views_await(connection, take_view);
    }
    return TRIM_UNDECIDED;
}

/* Another trim may have come first. After an attempt with no answer, that may be this very one. */
static void answer_trim(struct connection *connection, const struct operation *operation)
{
    uint64_t oldest = operation->request.trim.oldest_index;
    uint64_t dropped = oldest - min_u64(oldest, operation->outcome.value);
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

static void reset(struct transaction *transaction)
{
    buffer_clear(&transaction->items);
    *transaction = (struct transaction){.items.total = transaction->items.total};
}

static bool same_trim(const struct trim_rule *a, const struct trim_rule *b)
{
    return a->kind == b->kind && a->threshold == b->threshold &&
           a->min_id.index == b->min_id.index && a->min_id.sequence == b->min_id.sequence;
}

/* Gives an error reply if an append cannot follow `earlier` ones in a batch, or NULL. */
static const char *find_conflict(const struct append_options *all, const struct append_options *one,
                                 size_t earlier)
{
    const struct append_body *ours = &all->request.append;
    const struct append_body *its = &one->request.append;
    if (earlier > 0 && (append_has(all, REQUEST_OPAQUE_ID) || append_has(one, REQUEST_OPAQUE_ID)))
        return "ERR IDMP cannot be used in a MULTI with several appends: pipeline them without it";
    if (its->if_epoch != 0 && ours->if_epoch != 0 && its->if_epoch != ours->if_epoch)
        return "ERR the appends in a MULTI cannot require different epochs";
    if (append_has(one, REQUEST_IF_LAST) &&
        (its->if_last < earlier ||
         (append_has(all, REQUEST_IF_LAST) && ours->if_last != its->if_last - earlier)))
        return "ERR the appends in a MULTI get consecutive ids, so this one's cannot be had";
    if (one->trim.kind != TRIM_NONE && all->trim.kind != TRIM_NONE &&
        !same_trim(&one->trim, &all->trim))
        return "ERR the appends in a MULTI cannot trim by different rules";
    return NULL;
}

/* The batch has one fate, so its appends' options become one. */
static void merge(struct append_options *all, const struct append_options *one, size_t earlier)
{
    struct request *request = &all->request;
    const struct append_body *its = &one->request.append;
    if (append_has(one, REQUEST_IF_LAST)) {
        request->append.if_last = its->if_last - earlier;
        all->names_id = one->names_id;
    } else if (!append_has(all, REQUEST_IF_LAST)) {
        request->append.since = its->since;
    }
    if (!append_has(all, REQUEST_IF_ERA))
        request->append.if_era = its->if_era;
    if (one->trim.kind != TRIM_NONE)
        all->trim = one->trim;
    request->kind = REQUEST_APPEND;
    request->flags |= one->request.flags;
    request->producer = one->request.producer;
    request->sequence = one->request.sequence;
    request->append.if_epoch = max_u64(request->append.if_epoch, its->if_epoch);
    all->has_since = one->has_since;
}

static void add_item(struct buffer *items, struct fields fields, size_t size)
{
    if (!buffer_reserve(items, items->length + size))
        return;
    struct batch_item item = {(uint32_t)entry_length(fields), entry_flags(fields)};
    uint8_t *at = buffer_bytes(items) + items->length;
    memset(at + size - sizeof(uint64_t), 0, sizeof(uint64_t));
    memcpy(at, &item, sizeof item);
    entry_encode(fields, at + sizeof item);
    items->length += size;
}

static bool transaction_add(struct connection *connection, const struct append *append)
{
    struct transaction *transaction = &connection->transaction;
    struct buffer *items = &transaction->items;
    size_t size = sizeof(struct batch_item) + align8(entry_length(append->fields));
    if (transaction->count == MAX_BATCH_ENTRIES ||
        (transaction->count > 0 && items->length + size > MAX_ENTRY_BYTES))
        return command_refuse(connection,
                              "ERR a MULTI may have at most %d entries and 1048576 bytes",
                              MAX_BATCH_ENTRIES);
    if (!transaction->doomed && !budget_allows(connection, items, items->length + size))
        return false;
    const char *error = find_conflict(&transaction->options, &append->options, transaction->count);
    if (error != NULL)
        return command_refuse(connection, "%s", error);
    merge(&transaction->options, &append->options, transaction->count);
    if (!transaction->doomed) {
        add_item(items, append->fields, size);
        transaction->count++;
    }
    if (items->failed)
        return command_refuse(connection, "ERR the member is out of memory");
    resp_status(&connection->out, "QUEUED");
    return true;
}

static bool run_multi(struct connection *connection, const struct words *words)
{
    (void)words;
    if (connection->transaction.open) {
        resp_error(&connection->out, "ERR MULTI calls can not be nested");
        return true;
    }
    connection->transaction.open = true;
    connection->transaction.since_ms = redis_now_ms();
    resp_status(&connection->out, "OK");
    return true;
}

/* False if it has to wait. */
static bool append_items(struct connection *connection)
{
    struct transaction *transaction = &connection->transaction;
    const struct buffer *items = &transaction->items;
    if (!writes_have_room(connection, &transaction->options))
        return false;
    enum trim_verdict verdict =
        vet_trim(connection, &transaction->options.trim, transaction->count);
    if (verdict == TRIM_ALLOWED)
        writes_append_all(connection, &transaction->options,
                          (struct word){buffer_bytes(items), items->length}, transaction->count);
    return verdict != TRIM_UNDECIDED;
}

static bool run_exec(struct connection *connection, const struct words *words)
{
    (void)words;
    struct transaction *transaction = &connection->transaction;
    if (!transaction->open)
        resp_error(&connection->out, "ERR EXEC without MULTI");
    else if (transaction->doomed)
        resp_error(&connection->out, "EXECABORT Transaction discarded because of previous errors.");
    else if (transaction->count == 0)
        resp_array(&connection->out, 0);
    else if (!append_items(connection))
        return false;
    reset(transaction);
    return true;
}

static bool run_discard(struct connection *connection, const struct words *words)
{
    (void)words;
    if (connection->transaction.open)
        resp_status(&connection->out, "OK");
    else
        resp_error(&connection->out, "ERR DISCARD without MULTI");
    reset(&connection->transaction);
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
    if (connection->transaction.open)
        return transaction_add(connection, &append);
    if (!writes_have_room(connection, &append.options))
        return false;
    enum trim_verdict verdict = vet_trim(connection, &append.options.trim, 1);
    if (verdict == TRIM_ALLOWED)
        writes_append(connection, &append);
    return verdict != TRIM_UNDECIDED;
}

const struct command write_commands[] = {
    {"xadd", NULL, -5, BEHIND_APPENDS | IN_MULTI, run_xadd},
    {"baton.xadd", NULL, -5, BEHIND_APPENDS | IN_MULTI, run_xadd},
    {"xtrim", NULL, -4, 0, run_xtrim},
    {"multi", NULL, 1, IN_MULTI, run_multi},
    {"exec", NULL, 1, IN_MULTI, run_exec},
    {"discard", NULL, 1, IN_MULTI, run_discard},
    {0},
};
