/* baton member list, add and remove */
#include <stdio.h>
#include <string.h>

#include "cli/members.h"
#include "cli/output.h"

static json_t *member_json(const struct baton_member *member)
{
    return json_pack("{si ss si sb ss}", "index", member->index, "address", member->address, "port",
                     member->port, "voter", member->voter, "role", baton_role_text(member->role));
}

static json_t *list_json(const struct baton_status *status, bool confirmed)
{
    json_t *members = json_array();
    for (size_t i = 0; i < status->member_count; i++)
        json_array_append_new(members, member_json(status->members[i]));
    return json_pack("{so sb}", "members", members, "confirmed", confirmed);
}

static void print_list(const struct baton_status *status)
{
    char text[MEMBER_TEXT_BYTES];
    int width = status_address_width(status);
    printf("MEMBER  %-*s  VOTER  ROLE\n", width, "ADDRESS");
    for (size_t i = 0; i < status->member_count; i++) {
        const struct baton_member *member = status->members[i];
        printf("%-6d  %-*s  %-5s  %s\n", member->index, width, status_address(member, text),
               member->voter ? "yes" : "no", baton_role_text(member->role));
    }
}

static bool has_leader(const struct baton_status *status, const struct baton_member *member)
{
    (void)member;
    return status->leader != BATON_NOBODY;
}

static void list(const struct invocation *invocation)
{
    struct baton *client = open_client(invocation);
    const struct baton_status *status = await_members(invocation, client, has_leader, NO_MEMBER);
    bool confirmed = status->leader != BATON_NOBODY;
    if (confirmed)
        exit_on_failure(client, baton_list_members(client, &status));
    if (invocation->json)
        print_json(list_json(status, confirmed));
    else
        print_list(status);
    if (!confirmed)
        complain("%s, so this is member %d's list, and may be out of date",
                 status_is_of_a_fork(status) ? "its log has forked" : "there is no leader",
                 status->node);
    baton_close(client);
}

/* Takes ADDRESS or N=ADDRESS. N defaults to the hosts file's, which is what a daemon will use. */
static void read_new_member(const struct invocation *invocation, struct config_member *added)
{
    struct error error;
    if (config_member_parse_line(added, invocation->operands[1], &error) != 0)
        exit_usage("%s", error.text);
    const struct config *config = read_hosts_file(invocation);
    for (size_t i = 0; added->index == NO_MEMBER && i < config->member_count; i++) {
        const struct config_member *listed = &config->members[i];
        if (listed->port == added->port && config_member_same_host(listed, added))
            *added = *listed;
    }
}

/* A new member must hear from every other one before it takes the log. */
static uint16_t warn_of_awaited(const struct baton_status *status, int index)
{
    uint16_t awaited = 0;
    for (size_t i = 0; i < status->member_count; i++) {
        const struct baton_member *member = status->members[i];
        char text[MEMBER_TEXT_BYTES];
        if (member->index == index || member->role != BATON_ROLE_UNREACHABLE)
            continue;
        awaited |= member_bit(member->index);
        complain("member %d (%s) is unreachable, and member %d will wait for it: start it, or "
                 "use `baton member remove %d`",
                 member->index, status_address(member, text), index, member->index);
    }
    return awaited;
}

static const char *how_to_get_secret(const struct invocation *invocation)
{
    return read_hosts_file(invocation)->secret_file[0] != '\0'
               ? ",\nwith the newest secret in its secret_file"
               : ",\nwithin ten minutes, in which it may fetch the secret";
}

static void add(const struct invocation *invocation)
{
    struct config_member added = {0};
    read_new_member(invocation, &added);
    struct baton *client = open_client(invocation);
    const struct baton_status *status;
    char address[MEMBER_TEXT_BYTES];
    int index = added.index == NO_MEMBER ? BATON_ANY_INDEX : added.index;
    exit_on_failure(client,
                    baton_add_member(client, config_member_text(&added, address), index, &index));
    bool known = baton_get_status(client, &status) == BATON_OK;
    const struct baton_member *member = known ? status_member(status, index) : NULL;
    bool voter = member != NULL && member->voter;
    uint16_t awaited = known && !voter ? warn_of_awaited(status, index) : 0;
    char line[MEMBER_TEXT_BYTES + 16];
    (void)snprintf(line, sizeof line, "%d = %s", index, address);
    if (invocation->json)
        print_json(json_pack("{si ss si sb ss so}", "index", index, "address", added.address,
                             "port", added.port, "voter", voter, "line", line, "awaits",
                             members_json(awaited)));
    else if (voter)
        printf("member %d (%s) is a voter already. If it is down and was wiped, start it%s.\n",
               index, address, how_to_get_secret(invocation));
    else
        printf(
            "member %d (%s) is a learner, and becomes a voter once it has caught up.\n"
            "See that every hosts file has this line among its members:\n\n"
            "    %s\n\n"
            "Then start it on its host, with no data folder of an earlier member %d%s:\n"
            "`baton local up --node %d`, or `batond`. `baton member list` shows when it votes.\n",
            index, address, line, index, how_to_get_secret(invocation), index);
    baton_close(client);
}

static void remove_member(const struct invocation *invocation)
{
    int index = (int)read_number("the member", invocation->operands[1], 0, MAX_MEMBERS - 1);
    struct baton *client = open_client(invocation);
    exit_on_failure(client, baton_remove_member(client, index));
    baton_close(client);
    if (invocation->json)
        print_json(json_pack("{si}", "removed", index));
    else
        printf("member %d is removed, and its daemon stops when it hears of that.\n"
               "Take its line out of the hosts files, and keep the others' indexes by writing\n"
               "them as N = ADDRESS. Its host still knows the secret: `baton secret rotate`.\n",
               index);
}

static enum exit_status run_member(const struct invocation *invocation)
{
    const char *action = invocation->operands[0];
    if (invocation->operand_count == 1 && strcmp(action, "list") == 0)
        list(invocation);
    else if (invocation->operand_count == 2 && strcmp(action, "add") == 0)
        add(invocation);
    else if (invocation->operand_count == 2 && strcmp(action, "remove") == 0)
        remove_member(invocation);
    else
        exit_usage("member takes list, add ADDRESS or remove N (see baton member --help)");
    return EXIT_DONE;
}

const struct command member_command = {
    .name = "member",
    .operands = "list|add|remove",
    .operand_count = ANY_NUMBER,
    .is_operators = true,
    .summary = "list, add or remove members",
    .details = "list shows the cluster's members, and which of them vote.\n"
               "add ADDRESS, or N=ADDRESS, adds a learner, which becomes a voter once it has been\n"
               "started and has caught up. ADDRESS is written as in the hosts file.\n"
               "With no secret_file it may then fetch the secret, once and within ten minutes.\n"
               "Add a listed member again for that, after it has been wiped.\n"
               "remove N takes member N out for good. A leader first hands over.",
    .run = run_member,
};
