#include "ports/redis/transaction.h"

#include "common/wire/batch.h"
#include "ports/redis/budget.h"

/* In the script, a command is a RESP array, and an append one of these bytes. */
#define STEP_APPEND '+'
#define STEP_TRIMMING_APPEND '-'

/* Bounds what RESP adds to a word, or to a whole command. */
#define FRAMING_BYTES 16

static bool same_trim(const struct trim_rule *a, const struct trim_rule *b)
{
    return a->kind == b->kind && a->threshold == b->threshold &&
           a->min_id.index == b->min_id.index && a->min_id.sequence == b->min_id.sequence;
}

static bool same_fence(const struct append_options *a, const struct append_options *b)
{
    return a->token == b->token && a->lock.length == b->lock.length &&
           memcmp(a->lock.bytes, b->lock.bytes, a->lock.length) == 0;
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
    if (append_has(all, REQUEST_IF_LOCK) && append_has(one, REQUEST_IF_LOCK) &&
        !same_fence(all, one))
        return "ERR the appends in a MULTI cannot require different locks or tokens";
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

/* The name lies in the connection's input, which is gone by the EXEC. False without memory. */
static bool keep_fence(struct transaction *transaction, const struct append_options *one)
{
    if (!append_has(one, REQUEST_IF_LOCK) || transaction->lock_name != NULL)
        return true;
    transaction->lock_name = malloc(one->lock.length);
    if (transaction->lock_name == NULL)
        return false;
    memcpy(transaction->lock_name, one->lock.bytes, one->lock.length);
    transaction->options.lock = (struct word){transaction->lock_name, one->lock.length};
    transaction->options.token = one->token;
    return true;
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

static bool confirm_queued(struct connection *connection)
{
    struct transaction *transaction = &connection->transaction;
    if (transaction->items.failed || transaction->script.failed)
        return command_refuse(connection, "ERR the member is out of memory");
    resp_status(&connection->out, "QUEUED");
    return true;
}

bool transaction_add_append(struct connection *connection, const struct append *append)
{
    struct transaction *transaction = &connection->transaction;
    struct buffer *items = &transaction->items;
    size_t size = sizeof(struct batch_item) + align8(entry_length(append->fields));
    if (transaction->appends == MAX_BATCH_ENTRIES ||
        (transaction->appends > 0 && items->length + size > MAX_ENTRY_BYTES))
        return command_refuse(connection,
                              "ERR a MULTI may have at most %d entries and 1048576 bytes",
                              MAX_BATCH_ENTRIES);
    if (!transaction->doomed && !budget_allows(connection, items, items->length + size))
        return false;
    const char *error =
        find_conflict(&transaction->options, &append->options, transaction->appends);
    if (error != NULL)
        return command_refuse(connection, "%s", error);
    if (!keep_fence(transaction, &append->options))
        return command_refuse(connection, "ERR the member is out of memory");
    merge(&transaction->options, &append->options, transaction->appends);
    if (!transaction->doomed) {
        char step = append->options.trim.kind != TRIM_NONE ? STEP_TRIMMING_APPEND : STEP_APPEND;
        buffer_add(&transaction->script, &step, sizeof step);
        if (step == STEP_TRIMMING_APPEND)
            transaction->trimming_append = transaction->appends;
        add_item(items, append->fields, size);
        transaction->appends++;
    }
    return confirm_queued(connection);
}

bool transaction_add_command(struct connection *connection, const struct words *words)
{
    struct transaction *transaction = &connection->transaction;
    size_t length = transaction->script.length + FRAMING_BYTES;
    for (size_t i = 0; i < words->count; i++)
        length += words->at[i].length + FRAMING_BYTES;
    if (length > REDIS_MAX_SCRIPT_BYTES)
        return command_refuse(connection, "ERR a MULTI may have at most 1048576 bytes of commands "
                                          "beside its appends");
    if (transaction->doomed)
        return confirm_queued(connection);
    if (!budget_allows(connection, &transaction->script, length))
        return false;
    struct resp script = {transaction->script, .version = 2};
    resp_array(&script, words->count);
    for (size_t i = 0; i < words->count; i++)
        resp_bytes(&script, words->at[i].bytes, words->at[i].length);
    transaction->script = script.buffer;
    transaction->commands++;
    return confirm_queued(connection);
}

/* Trims are made only now, so that the reads before them have had their entries. */
static void answer_appends(struct connection *connection)
{
    struct transaction *transaction = &connection->transaction;
    struct buffer *script = &transaction->script;
    struct reply *outcome = &transaction->outcome;
    struct view *view = &transaction->view;
    uint64_t last_trimming = 0;
    size_t count = 0;
    for (; count < script->length && buffer_bytes(script)[count] != '*'; count++) {
        if (buffer_bytes(script)[count] == STEP_TRIMMING_APPEND)
            last_trimming = outcome->value;
        view->commit = max_u64(view->commit, outcome->value);
        resp_id(&connection->out, outcome->value++, outcome->era);
    }
    buffer_consume(script, count);
    if (last_trimming != 0)
        transaction_see_trim(transaction, writes_trim_after(connection, &transaction->options.trim,
                                                            last_trimming, outcome->lineage));
}

static void begin_reply(struct connection *connection)
{
    struct transaction *transaction = &connection->transaction;
    transaction->stage = TRANSACTION_REPLYING;
    resp_array(&connection->out, transaction->appends + transaction->commands);
    answer_appends(connection); /* a port that is closing has no further turn */
}

static void take_outcome(struct connection *connection, const struct reply *outcome)
{
    struct transaction *transaction = &connection->transaction;
    if (outcome->status != REPLY_OK) {
        transaction_reset(transaction);
    } else if (connection->stage != CONNECTION_OPEN) {
        writes_trim_after(connection, &transaction->options.trim,
                          outcome->value + transaction->trimming_append, outcome->lineage);
    } else {
        transaction->outcome = *outcome;
        /* Others may have appended since the view. But a repeated IDMP entry lies within it. */
        transaction->view.commit = max_u64(transaction->view.commit, outcome->value - 1);
        if (!lineage_equals(transaction->view.lineage, outcome->lineage))
            transaction->view.lineage = (struct lineage){0};
        begin_reply(connection);
    }
}

void transaction_begin(struct connection *connection)
{
    struct transaction *transaction = &connection->transaction;
    struct buffer *items = &transaction->items;
    if (transaction->appends == 0) {
        begin_reply(connection);
        return;
    }
    transaction->stage = TRANSACTION_COMMITTING;
    writes_append_all(connection, &transaction->options,
                      (struct word){buffer_bytes(items), items->length}, transaction->appends,
                      take_outcome);
    buffer_clear(items);
}

bool transaction_next(struct connection *connection, struct words *words)
{
    struct transaction *transaction = &connection->transaction;
    const struct buffer *script = &transaction->script;
    answer_appends(connection);
    if (script->length == 0) {
        transaction_reset(transaction);
        return false;
    }
    struct parser parser = {0};
    parse_request(&parser, buffer_bytes(script), script->length, REDIS_MAX_REQUEST_BYTES, words);
    transaction->command_bytes = parser.checked;
    return true;
}

void transaction_advance(struct connection *connection)
{
    buffer_consume(&connection->transaction.script, connection->transaction.command_bytes);
}
