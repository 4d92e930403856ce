/* The commands that read the log. */
#include "common/base/text.h"
#include "ports/redis/commands.h"
#include "ports/redis/views.h"

static const struct stream_id highest_id = {UINT64_MAX, UINT64_MAX, false};

static void write_range_head(struct connection *connection)
{
    resp_array(&connection->out, connection->task.reading.left);
}

static void write_stream_head(struct connection *connection)
{
    struct resp *out = &connection->out;
    if (connection->task.reading.left == 0) {
        resp_null_array(out);
        return;
    }
    if (out->version == 2) {
        resp_array(out, 1);
        resp_array(out, 2);
    } else {
        resp_map(out, 1);
    }
    resp_text(out, redis_host.place->config.name);
    write_range_head(connection);
}

static void write_id(struct connection *connection, uint64_t index)
{
    resp_id(&connection->out, index, eras_of(views_eras(), index));
}

/* The log has no radix tree, but clients expect one. */
static void write_info_head(struct connection *connection)
{
    struct resp *out = &connection->out;
    struct view view = connection->task.reading.view;
    uint64_t length = view.commit + 1 - view.oldest;
    resp_map(out, 10);
    resp_named_integer(out, "length", length);
    resp_named_integer(out, "radix-tree-keys", 0);
    resp_named_integer(out, "radix-tree-nodes", 0);
    resp_text(out, "last-generated-id");
    write_id(connection, view.commit);
    resp_text(out, "max-deleted-entry-id");
    write_id(connection, 0);
    resp_named_integer(out, "entries-added", view.commit);
    resp_text(out, "recorded-first-entry-id");
    write_id(connection, length > 0 ? view.oldest : 0);
    resp_named_integer(out, "groups", 0);
    resp_text(out, "first-entry");
    if (connection->task.reading.left == 0) {
        resp_null(out);
        resp_text(out, "last-entry");
        resp_null(out);
    }
}

static bool begin_reading(struct connection *connection, struct word key, const char *error,
                          const struct reading *reading)
{
    if (error != NULL)
        return command_refuse(connection, "%s", error);
    if (!is_the_log(key))
        return refuse_key(connection, key);
    if (reading->limit == 0)
        resp_null_array(&connection->out);
    else
        reading_begin(connection, reading);
    return true;
}

static const char *parse_position(struct word word, struct reading *reading)
{
    struct stream_id id;
    if (word_is(word, "$") || word_is(word, "+")) {
        reading->from_end = true;
        reading->resumes = word_is(word, "$");
        reading->low.open = reading->resumes;
        return NULL;
    }
    if (!id_parse(word, 0, &id))
        return word_is(word, ">") ? "ERR Baton has no consumer groups, so > means nothing"
                                  : INVALID_ID_ERROR;
    reading->low = (struct bound){id, true};
    reading->resumes = id.index > 0;
    return NULL;
}

static const char *parse_read_option(const struct word *option, uint64_t now_ms,
                                     struct reading *reading)
{
    int64_t number = 0;
    bool is_number = word_to_integer(option[1], &number);
    if (word_is(option[0], "count")) {
        reading->limit = number > 0 ? (uint64_t)number : UINT64_MAX;
        return is_number ? NULL : NOT_INTEGER_ERROR;
    }
    if (!word_is(option[0], "block"))
        return SYNTAX_ERROR;
    if (!is_number)
        return "ERR timeout is not an integer or out of range";
    reading->block_until_ms = number > 0 ? now_ms + (uint64_t)number : UINT64_MAX;
    return number < 0 ? "ERR timeout is negative" : NULL;
}

static bool run_xread(struct connection *connection, const struct words *words)
{
    struct reading reading = {.kind = READING_RANGE,
                              .write_head = write_stream_head,
                              .high.id = highest_id,
                              .limit = UINT64_MAX};
    const char *error = NULL;
    size_t at = 1;
    for (; error == NULL && at + 1 < words->count && !word_is(words->at[at], "streams"); at += 2)
        error = parse_read_option(&words->at[at], redis_now_ms(), &reading);
    if (error != NULL || at + 1 >= words->count)
        return command_refuse(connection, "%s", error != NULL ? error : SYNTAX_ERROR);
    if (connection_is_in_exec(connection))
        reading.block_until_ms = 0; /* as in Redis */
    size_t rest = words->count - at - 1;
    if (rest % 2 != 0)
        error = "ERR Unbalanced XREAD list of streams: for each stream key an ID or '$' must be "
                "specified.";
    else if (rest > 2)
        error = "ERR a cluster has one stream, so XREAD takes one key";
    else
        error = parse_position(words->at[at + 2], &reading);
    return begin_reading(connection, words->at[at + 1], error, &reading);
}

static bool parse_bound(struct word word, uint64_t usual_sequence, struct bound *bound)
{
    bound->open = word.length > 1 && word.bytes[0] == '(';
    if (bound->open)
        return id_parse((struct word){word.bytes + 1, word.length - 1}, usual_sequence, &bound->id);
    bound->id = word_is(word, "+") ? highest_id : (struct stream_id){0};
    return word_is(word, "+") || word_is(word, "-") || id_parse(word, usual_sequence, &bound->id);
}

static const char *parse_range(struct word start, struct word end, struct reading *reading)
{
    const struct bound *low = &reading->low;
    const struct bound *high = &reading->high;
    if (!parse_bound(start, 0, &reading->low))
        return INVALID_ID_ERROR;
    if (low->open && low->id.index == UINT64_MAX && low->id.sequence == UINT64_MAX)
        return "ERR invalid start ID for the interval";
    reading->resumes = low->open && low->id.index > 0 && reading->kind == READING_RANGE;
    if (!parse_bound(end, UINT64_MAX, &reading->high))
        return INVALID_ID_ERROR;
    if (high->open && high->id.index == 0 && high->id.sequence == 0)
        return "ERR invalid end ID for the interval";
    return NULL;
}

static bool run_xrange(struct connection *connection, const struct words *words)
{
    bool reverse = word_is(words->at[0], "xrevrange");
    struct reading reading = {.kind = reverse ? READING_REVERSE : READING_RANGE,
                              .write_head = write_range_head,
                              .limit = UINT64_MAX};
    const char *error =
        parse_range(words->at[reverse ? 3 : 2], words->at[reverse ? 2 : 3], &reading);
    for (size_t at = 4; error == NULL && at < words->count; at += 2) {
        int64_t count = 0;
        if (!word_is(words->at[at], "count") || at + 1 == words->count)
            error = SYNTAX_ERROR;
        else if (!word_to_integer(words->at[at + 1], &count))
            error = NOT_INTEGER_ERROR;
        reading.limit = count > 0 ? (uint64_t)count : 0;
    }
    return begin_reading(connection, words->at[1], error, &reading);
}

static bool run_xinfo_stream(struct connection *connection, const struct words *words)
{
    struct reading reading = {
        .kind = READING_FIRST, .write_head = write_info_head, .high.id = highest_id, .limit = 1};
    const char *error = words->count > 3 ? "ERR XINFO STREAM takes no options here" : NULL;
    return begin_reading(connection, words->at[2], error, &reading);
}

static void write_length(struct connection *connection, struct view view)
{
    resp_integer(&connection->out, view.commit + 1 - view.oldest);
    task_end(connection);
}

static bool run_xlen(struct connection *connection, const struct words *words)
{
    if (!is_the_log(words->at[1]))
        return refuse_key(connection, words->at[1]);
    task_begin(connection);
    views_await(connection, write_length);
    return true;
}

static void write_cluster_id(struct connection *connection, struct view view)
{
    char text[sizeof "0123456789abcdef"] = "";
    text_append(text, sizeof text, "%016" PRIx64, view.lineage.cluster_id);
    resp_text(&connection->out, text);
    task_end(connection);
}

static bool run_baton_clusterid(struct connection *connection, const struct words *words)
{
    (void)words;
    task_begin(connection);
    views_await(connection, write_cluster_id);
    return true;
}

const struct command read_commands[] = {
    {"xread", NULL, -4, REQUEST_READ, 0, run_xread},
    {"xrange", NULL, -4, REQUEST_READ, 0, run_xrange},
    {"xrevrange", NULL, -4, REQUEST_READ, 0, run_xrange},
    {"xlen", NULL, 2, REQUEST_READ, 0, run_xlen},
    {"xinfo", "stream", -3, REQUEST_READ, 0, run_xinfo_stream},
    {"baton.clusterid", NULL, 1, REQUEST_BARRIER, 0, run_baton_clusterid},
    {0},
};
