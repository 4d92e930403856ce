/* baton transfer */
#include <inttypes.h>
#include <stdio.h>

#include "cli/members.h"
#include "cli/output.h"

static bool can_lead(const struct baton_status *status, const struct baton_member *member)
{
    if (status->leader == BATON_NOBODY)
        return false;
    return member->index == status->leader ||
           (member->role == BATON_ROLE_FOLLOWER && member->writer == status->leader);
}

static enum exit_status run_transfer(const struct invocation *invocation)
{
    uint64_t member;
    if (!read_number("the member", invocation->operands[0], 0, MAX_MEMBERS - 1, &member))
        return EXIT_USAGE;
    struct baton *client;
    uint64_t epoch = 0;
    enum baton_code code = baton_open(&invocation->options, &client);
    if (code == BATON_OK)
        code = await_members(invocation, client, can_lead, (int)member);
    if (code == BATON_OK)
        code = baton_transfer(client, (int)member, &epoch);
    if (code == BATON_OK && invocation->json)
        print_json(json_pack("{si sI}", "leader", (int)member, "epoch", (json_int_t)epoch));
    else if (code == BATON_OK)
        printf("member %" PRIu64 " leads in epoch %" PRIu64 "\n", member, epoch);
    return close_client(client, code);
}

const struct command transfer_command = {
    .name = "transfer",
    .operands = "N",
    .operand_count = 1,
    .summary = "hand leadership to member N",
    .details = "Lets member N catch up, hands leadership to it, and waits until it leads.",
    .run = run_transfer,
};
