/* The public calls on users. */
#include <sodium.h>
#include <stdlib.h>

#include "client/keys/calls.h"
#include "client/requests.h"
#include "common/base/clock.h"
#include "common/wire/users.h"

#define SPREAD_NS (2 * SECOND)
#define SPREAD_POLL_NS MILLISECOND

_Static_assert(BATON_MAX_USERS == MAX_USERS && BATON_PASSWORD_BYTES == PASSWORD_BYTES,
               "the public limits are the real ones");
_Static_assert((int)BATON_USER_READ == USER_READ && (int)BATON_USER_WRITE == USER_WRITE &&
                   (int)BATON_USER_ADMIN == USER_ADMIN,
               "roles pass through unchanged");

struct users_view {
    struct users_report report;
    struct baton_users list;
    struct baton_user users[MAX_USERS];
    const struct baton_user *user_list[MAX_USERS];
};

const char *baton_user_role_text(enum baton_user_role role)
{
    return user_role_name(role);
}

static enum baton_code name_user(struct baton *client, const char *name, struct user *user)
{
    if (name == NULL || !user_name_is_valid(name, strlen(name)))
        return handle_fail(client, BATON_INVALID,
                           "a user's name has 1 to %d letters, digits, dots, hyphens, underscores "
                           "and at signs",
                           USER_NAME_BYTES - 1);
    memcpy(user->name, name, strlen(name));
    return BATON_OK;
}

/* The change has committed, so nothing that happens here can fail it. */
static void await_spread(struct baton *client, struct lookup_terms terms)
{
    uint64_t until_ns = clock_now_ns() + SPREAD_NS;
    while (keys_lookup_start_report(client, &terms, LOOKUP_USERS) == BATON_OK) {
        enum baton_code code = keys_lookup_wait(client, time_left(until_ns, clock_now_ns()));
        if (code == BATON_AGAIN)
            keys_lookup_cancel(client);
        const struct users_report *report = (const void *)keys_answer(client);
        if (code != BATON_OK || report->lagging == 0 || clock_now_ns() >= until_ns)
            return;
        dialer_sleep(&client->dialer, SPREAD_POLL_NS);
    }
}

static enum baton_code fail_damaged(struct baton *client)
{
    return handle_fail(client, BATON_DAMAGED,
                       "the record of the users cannot be read. Start any members that are down, "
                       "or give it up and add every user again");
}

static uint64_t refusal_of(const struct operation *operation)
{
    return operation->outcome.status == REPLY_REFUSED ? operation->outcome.value : 0;
}

static enum baton_code explain(struct baton *client, const struct operation *operation,
                               const char *name)
{
    uint64_t refusal = refusal_of(operation);
    if (operation->maybe_done && operation->outcome.status != REPLY_UNKNOWN &&
        refusal != USER_EXISTS)
        return handle_explain_doubt(client, operation);
    switch (refusal) {
    case USER_EXISTS:
        return handle_fail(client, BATON_EXISTS,
                           "there is a user %s: for another role or password, remove it first",
                           name);
    case USER_UNKNOWN:
        return handle_fail(client, BATON_NOT_FOUND, "there is no user %s", name);
    case USER_TOO_MANY:
        return handle_fail(client, BATON_REFUSED, "a cluster has at most %d users", MAX_USERS);
    case USER_DAMAGED:
        return fail_damaged(client);
    case USER_OUTDATED:
        return handle_fail(client, BATON_TIMED_OUT,
                           "nothing was changed, since others kept changing the users");
    default:
        return keys_outcome(client, operation);
    }
}

/* It is dated, so that an attempt that comes late cannot undo what another has done since. */
static const struct operation *attempt(struct baton *client, const struct user *user)
{
    struct request request = {.kind = REQUEST_MACHINE, .machine.step = MACHINE_SYNC};
    const struct operation *sync = requests_settle(client, request, NULL);
    if (sync->outcome.status != REPLY_OK)
        return sync;
    request = (struct request){.length = sizeof *user,
                               .kind = REQUEST_USER,
                               .user_change = {sync->outcome.value, sync->outcome.lineage.era}};
    return requests_settle(client, request, user);
}

static enum baton_code change(struct baton *client, const struct user *user)
{
    uint64_t until_ns = time_after(clock_now_ns(), client->session.timeout_ns);
    const struct operation *operation = attempt(client, user);
    while (refusal_of(operation) == USER_OUTDATED && !operation->maybe_done &&
           clock_now_ns() < until_ns)
        operation = attempt(client, user);

    const struct reply *outcome = &operation->outcome;
    if (outcome->status == REPLY_OK)
        await_spread(client, (struct lookup_terms){outcome->lineage, .position = outcome->value});
    else if (refusal_of(operation) == USER_UNKNOWN && operation->maybe_done)
        await_spread(client, (struct lookup_terms){outcome->lineage, .position = outcome->amount});
    else
        return explain(client, operation, user->name);
    return BATON_OK;
}

enum baton_code baton_add_user(struct baton *client, const char *name, enum baton_user_role role,
                               char password[BATON_PASSWORD_BYTES])
{
    struct user user = {.role = (uint8_t)role};
    if (password != NULL)
        password[0] = '\0';
    if (!handle_is_open(client) || name_user(client, name, &user) != BATON_OK)
        return BATON_INVALID;
    if (role < BATON_USER_READ || role > BATON_USER_ADMIN)
        return handle_fail(client, BATON_INVALID, "there is no role %d", (int)role);
    if (password == NULL)
        return handle_fail(client, BATON_INVALID, "there is nowhere to put the password");
    password_draw(password);
    user.hashes = password_hash(password, strlen(password));
    enum baton_code code = change(client, &user);
    sodium_memzero(&user, sizeof user);
    if (code != BATON_OK && code != BATON_OUTCOME_UNKNOWN)
        sodium_memzero(password, BATON_PASSWORD_BYTES);
    return code;
}

enum baton_code baton_remove_user(struct baton *client, const char *name)
{
    struct user user = {.role = USER_NOBODY};
    if (!handle_is_open(client) || name_user(client, name, &user) != BATON_OK)
        return BATON_INVALID;
    return change(client, &user);
}

static void present(struct users_view *view)
{
    size_t count = min_u64(view->report.count, MAX_USERS);
    for (size_t i = 0; i < count; i++) {
        struct listed_user *user = &view->report.at[i];
        user->name[sizeof user->name - 1] = '\0';
        view->users[i] = (struct baton_user){user->name, (enum baton_user_role)user->role};
        view->user_list[i] = &view->users[i];
    }
    view->list = (struct baton_users){count, view->user_list};
}

enum baton_code baton_list_users(struct baton *client, const struct baton_users **users)
{
    if (!handle_is_open(client))
        return BATON_INVALID;
    if (users == NULL)
        return handle_fail(client, BATON_INVALID, "there is nowhere to put the list");
    if (client->keys.users == NULL)
        client->keys.users = malloc(sizeof *client->keys.users);
    struct users_view *view = client->keys.users;
    if (view == NULL)
        return handle_fail(client, BATON_NO_RESOURCES, "no room for the list");
    enum baton_code code = keys_lookup_start_report(client, NULL, LOOKUP_USERS);
    if (code == BATON_OK)
        code = keys_lookup_wait(client, BATON_FOREVER);
    if (code != BATON_OK)
        return client->session.query.reply.status == REPLY_DAMAGED ? fail_damaged(client) : code;
    memcpy(&view->report, keys_answer(client), sizeof view->report);
    present(view);
    *users = &view->list;
    return BATON_OK;
}
