#include "ports/redis/sentinel.h"

#include "common/base/text.h"
#include "common/wire/member.h"
#include "ports/redis/commands.h"
#include "ports/redis/state.h"

#define INSTANCE_FIELDS 4

static const struct config *config_of(const struct connection *connection)
{
    return &connection->redis->host.place->config;
}

static unsigned client_port(const struct seat *member)
{
    return (unsigned)member->port + CLIENT_PORT_OFFSET;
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
    write_named_number(out, "port", client_port(member));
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
    resp_number_as_text(&connection->out, client_port(leader));
}

/* Without a leader it names itself as a master that is down, so that clients ask another. */
static void write_master(struct connection *connection, const struct status_report *report)
{
    struct resp *out = &connection->out;
    const struct config *config = config_of(connection);
    const struct seat *leader = seat_of(&report->configuration, report->leader);
    const struct seat *own = &connection->redis->host.directory->file.seats[report->self];
    write_instance(out, leader != NULL ? leader : own, config->name,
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

static void write_others(struct connection *connection, const struct status_report *report,
                         int left_out, const char *kind)
{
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
        text_append(name, sizeof name, "%s:%u", member->address, client_port(member));
        text_append(flags, sizeof flags, up ? "%s" : "s_down,%s,disconnected", kind);
        write_instance(&connection->out, member, name, flags, 0);
    }
}

static void write_replicas(struct connection *connection, const struct status_report *report)
{
    write_others(connection, report, report->leader, "slave");
}

static void write_sentinels(struct connection *connection, const struct status_report *report)
{
    write_others(connection, report, report->self, "sentinel");
}

static bool report_on(struct connection *connection, struct word name,
                      void (*write)(struct connection *, const struct status_report *))
{
    if (!word_equals(name, config_of(connection)->name))
        return command_refuse(connection, "ERR No such master with that name");
    reports_await(connection, write);
    return true;
}

bool run_sentinel_address(struct connection *connection, const struct words *words)
{
    if (word_equals(words->at[2], config_of(connection)->name))
        reports_await(connection, write_address);
    else
        resp_null_array(&connection->out);
    return true;
}

bool run_sentinel_masters(struct connection *connection, const struct words *words)
{
    (void)words;
    reports_await(connection, write_masters);
    return true;
}

bool run_sentinel_master(struct connection *connection, const struct words *words)
{
    return report_on(connection, words->at[2], write_master);
}

bool run_sentinel_replicas(struct connection *connection, const struct words *words)
{
    return report_on(connection, words->at[2], write_replicas);
}

bool run_sentinel_sentinels(struct connection *connection, const struct words *words)
{
    return report_on(connection, words->at[2], write_sentinels);
}

static void publish_switch(struct redis *redis, const struct seat *old, const struct seat *new)
{
    const char *name = redis->host.place->config.name;
    char text[1024] = "";
    text_append(text, sizeof text, "%s %s %u %s %u", name, old->address, client_port(old),
                new->address, client_port(new));
    subscriptions_publish(redis, "+switch-master", text);
    /* Sentinel follows it with this, and node-redis listens only for this one. */
    text[0] = '\0';
    text_append(text, sizeof text, "slave %s:%u %s %u @ %s %s %u", old->address, client_port(old),
                old->address, client_port(old), name, new->address, client_port(new));
    subscriptions_publish(redis, "+slave", text);
}

void sentinel_announce(struct redis *redis)
{
    if (redis->has_had_subscribers)
        upstream_connect(&redis->reports.upstream);
    const struct seat *leader =
        seat_of(&redis->host.directory->configuration,
                epoch_owner(upstream_leader_epoch(&redis->reports.upstream)));
    if (leader == NULL || seat_has_same_address(leader, &redis->announced))
        return;
    if (redis->announced.port != 0)
        publish_switch(redis, &redis->announced, leader);
    redis->announced = *leader;
}
