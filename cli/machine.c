/* baton machine list and drop */
#include <inttypes.h>
#include <stdio.h>
#include <string.h>

#include "cli/output.h"
#include "common/base/amount.h"

static bool is_key_store(const struct baton_registration *machine)
{
    return strcmp(machine->name, BATON_KEY_STORE_NAME) == 0;
}

static bool is_carried(const struct baton_registration *machine)
{
    return strcmp(machine->name, BATON_CARRIED_NAME) == 0;
}

static bool is_users(const struct baton_registration *machine)
{
    return strcmp(machine->name, BATON_USERS_NAME) == 0;
}

static bool needs_entries(const struct baton_registration *machine)
{
    return !is_key_store(machine) && !is_users(machine);
}

static const char *what_it_applies(const struct baton_registration *machine)
{
    if (is_key_store(machine))
        return "commands";
    if (is_carried(machine) || is_users(machine))
        return "nothing";
    return (machine->flags & BATON_MACHINE_ALL_ENTRIES) != 0 ? "entries" : "proposals";
}

static json_t *number_if(bool has_one, uint64_t number)
{
    return has_one ? json_integer((json_int_t)number) : json_null();
}

static json_t *list_json(const struct baton_registry *registry)
{
    json_t *machines = json_array();
    for (size_t i = 0; i < registry->count; i++) {
        const struct baton_registration *machine = registry->machines[i];
        json_array_append_new(
            machines, json_pack("{ss ss so so sI sI}", "name", machine->name, "applies",
                                what_it_applies(machine), "snapshot_bytes",
                                number_if(machine->has_snapshot, machine->snapshot_bytes), "covers",
                                number_if(needs_entries(machine), machine->covers), "held_entries",
                                (json_int_t)machine->held_entries, "held_bytes",
                                (json_int_t)machine->held_bytes));
    }
    return json_pack("{so}", "machines", machines);
}

static void print_list(const struct baton_registry *registry)
{
    int width = (int)strlen("MACHINE");
    for (size_t i = 0; i < registry->count; i++)
        width = (int)max_u64((uint64_t)width, strlen(registry->machines[i]->name));
    printf("%-*s  %-9s  %-10s  %-12s  HOLDS\n", width, "MACHINE", "APPLIES", "SNAPSHOT", "COVERS");
    for (size_t i = 0; i < registry->count; i++) {
        const struct baton_registration *machine = registry->machines[i];
        char covers[24] = "-";
        if (machine->has_snapshot && needs_entries(machine))
            (void)snprintf(covers, sizeof covers, "%" PRIu64, machine->covers);
        printf("%-*s  %-9s  %-10s  %-12s  %s", width, machine->name, what_it_applies(machine),
               machine->has_snapshot ? amount_of_bytes(machine->snapshot_bytes).text : "none",
               covers, amount_of_bytes(machine->held_bytes).text);
        if (is_carried(machine))
            printf(", with copies of the kept entries up to %" PRIu64, machine->covers);
        else if (needs_entries(machine))
            printf(", from entry %" PRIu64, machine->covers + 1);
        putchar('\n');
    }
}

static void list(const struct invocation *invocation)
{
    struct baton *client = open_client(invocation);
    const struct baton_registry *registry;
    exit_on_failure(client, baton_list_machines(client, &registry));
    if (invocation->json)
        print_json(list_json(registry));
    else
        print_list(registry);
    baton_close(client);
}

static void drop(const struct invocation *invocation)
{
    const char *name = invocation->operands[1];
    struct baton *client = open_client(invocation);
    exit_on_failure(client, baton_drop_machine(client, name));
    baton_close(client);
    if (invocation->json)
        print_json(json_pack("{ss}", "dropped", name));
    else
        printf("machine %s is dropped, and holds the log no longer\n", name);
}

static enum exit_status run_machine(const struct invocation *invocation)
{
    if (invocation->operand_count == 1 && strcmp(invocation->operands[0], "list") == 0)
        list(invocation);
    else if (invocation->operand_count == 2 && strcmp(invocation->operands[0], "drop") == 0)
        drop(invocation);
    else
        exit_usage("machine takes list or drop NAME (see baton machine --help)");
    return EXIT_DONE;
}

const struct command machine_command = {
    .name = "machine",
    .operands = "list|drop",
    .operand_count = ANY_NUMBER,
    .is_operators = true,
    .summary = "list or drop the state machines that hold the log",
    .details = "list shows each machine's snapshot, the last entry that this covers, and how much\n"
               "of the log the machine holds: no trim frees that part.\n"
               "baton.kv is the key store, and baton.users has the users. baton.entries has kept\n"
               "entries that were copied forward, so that old changes to keys could go.\n"
               "drop NAME forgets a machine and its state for good. Its replicas fail, and one\n"
               "that opens the name again starts empty.",
    .run = run_machine,
};
