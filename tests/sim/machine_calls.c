/* Clients as the replicas of an application's machine: they register it, and save snapshots. */
#include "tests/sim/world.h"

static const struct machine *registered(const struct world *world)
{
    return registry_find(world->ledger.tip->registry, SIM_MACHINE_NAME);
}

static void put_payload(struct call *call, const void *bytes, size_t length)
{
    memcpy(call->payload, bytes, length);
    call->operation.request.length = (uint32_t)length;
}

/* A replica may have read the log a while ago, even before a recovery. */
static void begin_snapshot(struct client *client, const struct machine *machine)
{
    struct world *world = client->world;
    struct replica_client *replica = &client->replica;
    const struct ledger_record *tip = world->ledger.tip;
    bool is_stale = replica->order.era != world->ledger.era;
    if (replica->order.machine_id != machine->id || one_in(&world->agenda, is_stale ? 40 : 2)) {
        replica->order =
            (struct snapshot_order){machine->id, tip->end.index + 1, world->ledger.era};
        replica->covered =
            tip->end.index > 0 ? world->ledger.entries[tip->end.index] : &world->ledger.records[0];
    }
    /* The id names the last entry that it covers, for the checks. */
    replica->snapshot_id = (draw_bits(&world->agenda) | 1) * LEDGER_RECORDS +
                           (uint64_t)(replica->covered - world->ledger.records);
    replica->bytes = 0;
}

void machine_calls_draw(struct client *client, struct call *call)
{
    struct world *world = client->world;
    struct replica_client *replica = &client->replica;
    const struct machine *machine = registered(world);
    struct request *request = &call->operation.request;
    *request = (struct request){.kind = REQUEST_MACHINE};
    /* On a full disk a drop acts at once, and strands the machine if it then fails. */
    if (machine == NULL || world->wants_drop ||
        (world->roomy_disks && one_in(&world->agenda, 100))) {
        request->machine.step =
            machine == NULL && !world->wants_drop ? MACHINE_REGISTER : MACHINE_DROP;
        call->operation.needs_no_leader = !client->is_port && request_makes_room(request);
        put_payload(call, SIM_MACHINE_NAME, strlen(SIM_MACHINE_NAME));
        return;
    }
    if (!replica->has_turn)
        begin_snapshot(client, machine);
    request->machine = (struct machine_body){MACHINE_CHUNK, replica->snapshot_id, replica->bytes};
    if (replica->has_turn && one_in(&world->agenda, 2)) {
        request->length = (uint32_t)draw_below(&world->agenda, world->settings.max_entry_bytes + 1);
        memset(call->payload, 0, request->length);
        return;
    }
    request->machine.step = replica->has_turn ? MACHINE_CLOSE : MACHINE_BEGIN;
    put_payload(call, &replica->order, sizeof replica->order);
}

void machine_calls_check(struct client *client, const struct call *call)
{
    struct replica_client *replica = &client->replica;
    const struct request *request = &call->operation.request;
    bool succeeded = call->operation.outcome.status == REPLY_OK;
    if (request->machine.snapshot_id != replica->snapshot_id)
        return;
    replica->has_turn = succeeded && request->machine.step != MACHINE_CLOSE;
    if (request->machine.step == MACHINE_CHUNK)
        replica->bytes = request->machine.amount + request->length;
}

void machine_calls_propose(struct client *client, struct request *request)
{
    const struct machine *machine = registered(client->world);
    if (machine == NULL || (request->flags & REQUEST_BATCH) != 0)
        return;
    request->append.machine = machine->number;
    request->append.machine_id = machine->id;
}
