/* What exporters and browsers ask. There is one key, which always exists and never expires. */
#include "ports/redis/commands.h"

static bool run_type(struct connection *connection, const struct words *words)
{
    resp_status(&connection->out, is_the_log(words->at[1]) ? "stream" : "none");
    return true;
}

static bool run_exists(struct connection *connection, const struct words *words)
{
    uint64_t count = 0;
    for (size_t at = 1; at < words->count; at++)
        count += is_the_log(words->at[at]);
    resp_integer(&connection->out, count);
    return true;
}

static bool run_ttl(struct connection *connection, const struct words *words)
{
    resp_negative(&connection->out, is_the_log(words->at[1]) ? 1 : 2);
    return true;
}

static bool run_dbsize(struct connection *connection, const struct words *words)
{
    (void)words;
    resp_integer(&connection->out, 1);
    return true;
}

static void write_keys(struct connection *connection, bool with_the_log)
{
    resp_array(&connection->out, with_the_log);
    if (with_the_log)
        resp_text(&connection->out, redis_host.place->config.name);
}

static bool run_keys(struct connection *connection, const struct words *words)
{
    write_keys(connection, word_matches(words->at[1], redis_host.place->config.name));
    return true;
}

static const char *parse_scan_option(const struct word *option, bool *finds_the_log)
{
    int64_t count = 1;
    if (word_is(option[0], "match"))
        *finds_the_log &= word_matches(option[1], redis_host.place->config.name);
    else if (word_is(option[0], "type"))
        *finds_the_log &= word_is(option[1], "stream");
    else if (!word_is(option[0], "count"))
        return SYNTAX_ERROR;
    else if (!word_to_integer(option[1], &count))
        return NOT_INTEGER_ERROR;
    return count > 0 ? NULL : SYNTAX_ERROR;
}

static bool run_scan(struct connection *connection, const struct words *words)
{
    uint64_t cursor = 0;
    const char *error = word_to_unsigned(words->at[1], &cursor) ? NULL : "ERR invalid cursor";
    bool finds_the_log = cursor == 0;
    for (size_t at = 2; error == NULL && at < words->count; at += 2)
        error = at + 1 < words->count ? parse_scan_option(&words->at[at], &finds_the_log)
                                      : SYNTAX_ERROR;
    if (error != NULL)
        return command_refuse(connection, "%s", error);
    resp_array(&connection->out, 2);
    resp_text(&connection->out, "0");
    write_keys(connection, finds_the_log);
    return true;
}

/* The size of this member's copy, most of which is on its disk. */
static bool run_memory_usage(struct connection *connection, const struct words *words)
{
    if (is_the_log(words->at[2]))
        resp_integer(&connection->out,
                     statistics_buffer_read(redis_host.statistics)->status.log_bytes);
    else
        resp_null(&connection->out);
    return true;
}

static bool run_xinfo_groups(struct connection *connection, const struct words *words)
{
    if (!is_the_log(words->at[2]))
        return refuse_key(connection, words->at[2]);
    resp_array(&connection->out, 0);
    return true;
}

static bool run_xinfo_consumers(struct connection *connection, const struct words *words)
{
    if (!is_the_log(words->at[2]))
        return refuse_key(connection, words->at[2]);
    return command_refuse(connection, "NOGROUP No such consumer group '%.*s' for key name '%.*s'",
                          WORD_SHOWN(words->at[3]), WORD_SHOWN(words->at[2]));
}

/* The last three answer as a Redis does that has its slow log and latency tracking turned off. */
static bool answer_empty_list(struct connection *connection, const struct words *words)
{
    (void)words;
    resp_array(&connection->out, 0);
    return true;
}

static bool run_slowlog_len(struct connection *connection, const struct words *words)
{
    (void)words;
    resp_integer(&connection->out, 0);
    return true;
}

static bool run_latency_histogram(struct connection *connection, const struct words *words)
{
    (void)words;
    resp_map(&connection->out, 0);
    return true;
}

const struct command monitor_commands[] = {
    {"type", NULL, 2, REQUEST_STATUS, 0, run_type},
    {"exists", NULL, -2, REQUEST_STATUS, 0, run_exists},
    {"ttl", NULL, 2, REQUEST_STATUS, 0, run_ttl},
    {"pttl", NULL, 2, REQUEST_STATUS, 0, run_ttl},
    {"dbsize", NULL, 1, REQUEST_STATUS, 0, run_dbsize},
    {"keys", NULL, 2, REQUEST_STATUS, 0, run_keys},
    {"scan", NULL, -2, REQUEST_STATUS, 0, run_scan},
    {"memory", "usage", -3, REQUEST_STATUS, 0, run_memory_usage},
    {"xinfo", "groups", 3, REQUEST_STATUS, 0, run_xinfo_groups},
    {"xinfo", "consumers", 4, REQUEST_STATUS, 0, run_xinfo_consumers},
    {"slowlog", "get", -2, REQUEST_STATUS, 0, answer_empty_list},
    {"slowlog", "len", 2, REQUEST_STATUS, 0, run_slowlog_len},
    {"latency", "latest", 2, REQUEST_STATUS, 0, answer_empty_list},
    {"latency", "histogram", -2, REQUEST_STATUS, 0, run_latency_histogram},
    {0},
};
