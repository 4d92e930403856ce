/* baton user add, list and remove */
#include <stdio.h>
#include <string.h>

#include "cli/output.h"

static enum baton_user_role read_role(const struct invocation *invocation)
{
    const char *text = flag_text(invocation, "--role");
    if (text == NULL)
        exit_usage("user add needs --role read, write or admin");
    for (enum baton_user_role role = BATON_USER_READ; role <= BATON_USER_ADMIN; role++) {
        if (strcmp(text, baton_user_role_text(role)) == 0)
            return role;
    }
    exit_usage("--role: it must be read, write or admin, not %s", text);
}

static json_t *user_json(const char *name, enum baton_user_role role)
{
    return json_pack("{ss ss}", "name", name, "role", baton_user_role_text(role));
}

static enum exit_status add(const struct invocation *invocation)
{
    const char *name = invocation->operands[1];
    enum baton_user_role role = read_role(invocation);
    char password[BATON_PASSWORD_BYTES];
    struct baton *client = open_client(invocation);
    enum baton_code code = baton_add_user(client, name, role, password);
    if (code == BATON_OUTCOME_UNKNOWN) {
        complain("%s", baton_message(client));
        baton_close(client);
        return fail_with(EXIT_UNKNOWN,
                         "if `baton user list` shows %s, run `baton user remove %s`. Then add it "
                         "again",
                         name, name);
    }
    exit_on_failure(client, code);
    baton_close(client);
    if (invocation->json)
        print_json(with_member(user_json(name, role), "password", json_string(password)));
    else
        printf("user %s has the role %s, and this password, which is not shown again:\n%s\n", name,
               baton_user_role_text(role), password);
    return EXIT_DONE;
}

static json_t *list_json(const struct baton_users *list)
{
    json_t *users = json_array();
    for (size_t i = 0; i < list->count; i++)
        json_array_append_new(users, user_json(list->users[i]->name, list->users[i]->role));
    return json_pack("{so}", "users", users);
}

static void print_list(const struct baton_users *list)
{
    int width = (int)strlen("USER");
    for (size_t i = 0; i < list->count; i++)
        width = (int)max_u64((uint64_t)width, strlen(list->users[i]->name));
    printf("%-*s  ROLE\n", width, "USER");
    for (size_t i = 0; i < list->count; i++)
        printf("%-*s  %s\n", width, list->users[i]->name,
               baton_user_role_text(list->users[i]->role));
}

static void list(const struct invocation *invocation)
{
    struct baton *client = open_client(invocation);
    const struct baton_users *users;
    exit_on_failure(client, baton_list_users(client, &users));
    if (invocation->json)
        print_json(list_json(users));
    else
        print_list(users);
    baton_close(client);
}

static void remove_user(const struct invocation *invocation)
{
    const char *name = invocation->operands[1];
    struct baton *client = open_client(invocation);
    exit_on_failure(client, baton_remove_user(client, name));
    baton_close(client);
    if (invocation->json)
        print_json(json_pack("{ss}", "removed", name));
    else
        printf("user %s is removed, and its connections end\n", name);
}

static bool is_action(const struct invocation *invocation, const char *action, int operand_count)
{
    return invocation->operand_count == operand_count &&
           strcmp(invocation->operands[0], action) == 0;
}

static enum exit_status run_user(const struct invocation *invocation)
{
    if (is_action(invocation, "add", 2))
        return add(invocation);
    if (flag_given(invocation, "--role"))
        exit_usage("--role goes with user add NAME (see baton user --help)");
    if (is_action(invocation, "list", 1))
        list(invocation);
    else if (is_action(invocation, "remove", 2))
        remove_user(invocation);
    else
        exit_usage("user takes list, add NAME or remove NAME (see baton user --help)");
    return EXIT_DONE;
}

static const struct flag flags[] = {
    {"--role", "ROLE", "for add: read, write or admin"},
    {0},
};

const struct command user_command = {
    .name = "user",
    .operands = "list|add|remove",
    .operand_count = ANY_NUMBER,
    .is_operators = true,
    .summary = "list, add or remove users",
    .details = "list shows each user and its role.\n"
               "add NAME --role ROLE prints a new random password, once. read may read and watch;\n"
               "write may also append, change keys and take locks; admin may do everything.\n"
               "remove NAME takes the user out, and ends its connections.",
    .flags = flags,
    .run = run_user,
};
