/* BATON.MEMBER, BATON.STATUS and BATON.TRANSFER. */
#include <string.h>

#include "common/config/newcomer.h"
#include "ports/health.h"
#include "ports/redis/commands.h"
#include "ports/redis/role.h"
#include "ports/redis/views.h"

static void write_members(struct connection *connection, const struct status_report *report)
{
    struct resp *out = &connection->out;
    resp_array(out, report->member_count);
    for (uint32_t i = 0; i < report->member_count; i++) {
        const struct member_report *row = &report->members[i];
        const struct seat *seat = &report->configuration.seats[row->index];
        resp_map(out, 7);
        resp_named_integer(out, "index", (uint64_t)row->index);
        resp_named_text(out, "address", seat->address);
        resp_named_integer(out, "port", seat_client_port(seat));
        resp_named_integer(out, "peer-port", seat->port);
        resp_named_integer(out, "voter", has_member(report->configuration.voters, row->index));
        resp_named_text(out, "role", health_role_name((enum member_role)row->role));
        resp_named_integer(out, "commit", row->commit);
    }
}

static void list_from_version(struct connection *connection, const struct operation *operation)
{
    const struct reply *outcome = &operation->outcome;
    if (outcome->status != REPLY_OK || connection->stage != CONNECTION_OPEN) {
        task_fail_without_leader(connection, outcome->status);
        return;
    }
    reports_await(connection, write_members);
    connection->task.configuration_version = outcome->value;
}

/* The leader is asked first, so that a change that has just returned shows on every member. */
static bool run_member_list(struct connection *connection, const struct words *words)
{
    (void)words;
    task_begin(connection);
    writes_ask(connection,
               (struct request){.kind = REQUEST_BARRIER, .barrier.question = BARRIER_CONFIGURATION},
               NULL, list_from_version);
    return true;
}

static const char *refusal_text(uint64_t why)
{
    static const char *const texts[] = {
        [CHANGE_NOT_LISTED] = "the cluster has no such member",
        [CHANGE_LAST_VOTER] = "that is the only voter: add another first, and let it catch up",
        [CHANGE_NO_MAJORITY] = "too few of the voters that would remain are alive and sound",
        [CHANGE_FULL] = "the cluster has as many members as it can: remove one first",
        [CHANGE_INDEX_TAKEN] = "that index is another member's",
        [CHANGE_ADDRESS_TAKEN] = "that address is a member's already, under another index",
    };
    return why > 0 && why < sizeof texts / sizeof *texts
               ? texts[why]
               : "the leader gave a reason that this version does not know";
}

static void answer_change(struct connection *connection, const struct operation *operation)
{
    const struct reply *outcome = &operation->outcome;
    bool transfer = operation->request.kind == REQUEST_TRANSFER;
    struct error why;
    if (transfer && outcome->status == REPLY_INVALID)
        task_fail(connection, "ERR there is no member with that index");
    else if (outcome->status == REPLY_REFUSED && newcomer_explain(outcome->value, &why))
        task_fail(connection, "ERR %s", why.text);
    else if (!transfer && outcome->status == REPLY_REFUSED)
        task_fail(connection, "REFUSED %s", refusal_text(outcome->value));
    else
        writes_answer(connection, outcome, outcome->value);
}

static bool ask_for_change(struct connection *connection, struct request request,
                           const void *payload)
{
    task_begin(connection);
    writes_ask(connection, request, payload, answer_change);
    return true;
}

static int read_joiner(struct word word, struct config_member *joiner, struct error *error)
{
    char text[MEMBER_TEXT_BYTES + 8] = "";
    if (word.length >= sizeof text || memchr(word.bytes, '\0', word.length) != NULL)
        return error_set(error, "that is not an address: write one like 10.0.0.1 or node1:7470");
    memcpy(text, word.bytes, word.length);
    return config_member_parse_line(joiner, text, error);
}

static bool run_member_add(struct connection *connection, const struct words *words)
{
    struct config_member joiner = {0};
    struct error error;
    if (read_joiner(words->at[2], &joiner, &error) != 0)
        return command_refuse(connection, "ERR %s", error.text);
    struct request request = {
        .length = (uint32_t)strlen(joiner.address),
        .kind = REQUEST_ADD_MEMBER,
        .change.port = joiner.port,
        .change.member = joiner.index == NO_MEMBER ? ANY_INDEX : (uint64_t)joiner.index,
    };
    return ask_for_change(connection, request, joiner.address);
}

static bool run_member_remove(struct connection *connection, const struct words *words)
{
    uint64_t member = 0;
    if (!word_to_unsigned(words->at[2], &member) || member >= MAX_MEMBERS)
        return command_refuse(connection, "ERR '%.*s' is not a member's index",
                              WORD_SHOWN(words->at[2]));
    if ((int)member == redis_host.place->self)
        return command_refuse(connection, "ERR a member would stop before it could confirm its own "
                                          "removal: ask another");
    return ask_for_change(
        connection, (struct request){.kind = REQUEST_REMOVE_MEMBER, .change.member = member}, NULL);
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
    write_members(connection, report);
}

static bool run_baton_status(struct connection *connection, const struct words *words)
{
    (void)words;
    reports_await(connection, write_status);
    return true;
}

static bool run_baton_transfer(struct connection *connection, const struct words *words)
{
    uint64_t member = 0;
    if (!word_to_unsigned(words->at[1], &member) || member >= MAX_MEMBERS)
        return command_refuse(connection, "ERR there is no member '%.*s'",
                              WORD_SHOWN(words->at[1]));
    return ask_for_change(
        connection, (struct request){.kind = REQUEST_TRANSFER, .transfer.member = member}, NULL);
}

const struct command member_commands[] = {
    {"baton.status", NULL, 1, REQUEST_STATUS, 0, run_baton_status},
    {"baton.transfer", NULL, 2, REQUEST_TRANSFER, NOT_IN_MULTI, run_baton_transfer},
    {"baton.member", "list", 2, REQUEST_BARRIER, 0, run_member_list},
    {"baton.member", "add", 3, REQUEST_ADD_MEMBER, NOT_IN_MULTI, run_member_add},
    {"baton.member", "remove", 3, REQUEST_REMOVE_MEMBER, NOT_IN_MULTI, run_member_remove},
    {0},
};
