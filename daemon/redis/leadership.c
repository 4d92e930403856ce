#include "daemon/redis/leadership.h"

#include "daemon/redis/commands.h"
#include "daemon/redis/state.h"

static const char *role_name(int32_t role)
{
    static const char *const names[] = {
        [MEMBER_UNREACHABLE] = "unreachable",
        [MEMBER_LEADER] = "leader",
        [MEMBER_FOLLOWER] = "follower",
        [MEMBER_CANDIDATE] = "candidate",
        [MEMBER_LEARNER] = "learner",
        [MEMBER_RECOVERING] = "recovering",
        [MEMBER_BLANK] = "blank",
    };
    return (size_t)role < sizeof names / sizeof *names ? names[role] : "unknown";
}

static void write_member(struct connection *connection, const struct member_report *row)
{
    struct resp *out = &connection->out;
    const struct config_member *member =
        config_member(&connection->redis->host.place->config, row->index);
    resp_map(out, 5);
    resp_named_integer(out, "index", (uint64_t)row->index);
    resp_named_text(out, "address", member->address);
    resp_named_integer(out, "port", (uint64_t)member->port + CLIENT_PORT_OFFSET);
    resp_named_text(out, "role", role_name(row->role));
    resp_named_integer(out, "commit", row->commit);
}

static void write_status(struct connection *connection, const struct status_report *report)
{
    struct resp *out = &connection->out;
    resp_map(out, 9);
    resp_named_integer(out, "self", (uint64_t)report->self);
    resp_text(out, "leader");
    if (report->leader == NO_MEMBER)
        resp_null(out);
    else
        resp_integer(out, (uint64_t)report->leader);
    resp_named_integer(out, "epoch", report->epoch);
    resp_named_integer(out, "commit", report->commit);
    resp_named_integer(out, "oldest", report->oldest);
    resp_named_text(out, "fabric", report->fabric);
    resp_named_text(out, "durability", report->durability);
    resp_named_text(out, "trouble", report->trouble);
    resp_text(out, "members");
    resp_array(out, report->member_count);
    for (uint32_t i = 0; i < report->member_count; i++)
        write_member(connection, &report->members[i]);
}

bool run_baton_status(struct connection *connection, const struct words *words)
{
    (void)words;
    surveyor_await(connection, write_status);
    return true;
}

bool run_baton_transfer(struct connection *connection, const struct words *words)
{
    uint64_t member = 0;
    if (!word_to_unsigned(words->at[1], &member) || member >= MAX_MEMBERS ||
        config_member(&connection->redis->host.place->config, (int)member) == NULL)
        return command_refuse(connection, "ERR there is no member '%.*s'",
                              WORD_SHOWN(words->at[1]));
    writes_transfer(connection, member);
    return true;
}

bool run_baton_session(struct connection *connection, const struct words *words)
{
    (void)words;
    if (connection->out.buffer.length > 0 || connection->input.length > connection->parser.checked)
        return command_refuse(connection, "ERR BATON.SESSION is for libbaton, and comes alone");
    connection_hand_over(connection);
    return true;
}
