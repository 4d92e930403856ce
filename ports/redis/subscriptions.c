#include "ports/redis/subscriptions.h"

#include <fnmatch.h>

#include "ports/redis/commands.h"
#include "ports/redis/state.h"

#define MAX_SUBSCRIPTIONS 16

/* A connection's buffer of subscriptions is an array of these. */
struct subscription {
    bool is_pattern;
    char name[63];
};

static size_t count_of(const struct connection *connection)
{
    return connection->subscriptions.length / sizeof(struct subscription);
}

static struct subscription *nth(const struct connection *connection, size_t i)
{
    return (struct subscription *)buffer_bytes(&connection->subscriptions) + i;
}

/* The count if there is none. */
static size_t find(const struct connection *connection, bool is_pattern, struct word name)
{
    size_t i = 0;
    while (i < count_of(connection) && (nth(connection, i)->is_pattern != is_pattern ||
                                        !word_equals(name, nth(connection, i)->name)))
        i++;
    return i;
}

static void confirm(struct connection *connection, const char *verb, struct word name)
{
    resp_push(&connection->out, 3);
    resp_text(&connection->out, verb);
    if (name.bytes == NULL)
        resp_null(&connection->out);
    else
        resp_bytes(&connection->out, name.bytes, name.length);
    resp_integer(&connection->out, count_of(connection));
}

static bool fits(const struct connection *connection, const struct words *words, bool is_pattern)
{
    size_t total = count_of(connection);
    for (size_t at = 1; at < words->count; at++) {
        struct word name = words->at[at];
        if (name.length >= sizeof nth(connection, 0)->name ||
            memchr(name.bytes, '\0', name.length) != NULL)
            return false;
        total += find(connection, is_pattern, name) == count_of(connection);
    }
    return total <= MAX_SUBSCRIPTIONS;
}

bool run_subscribe(struct connection *connection, const struct words *words)
{
    bool is_pattern = word_is(words->at[0], "psubscribe");
    if (!fits(connection, words, is_pattern))
        return command_refuse(connection,
                              "ERR only Sentinel's events are published here, and a client may "
                              "subscribe to %d short names",
                              MAX_SUBSCRIPTIONS);
    connection->redis->has_had_subscribers = true;
    for (size_t at = 1; at < words->count; at++) {
        struct subscription subscription = {.is_pattern = is_pattern};
        memcpy(subscription.name, words->at[at].bytes, words->at[at].length);
        if (find(connection, is_pattern, words->at[at]) == count_of(connection))
            buffer_add(&connection->subscriptions, &subscription, sizeof subscription);
        confirm(connection, is_pattern ? "psubscribe" : "subscribe", words->at[at]);
    }
    return true;
}

static void unsubscribe(struct connection *connection, bool is_pattern, struct word name)
{
    size_t i = find(connection, is_pattern, name);
    if (i < count_of(connection)) {
        *nth(connection, i) = *nth(connection, 0);
        buffer_consume(&connection->subscriptions, sizeof(struct subscription));
    }
    confirm(connection, is_pattern ? "punsubscribe" : "unsubscribe", name);
}

static void unsubscribe_all(struct connection *connection, bool is_pattern)
{
    size_t before = count_of(connection);
    for (size_t i = 0; i < count_of(connection);) {
        struct subscription copy = *nth(connection, i);
        if (copy.is_pattern == is_pattern)
            unsubscribe(connection, is_pattern,
                        (struct word){(const uint8_t *)copy.name, strlen(copy.name)});
        else
            i++;
    }
    if (count_of(connection) == before)
        confirm(connection, is_pattern ? "punsubscribe" : "unsubscribe", (struct word){0});
}

bool run_unsubscribe(struct connection *connection, const struct words *words)
{
    bool is_pattern = word_is(words->at[0], "punsubscribe");
    if (words->count == 1)
        unsubscribe_all(connection, is_pattern);
    for (size_t at = 1; at < words->count; at++)
        unsubscribe(connection, is_pattern, words->at[at]);
    return true;
}

static void deliver(struct connection *connection, const struct subscription *subscription,
                    const char *channel, const char *message)
{
    struct resp *out = &connection->out;
    if (subscription->is_pattern ? fnmatch(subscription->name, channel, 0) != 0
                                 : strcmp(subscription->name, channel) != 0)
        return;
    /* It cannot go into the middle of a reply. Sentinel clients ask again when they reconnect. */
    if (connection->task.reading.begun || out->buffer.length >= REDIS_MAX_OUTPUT_BYTES) {
        connection_leave(connection);
        task_end(connection);
        return;
    }
    resp_push(out, subscription->is_pattern ? 4 : 3);
    resp_text(out, subscription->is_pattern ? "pmessage" : "message");
    if (subscription->is_pattern)
        resp_text(out, subscription->name);
    resp_text(out, channel);
    resp_text(out, message);
    connection_wake(connection);
}

void subscriptions_publish(struct redis *redis, const char *channel, const char *message)
{
    struct connection *connection = NULL;
    TAILQ_FOREACH(connection, &redis->connections, siblings)
    {
        for (size_t i = 0; i < count_of(connection) && connection->stage == CONNECTION_OPEN; i++)
            deliver(connection, nth(connection, i), channel, message);
    }
}
