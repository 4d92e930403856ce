#include "client/machine/registry.h"

#include <stdlib.h>

#include "client/keys/calls.h"
#include "client/requests.h"

_Static_assert(BATON_MAX_MACHINES == MAX_MACHINES, "the public limit is the real one");
_Static_assert(BATON_MACHINE_ALL_ENTRIES == MACHINE_ALL_ENTRIES, "flags pass as they are");

struct machines_view {
    struct registry registry;
    struct baton_registry list;
    struct baton_registration machines[MAX_MACHINES];
    const struct baton_registration *machine_list[MAX_MACHINES];
};

enum baton_code machines_outcome(struct baton *client, const struct operation *operation,
                                 const char *name)
{
    if (operation->outcome.status == REPLY_OK)
        return BATON_OK;
    switch (operation->outcome.status == REPLY_REFUSED ? operation->outcome.value : 0) {
    case MACHINE_UNKNOWN:
        return handle_fail(client, BATON_NOT_FOUND, "there is no machine %s", name);
    case MACHINE_TOO_MANY:
        return handle_fail(client, BATON_REFUSED,
                           "a cluster has at most %d machines: see `baton machine list`",
                           MAX_MACHINES - BUILT_IN_MACHINES);
    case MACHINE_OTHER_FLAGS:
        return handle_fail(client, BATON_REFUSED,
                           "machine %s is registered with other flags: give the same, or use "
                           "`baton machine drop`",
                           name);
    case MACHINE_BUILT_IN:
        if (strcmp(name, USERS_NAME) == 0)
            return handle_fail(
                client, BATON_REFUSED,
                "%s has the users, and goes with the last of them: see `baton user remove`", name);
        if (strcmp(name, CARRIED_NAME) == 0)
            return handle_fail(client, BATON_REFUSED,
                               "%s has the kept entries, and goes once they are trimmed", name);
        return handle_fail(client, BATON_REFUSED,
                           "%s is the key store, which can be dropped only if it is stranded",
                           name);
    case MACHINE_NOT_YOUR_TURN:
        return handle_fail(client, BATON_REFUSED,
                           "the turn to save lapsed, since the leader changed or heard nothing "
                           "for %d seconds",
                           (int)(MACHINE_TURN_NS / SECOND));
    case MACHINE_STRANDED:
        return handle_fail(client, BATON_TRIMMED,
                           "a recovery took a log that lacks what machine %s needs: restore a "
                           "backup, or use `baton machine drop`",
                           name);
    case MACHINE_ALL_LOST:
        return handle_fail(client, BATON_TRIMMED,
                           "a recovery has lost every machine: restore a backup, or let all start "
                           "empty with `baton machine drop " KEY_STORE_NAME "`");
    default:
        return keys_outcome(client, operation);
    }
}

enum baton_code machines_check_name(struct baton *client, const char *name)
{
    if (name != NULL && machine_name_is_valid(name, strlen(name)))
        return BATON_OK;
    return handle_fail(
        client, BATON_INVALID,
        "a machine's name has 1 to %d letters, digits, dots, hyphens and underscores",
        MACHINE_NAME_BYTES - 1);
}

static const struct operation *change(struct baton *client, struct machine_body body,
                                      const char *name)
{
    struct request request = {
        .length = (uint32_t)strlen(name), .kind = REQUEST_MACHINE, .machine = body};
    return requests_settle(client, request, name);
}

enum baton_code machines_register(struct baton *client, const char *name, uint8_t flags)
{
    struct machine_body body = {.step = MACHINE_REGISTER, .amount = flags};
    return machines_outcome(client, change(client, body, name), name);
}

enum baton_code baton_drop_machine(struct baton *client, const char *name)
{
    if (!handle_is_open(client) || machines_check_name(client, name) != BATON_OK)
        return BATON_INVALID;
    const struct operation *operation =
        change(client, (struct machine_body){.step = MACHINE_DROP}, name);
    enum baton_code code = machines_outcome(client, operation, name);
    /* An attempt that got no answer may be why there is none. */
    return code == BATON_NOT_FOUND && operation->maybe_done ? BATON_OK : code;
}

static bool is_well_formed(const struct registry *registry)
{
    bool is_good = registry->count <= MAX_MACHINES;
    for (size_t i = 0; is_good && i < registry->count; i++)
        is_good = strnlen(registry->machines[i].name, MACHINE_NAME_BYTES) < MACHINE_NAME_BYTES;
    return is_good;
}

enum baton_code machines_look_up(struct baton *client, const struct machines_report **report)
{
    enum baton_code code = keys_lookup_start_report(client, NULL, LOOKUP_MACHINES);
    if (code == BATON_OK)
        code = keys_lookup_wait(client, BATON_FOREVER);
    *report = (const void *)keys_answer(client);
    if (code == BATON_OK && !is_well_formed(&(*report)->registry))
        return handle_explain(client, BATON_UNAVAILABLE,
                              (struct failure){CAUSE_GARBLED, client->session.query.member});
    return code;
}

static struct baton_registration describe(const struct machine *machine, struct log_point commit)
{
    bool needs_entries = machine->next_index != 0;
    return (struct baton_registration){
        .name = machine->name,
        .flags = machine->flags & MACHINE_ALL_ENTRIES,
        .has_snapshot = machine->snapshot_id != 0,
        .snapshot_bytes = machine->snapshot_bytes,
        .covers = needs_entries ? machine->next_index - 1 : 0,
        .held_entries = needs_entries ? commit.index + 1 - machine->next_index : 0,
        .held_bytes = commit.position - machine->from.position,
    };
}

enum baton_code baton_list_machines(struct baton *client, const struct baton_registry **registry)
{
    if (!handle_is_open(client))
        return BATON_INVALID;
    if (registry == NULL)
        return handle_fail(client, BATON_INVALID, "there is nowhere to put the list");
    if (client->machines == NULL)
        client->machines = malloc(sizeof *client->machines);
    struct machines_view *view = client->machines;
    if (view == NULL)
        return handle_fail(client, BATON_NO_RESOURCES, "no room for the list");
    const struct machines_report *report;
    enum baton_code code = machines_look_up(client, &report);
    if (code != BATON_OK)
        return code;

    view->registry = report->registry;
    for (size_t i = 0; i < view->registry.count; i++) {
        view->machines[i] = describe(&view->registry.machines[i], report->commit);
        view->machine_list[i] = &view->machines[i];
    }
    view->list = (struct baton_registry){view->registry.count, view->machine_list};
    *registry = &view->list;
    return BATON_OK;
}
