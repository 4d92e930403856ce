/* baton transfer */
#include <inttypes.h>
#include <stdio.h>

#include "cli/arguments.h"
#include "cli/output.h"
#include "cli/waiting.h"
#include "common/base/bounds.h"

static bool can_lead(const struct baton_status *status, const struct baton_member *member)
{
    if (status->leader == BATON_NOBODY)
        return false;
    return member->index == status->leader ||
           (member->role == BATON_ROLE_FOLLOWER && member->writer == status->leader);
}

static enum exit_status run_transfer(const struct invocation *invocation)
{
    uint64_t node;
    if (!read_number("the member", first_operand(invocation), 0, MAX_MEMBERS - 1, &node))
        return EXIT_USAGE;
    struct baton *client;
    enum exit_status status = open_client(invocation, &client);
    if (status != EXIT_DONE)
        return status;

    uint64_t epoch = 0;
    enum baton_code code = await_members(invocation, client, can_lead, (int)node);
    if (code == BATON_OK)
        code = baton_transfer(client, (int)node, &epoch);
    if (code != BATON_OK)
        status = report_failure(code, baton_message(client));
    else if (invocation->json)
        print_json(json_pack("{si sI}", "leader", (int)node, "epoch", (json_int_t)epoch));
    else
        printf("member %" PRIu64 " leads in epoch %" PRIu64 "\n", node, epoch);
    baton_close(client);
    return status;
}

const struct command transfer_command = {
    .name = "transfer",
    .operands = "N",
    .operand_count = 1,
    .summary = "hand leadership to member N",
    .details = "Lets member N catch up, hands leadership to it, and waits until it leads.",
    .run = run_transfer,
};
