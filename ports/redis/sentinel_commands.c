/*
 * Each member acts as a Sentinel, which names the leader as the master and followers as replicas.
 * It has as much of publish and subscribe as Sentinel clients need. Only the member publishes.
 */
#include <fnmatch.h>

#include "common/base/text.h"
#include "common/wire/member.h"
#include "ports/redis/commands.h"
#include "ports/redis/role.h"
#include "ports/redis/views.h"

#define INSTANCE_FIELDS 4
#define LINK_FIELDS 4
#define MAX_SUBSCRIPTIONS 16

/* A connection's buffer of subscriptions is an array of these. */
struct subscription {
    bool is_pattern;
    char name[63];
};

static bool has_had_subscribers;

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

static bool run_subscribe(struct connection *connection, const struct words *words)
{
    bool is_pattern = word_is(words->at[0], "psubscribe");
    if (!fits(connection, words, is_pattern))
        return command_refuse(connection,
                              "ERR only Sentinel's events are published here, and a client may "
                              "subscribe to %d short names",
                              MAX_SUBSCRIPTIONS);
    has_had_subscribers = true;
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

static bool run_unsubscribe(struct connection *connection, const struct words *words)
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
    if (connection->task.reading.begun || connection_is_in_exec(connection) ||
        out->buffer.length >= REDIS_MAX_OUTPUT_BYTES) {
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

static void subscriptions_publish(const char *channel, const char *message)
{
    struct connection *connection = NULL;
    TAILQ_FOREACH(connection, connections_all(), siblings)
    {
        for (size_t i = 0; i < count_of(connection) && connection->stage == CONNECTION_OPEN; i++)
            deliver(connection, nth(connection, i), channel, message);
    }
}

static const struct seat *seat_of(const struct configuration *configuration, int member)
{
    return has_member(configuration->members, member) ? &configuration->seats[member] : NULL;
}

static void write_named_number(struct resp *out, const char *name, uint64_t number)
{
    resp_text(out, name);
    resp_number_as_text(out, number);
}

/* A map, to which the caller adds `more` pairs. */
static void write_instance(struct resp *out, const struct seat *member, const char *name,
                           const char *flags, uint64_t more)
{
    resp_map(out, INSTANCE_FIELDS + more);
    resp_named_text(out, "name", name);
    resp_named_text(out, "ip", member->address);
    write_named_number(out, "port", seat_client_port(member));
    resp_named_text(out, "flags", flags);
}

static void write_address(struct connection *connection, const struct status_report *report)
{
    const struct seat *leader = seat_of(&report->configuration, report->leader);
    if (leader == NULL) {
        resp_null_array(&connection->out);
        return;
    }
    resp_array(&connection->out, 2);
    resp_text(&connection->out, leader->address);
    resp_number_as_text(&connection->out, seat_client_port(leader));
}

/* Without a leader it names itself as a master that is down, so that clients ask another. */
static void write_master(struct connection *connection, const struct status_report *report)
{
    struct resp *out = &connection->out;
    const struct seat *leader = seat_of(&report->configuration, report->leader);
    const struct seat *own = &redis_host.directory->file.seats[report->self];
    write_instance(out, leader != NULL ? leader : own, redis_host.place->config.name,
                   leader != NULL ? "master" : "s_down,o_down,master", 5);
    resp_named_text(out, "role-reported", "master");
    write_named_number(out, "config-epoch", report->epoch);
    write_named_number(out, "num-slaves", report->member_count - 1);
    write_named_number(out, "num-other-sentinels", report->member_count - 1);
    write_named_number(out, "quorum",
                       (uint64_t)__builtin_popcount(report->configuration.voters) / 2 + 1);
}

static void write_masters(struct connection *connection, const struct status_report *report)
{
    resp_array(&connection->out, 1);
    write_master(connection, report);
}

/* Some clients use only a replica that says that it is in touch with the master. */
static void write_link_to_master(struct resp *out, const struct status_report *report, bool up)
{
    const struct seat *leader = seat_of(&report->configuration, report->leader);
    resp_named_text(out, "role-reported", "slave");
    resp_named_text(out, "master-link-status", up && leader != NULL ? "ok" : "err");
    resp_named_text(out, "master-host", leader != NULL ? leader->address : "?");
    write_named_number(out, "master-port", leader != NULL ? seat_client_port(leader) : 0);
}

static void write_others(struct connection *connection, const struct status_report *report,
                         bool are_replicas)
{
    int left_out = are_replicas ? report->leader : report->self;
    const char *kind = are_replicas ? "slave" : "sentinel";
    resp_array(&connection->out,
               report->member_count - has_member(report->configuration.members, left_out));
    for (uint32_t i = 0; i < report->member_count; i++) {
        const struct member_report *row = &report->members[i];
        if (row->index == left_out)
            continue;
        const struct seat *member = &report->configuration.seats[row->index];
        bool up = row->role != MEMBER_UNREACHABLE && row->role != MEMBER_FORKED;
        char name[sizeof member->address + 8] = "";
        char flags[32] = "";
        text_append(name, sizeof name, "%s:%u", member->address, seat_client_port(member));
        text_append(flags, sizeof flags, up ? "%s" : "s_down,%s,disconnected", kind);
        write_instance(&connection->out, member, name, flags, are_replicas ? LINK_FIELDS : 0);
        if (are_replicas)
            write_link_to_master(&connection->out, report, up);
    }
}

static void write_replicas(struct connection *connection, const struct status_report *report)
{
    write_others(connection, report, true);
}

static void write_sentinels(struct connection *connection, const struct status_report *report)
{
    write_others(connection, report, false);
}

static bool report_on(struct connection *connection, struct word name,
                      void (*write)(struct connection *, const struct status_report *))
{
    if (!word_equals(name, redis_host.place->config.name))
        return command_refuse(connection, "ERR No such master with that name");
    reports_await(connection, write);
    return true;
}

static bool run_sentinel_address(struct connection *connection, const struct words *words)
{
    if (word_equals(words->at[2], redis_host.place->config.name))
        reports_await(connection, write_address);
    else
        resp_null_array(&connection->out);
    return true;
}

static bool run_sentinel_masters(struct connection *connection, const struct words *words)
{
    (void)words;
    reports_await(connection, write_masters);
    return true;
}

static bool run_sentinel_master(struct connection *connection, const struct words *words)
{
    return report_on(connection, words->at[2], write_master);
}

static bool run_sentinel_replicas(struct connection *connection, const struct words *words)
{
    return report_on(connection, words->at[2], write_replicas);
}

static bool run_sentinel_sentinels(struct connection *connection, const struct words *words)
{
    return report_on(connection, words->at[2], write_sentinels);
}

static void publish_switch(const struct seat *old, const struct seat *new)
{
    const char *name = redis_host.place->config.name;
    char text[1024] = "";
    text_append(text, sizeof text, "%s %s %u %s %u", name, old->address, seat_client_port(old),
                new->address, seat_client_port(new));
    subscriptions_publish("+switch-master", text);
    /* Sentinel follows it with this, and node-redis listens only for this one. */
    text[0] = '\0';
    text_append(text, sizeof text, "slave %s:%u %s %u @ %s %s %u", old->address,
                seat_client_port(old), old->address, seat_client_port(old), name, new->address,
                seat_client_port(new));
    subscriptions_publish("+slave", text);
}

void sentinel_announce(void)
{
    static struct seat announced; /* the leader that they know of; its port is zero if none */
    const struct seat *leader = seat_of(&redis_host.directory->configuration,
                                        epoch_owner(reports_leader_epoch(has_had_subscribers)));
    if (leader == NULL || seat_has_same_address(leader, &announced))
        return;
    if (announced.port != 0)
        publish_switch(&announced, leader);
    announced = *leader;
}

const struct command sentinel_commands[] = {
    {"sentinel", "get-master-addr-by-name", 3, REQUEST_STATUS, 0, run_sentinel_address},
    {"sentinel", "masters", 2, REQUEST_STATUS, 0, run_sentinel_masters},
    {"sentinel", "master", 3, REQUEST_STATUS, 0, run_sentinel_master},
    {"sentinel", "replicas", 3, REQUEST_STATUS, 0, run_sentinel_replicas},
    {"sentinel", "slaves", 3, REQUEST_STATUS, 0, run_sentinel_replicas},
    {"sentinel", "sentinels", 3, REQUEST_STATUS, 0, run_sentinel_sentinels},
    {"subscribe", NULL, -2, REQUEST_STATUS, WHILE_LISTENING | NOT_IN_MULTI, run_subscribe},
    {"psubscribe", NULL, -2, REQUEST_STATUS, WHILE_LISTENING | NOT_IN_MULTI, run_subscribe},
    {"unsubscribe", NULL, -1, REQUEST_STATUS, WHILE_LISTENING | NOT_IN_MULTI, run_unsubscribe},
    {"punsubscribe", NULL, -1, REQUEST_STATUS, WHILE_LISTENING | NOT_IN_MULTI, run_unsubscribe},
    {0},
};
