#include "member/machines/registrar.h"

#include "common/base/invariant.h"

/* A snapshot takes this much a second, or a third of the log's growth if that is more. */
#define SNAPSHOT_RATE (64 * MIB)

static bool number_is_taken(const struct registry *registry, uint32_t number)
{
    for (size_t i = 0; i < registry->count; i++) {
        if (registry->machines[i].number == number)
            return true;
    }
    return false;
}

/* Numbers go round, so that a dropped machine's late proposals reach no other. */
static void enrol(const struct context *context, struct registry *registry, struct machine machine)
{
    assert(registry->count < MAX_MACHINES);
    machine.id = context->host.random(context->host.context) | 1;
    machine.from = context->log->tail;
    if (strcmp(machine.name, KEY_STORE_NAME) != 0) {
        do
            registry->last_number = registry->last_number % UINT8_MAX + 1;
        while (number_is_taken(registry, registry->last_number));
        machine.number = (uint8_t)registry->last_number;
        machine.next_index = machine.from.index + 1;
    }
    registry->machines[registry->count++] = machine;
}

static size_t place_of(const struct registry *registry, uint64_t machine_id)
{
    const struct machine *machine = registry_find_id(registry, machine_id);
    assert(machine != NULL);
    return (size_t)(machine - registry->machines);
}

bool registrar_put(struct context *context, struct machine machine)
{
    struct registry registry = *log_latest_registry(context->log);
    if (machine.id == 0)
        enrol(context, &registry, machine);
    else
        registry.machines[place_of(&registry, machine.id)] = machine;
    context_ready(context, WORK_COPY);
    return replica_append_registry(context->replica, &registry);
}

bool registrar_drop(struct context *context, uint64_t machine_id)
{
    struct registry registry = *log_latest_registry(context->log);
    size_t place = place_of(&registry, machine_id);
    bool is_store = strcmp(registry.machines[place].name, KEY_STORE_NAME) == 0;
    registry.machines[place] = registry.machines[--registry.count];
    /* The next must know that tokens were given out before it. */
    if (is_store)
        enrol(context, &registry,
              (struct machine){.flags = MACHINE_SUCCESSOR, .name = KEY_STORE_NAME});
    return replica_append_registry(context->replica, &registry);
}

/* What a lone machine holds when its next snapshot is due: its last one, and twice as much. */
static uint64_t least_due_bytes(const struct context *context, const struct machine *machine)
{
    return machine->snapshot_bytes +
           max_u64(2 * machine->snapshot_bytes, context->settings.snapshot_gap_bytes);
}

/*
 * Each machine's snapshots make the others' due, so several would keep each other saving in an idle
 * cluster. All wait longer by the factor that leaves their snapshots a third of the log.
 */
static uint64_t due_bytes(const struct context *context, const struct machine *machine)
{
    const struct registry *registry = log_latest_registry(context->log);
    uint64_t percent = 0;
    for (size_t i = 0; i < registry->count; i++) {
        const struct machine *each = &registry->machines[i];
        if (each->snapshot_bytes > 0 && strcmp(each->name, CARRIED_NAME) != 0)
            percent += 100 * (3 * each->snapshot_bytes) / least_due_bytes(context, each);
    }
    return least_due_bytes(context, machine) * max_u64(percent, 100) / 100;
}

static uint64_t held_bytes(const struct context *context, const struct machine *machine)
{
    return context->log->tail.position - machine->from.position;
}

bool snapshot_is_due(const struct context *context, const struct machine *machine,
                     uint64_t state_bytes)
{
    bool has_shrunk =
        state_bytes < machine->snapshot_bytes / 4 &&
        machine->snapshot_bytes - 4 * state_bytes > context->settings.snapshot_gap_bytes;
    uint64_t held = held_bytes(context, machine);
    return has_shrunk ||
           (held >= least_due_bytes(context, machine) && held >= due_bytes(context, machine));
}

struct draft_snapshot snapshot_begin(const struct context *context, uint64_t machine_id,
                                     uint64_t id, struct log_point from)
{
    return (struct draft_snapshot){.epoch = replica_leading_epoch(context->replica),
                                   .machine_id = machine_id,
                                   .id = id,
                                   .from = from,
                                   .end = context->log->tail.position,
                                   .heard_ns = context->now_ns};
}

/* One that is long overdue hurries, or frequent failovers could keep it from ever ending. */
uint64_t snapshot_rest_ns(const struct context *context, const struct draft_snapshot *draft,
                          size_t length)
{
    const struct log *log = context->log;
    const struct machine *machine = registry_find_id(log_latest_registry(log), draft->machine_id);
    if (log->tail.position - draft->end >= 2 * length ||
        (machine != NULL &&
         held_bytes(context, machine) - draft->bytes >= 3 * due_bytes(context, machine)))
        return 0;
    return length * SECOND / SNAPSHOT_RATE;
}

bool snapshot_add(struct context *context, struct draft_snapshot *draft, struct slice bytes)
{
    struct record chunk = {.kind = RECORD_CHUNK, .producer = draft->id, .sequence = draft->bytes};
    if (slice_length(bytes) > 0 && !replica_append_bulk(context->replica, chunk, bytes))
        return false;
    draft->bytes += slice_length(bytes);
    draft->end = context->log->tail.position;
    draft->heard_ns = context->now_ns;
    context_ready(context, WORK_COPY);
    return true;
}

bool snapshot_close(struct context *context, const struct draft_snapshot *draft,
                    uint64_t next_index)
{
    struct machine machine =
        *registry_find_id(log_latest_registry(context->log), draft->machine_id);
    if (machine.number == 0)
        machine.carried_at_bytes -= machine.snapshot_bytes;
    machine.next_index = next_index;
    machine.from = draft->from;
    machine.command_bytes = draft->command_bytes;
    machine.snapshot_id = draft->id;
    machine.snapshot_bytes = draft->bytes;
    machine.snapshot_end = draft->end;
    return registrar_put(context, machine);
}
