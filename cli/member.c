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

static enum baton_code list(const struct invocation *invocation, struct baton *client)
{
    const struct baton_status *status;
    enum baton_code code = await_members(invocation, client, has_leader, NO_MEMBER);
    if (code == BATON_OK)
        code = baton_get_status(client, &status);
    bool confirmed = code == BATON_OK && status->leader != BATON_NOBODY;
    if (confirmed)
        code = baton_list_members(client, &status);
    if (code != BATON_OK)
        return code;
    if (invocation->json)
        print_json(list_json(status, confirmed));
    else
        print_list(status);
    if (!confirmed)
        complain("%s, so this is member %d's list, and may be out of date",
                 status_is_of_a_fork(status) ? "its log has forked" : "there is no leader",
                 status->node);
    return BATON_OK;
}

/* Takes ADDRESS or N=ADDRESS. N defaults to the hosts file's, which is what a daemon will use. */
static bool read_new_member(const struct invocation *invocation, const char *text,
                            struct config_member *added)
{
    static struct config config;
    struct error error;
    if (config_member_parse_line(added, text, &error) != 0 ||
        config_load(&config, invocation->options.hosts_file, &error) != 0)
        return complain("%s", error.text);
    for (size_t i = 0; added->index == NO_MEMBER && i < config.member_count; i++) {
        const struct config_member *listed = &config.members[i];
        if (listed->port == added->port && config_member_same_host(listed, added))
            *added = *listed;
    }
    return true;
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

static enum baton_code add(const struct invocation *invocation, struct baton *client,
                           const struct config_member *added)
{
    char address[MEMBER_TEXT_BYTES];
    int index = added->index == NO_MEMBER ? BATON_ANY_INDEX : added->index;
    enum baton_code code =
        baton_add_member(client, config_member_text(added, address), index, &index);
    if (code != BATON_OK)
        return code;
    const struct baton_status *status;
    bool known = baton_get_status(client, &status) == BATON_OK;
    const struct baton_member *member = known ? status_member(status, index) : NULL;
    bool voter = member != NULL && member->voter;
    uint16_t awaited = known && !voter ? warn_of_awaited(status, index) : 0;
    char line[MEMBER_TEXT_BYTES + 16];
    (void)snprintf(line, sizeof line, "%d = %s", index, address);
    if (invocation->json)
        print_json(json_pack("{si ss si sb ss so}", "index", index, "address", added->address,
                             "port", added->port, "voter", voter, "line", line, "awaits",
                             members_json(awaited)));
    else if (voter)
        printf("member %d (%s) is a voter already\n", index, address);
    else
        printf(
            "member %d (%s) is a learner, and becomes a voter once it has caught up.\n"
            "See that every hosts file has this line among its members:\n\n"
            "    %s\n\n"
            "Then start it on its host, with no data folder of an earlier member %d:\n"
            "`baton local up --node %d`, or `batond`. `baton member list` shows when it votes.\n",
            index, address, line, index, index);
    return BATON_OK;
}

static enum baton_code remove_member(const struct invocation *invocation, struct baton *client,
                                     int index)
{
    enum baton_code code = baton_remove_member(client, index);
    if (code == BATON_OK && invocation->json)
        print_json(json_pack("{si}", "removed", index));
    else if (code == BATON_OK)
        printf("member %d is removed, and its daemon stops when it hears of that.\n"
               "Take its line out of the hosts files, and keep the others' indexes by writing\n"
               "them as N = ADDRESS.\n",
               index);
    return code;
}

static enum exit_status run_member(const struct invocation *invocation)
{
    const char *action = invocation->operands[0];
    int count = invocation->operand_count;
    bool adds = count == 2 && strcmp(action, "add") == 0;
    bool removes = count == 2 && strcmp(action, "remove") == 0;
    if (!adds && !removes && (count != 1 || strcmp(action, "list") != 0))
        return fail_with(EXIT_USAGE,
                         "member takes list, add ADDRESS or remove N (see baton member --help)");
    const char *operand = invocation->operands[1];
    struct config_member added = {0};
    uint64_t removed = 0;
    if ((adds && !read_new_member(invocation, operand, &added)) ||
        (removes && !read_number("the member", operand, 0, MAX_MEMBERS - 1, &removed)))
        return EXIT_USAGE;

    struct baton *client;
    enum baton_code code = baton_open(&invocation->options, &client);
    if (code != BATON_OK)
        return close_client(client, code);
    if (adds)
        return close_client(client, add(invocation, client, &added));
    if (removes)
        return close_client(client, remove_member(invocation, client, (int)removed));
    return close_client(client, list(invocation, client));
}

const struct command member_command = {
    .name = "member",
    .operands = "list|add|remove",
    .operand_count = ANY_NUMBER,
    .summary = "list, add or remove members",
    .details = "list shows the cluster's members, and which of them vote.\n"
               "add ADDRESS, or N=ADDRESS, adds a learner, which becomes a voter once it has been\n"
               "started and has caught up. ADDRESS is written as in the hosts file.\n"
               "remove N takes member N out for good. A leader first hands over.",
    .run = run_member,
};
