#include "ports/redis/leadership.h"

#include "ports/redis/commands.h"
#include "ports/redis/members.h"
#include "ports/redis/state.h"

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
    write_members(connection, report);
}

bool run_baton_status(struct connection *connection, const struct words *words)
{
    (void)words;
    reports_await(connection, write_status);
    return true;
}

static void answer_transfer(struct connection *connection, const struct reply *outcome)
{
    if (outcome->status == REPLY_OK)
        resp_integer(&connection->out, outcome->value);
    else if (outcome->status == REPLY_INVALID)
        resp_error(&connection->out, "ERR there is no member with that index");
    else
        writes_explain(&connection->out, outcome);
    task_end(connection);
}

bool run_baton_transfer(struct connection *connection, const struct words *words)
{
    uint64_t member = 0;
    if (!word_to_unsigned(words->at[1], &member) || member >= MAX_MEMBERS)
        return command_refuse(connection, "ERR there is no member '%.*s'",
                              WORD_SHOWN(words->at[1]));
    writes_ask(connection, (struct request){.kind = REQUEST_TRANSFER, .transfer.member = member},
               NULL, answer_transfer);
    return true;
}
