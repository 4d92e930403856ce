#include "member/machines/steps.h"

#include "common/base/mutation.h"
#include "consensus/lineage.h"

struct step {
    struct machine_steps *steps;
    struct context *context;
    const struct registry *registry; /* the latest */
    const struct machine_body *body;
    struct slice payload;
    struct proposal *proposal;
};

static bool answer(const struct step *step, enum reply_status status, uint64_t value)
{
    *step->proposal = replica_answer(step->context->replica, status, value);
    return true;
}

/* A refusal may rest on a registry that has yet to commit, or that a later leader has replaced. */
static bool refuse(const struct step *step, enum machine_refusal refusal)
{
    const struct log *log = step->context->log;
    if (log->commit.position < log->history.proposal_end &&
        step->registry != log_committed_registry(log))
        return false;
    *step->proposal = replica_confirm(step->context->replica, REPLY_REFUSED, refusal);
    return true;
}

static bool await_tail(const struct step *step)
{
    *step->proposal = replica_await_tail(step->context->replica, step->context->log->tail.position);
    return true;
}

static bool has_place(const struct registry *registry)
{
    size_t count = 0;
    for (size_t i = 0; i < registry->count; i++)
        count += registry->machines[i].number != 0;
    return count < MAX_MACHINES - BUILT_IN_MACHINES;
}

static bool take_register(const struct step *step)
{
    struct machine machine = {.flags = (uint8_t)step->body->amount};
    if (!machine_name_read(machine.name, step->payload) ||
        (step->body->amount & ~(uint64_t)MACHINE_ALL_ENTRIES) != 0)
        return answer(step, REPLY_INVALID, 0);
    if (machine_name_is_built_in(machine.name))
        return refuse(step, MACHINE_BUILT_IN);
    if (registry_was_lost(step->registry))
        return refuse(step, MACHINE_ALL_LOST);
    const struct machine *known = registry_find(step->registry, machine.name);
    if (known != NULL && known->flags != machine.flags)
        return refuse(step, MACHINE_OTHER_FLAGS);
    if (known == NULL && !has_place(step->registry))
        return refuse(step, MACHINE_TOO_MANY);
    if (known == NULL)
        return registrar_put(step->context, machine) && await_tail(step);
    if (step->registry != log_committed_registry(step->context->log))
        return await_tail(step);
    *step->proposal =
        replica_confirm(step->context->replica, REPLY_OK, step->context->log->commit.position);
    return true;
}

static bool take_drop(const struct step *step)
{
    char name[MACHINE_NAME_BYTES] = "";
    if (!machine_name_read(name, step->payload))
        return answer(step, REPLY_INVALID, 0);
    const struct machine *machine = registry_find(step->registry, name);
    if (machine == NULL)
        return refuse(step, MACHINE_UNKNOWN);
    const struct applier *applier = step->steps->applier;
    bool is_stuck = applier->stage == APPLIER_STRANDED || applier->playback.stays_damaged;
    if (machine->number == 0 && (!is_stuck || applier->source.id != machine->id))
        return refuse(step, MACHINE_BUILT_IN);
    if (!registrar_drop(step->context, machine->id))
        return false;
    context_note(step->context, "dropping the machine %s, with its snapshot", name);
    return await_tail(step);
}

static bool is_running(const struct step *step, const struct draft_snapshot *turn)
{
    const struct context *context = step->context;
    return turn->epoch == replica_leading_epoch(context->replica) &&
           context->now_ns - turn->heard_ns < MACHINE_TURN_NS &&
           registry_find_id(step->registry, turn->machine_id) != NULL;
}

static struct draft_snapshot *own_turn(const struct step *step)
{
    for (struct draft_snapshot *turn = step->steps->turns; turn < step->steps->turns + MAX_MACHINES;
         turn++) {
        if (turn->id == step->body->snapshot_id && is_running(step, turn))
            return turn;
    }
    return NULL;
}

/* NULL if another replica of that machine has one. */
static struct draft_snapshot *free_turn(const struct step *step, uint64_t machine_id)
{
    struct draft_snapshot *found = NULL;
    for (struct draft_snapshot *turn = step->steps->turns; turn < step->steps->turns + MAX_MACHINES;
         turn++) {
        if (!is_running(step, turn))
            found = turn;
        else if (turn->machine_id == machine_id)
            return NULL;
    }
    return found;
}

static bool take_begin(const struct step *step, const struct machine *machine,
                       const struct snapshot_order *order)
{
    const struct context *context = step->context;
    const struct draft_snapshot *own = own_turn(step);
    if (own != NULL && own->machine_id == machine->id)
        return answer(step, REPLY_OK, 0);
    if (!snapshot_is_due(context, machine, UINT64_MAX))
        return answer(step, REPLY_REFUSED, MACHINE_NOT_DUE);
    struct draft_snapshot *turn = free_turn(step, machine->id);
    bool is_behind = order->next_index != 0 && order->next_index < machine->next_index;
    if (turn == NULL || own != NULL || is_behind || machine->snapshot_id == step->body->snapshot_id)
        return answer(step, REPLY_REFUSED, MACHINE_NOT_YOUR_TURN);
    *turn = snapshot_begin(context, machine->id, step->body->snapshot_id, context->log->tail);
    return answer(step, REPLY_OK, 0);
}

/* It is answered at its commit, so that a snapshot has only one chunk on its way at a time. */
static bool take_chunk(const struct step *step)
{
    struct draft_snapshot *turn = own_turn(step);
    size_t length = slice_length(step->payload);
    if (length > MACHINE_CHUNK_BYTES)
        return answer(step, REPLY_TOO_LARGE, MACHINE_CHUNK_BYTES);
    if (turn == NULL || step->body->amount > turn->bytes)
        return answer(step, REPLY_REFUSED, MACHINE_NOT_YOUR_TURN);
    uint64_t rest_ns = snapshot_rest_ns(step->context, turn, length);
    if (step->body->amount == turn->bytes && !snapshot_add(step->context, turn, step->payload))
        return false;
    *step->proposal = replica_await_tail(step->context->replica, rest_ns);
    return true;
}

static bool take_close(const struct step *step, const struct machine *machine,
                       const struct snapshot_order *order)
{
    const struct log *log = step->context->log;
    if (machine->snapshot_id == step->body->snapshot_id)
        return await_tail(step);
    struct draft_snapshot *turn = own_turn(step);
    bool is_of_this_log = order->era == lineage_of(log).era || MUTATED("snapshot-of-lost-entries");
    if (turn == NULL || turn->machine_id != machine->id || turn->bytes != step->body->amount ||
        !is_of_this_log || order->next_index < machine->next_index ||
        order->next_index > log->commit.index + 1)
        return answer(step, REPLY_REFUSED, MACHINE_NOT_YOUR_TURN);
    if (!snapshot_close(step->context, turn, order->next_index))
        return false;
    *turn = (struct draft_snapshot){0};
    return await_tail(step);
}

static bool take_order(const struct step *step)
{
    struct snapshot_order order;
    if (slice_length(step->payload) != sizeof order || step->body->snapshot_id == 0 ||
        step->body->snapshot_id == USERS_SNAPSHOT_ID)
        return answer(step, REPLY_INVALID, 0);
    slice_copy(&order, step->payload);
    const struct machine *machine = registry_find_id(step->registry, order.machine_id);
    if (machine == NULL || machine->number == 0)
        return refuse(step, machine == NULL ? MACHINE_UNKNOWN : MACHINE_BUILT_IN);
    return step->body->step == MACHINE_BEGIN ? take_begin(step, machine, &order)
                                             : take_close(step, machine, &order);
}

bool steps_take(struct machine_steps *steps, const struct machine_body *body, struct slice payload,
                struct proposal *proposal)
{
    struct context *context = steps->context;
    struct step step = {steps, context, log_latest_registry(context->log), body, payload, proposal};
    if (!replica_established(context->replica))
        return false;
    if (body->step == MACHINE_SYNC) {
        *proposal = replica_confirm(context->replica, REPLY_OK, context->log->commit.position);
        return true;
    }
    enum reply_status allowed = replica_allows_machines(context->replica);
    if (allowed != REPLY_OK)
        return answer(&step, allowed, MACHINE_OLD_LEVEL);
    switch (body->step) {
    case MACHINE_REGISTER:
        return take_register(&step);
    case MACHINE_DROP:
        return take_drop(&step);
    case MACHINE_CHUNK:
        return take_chunk(&step);
    case MACHINE_BEGIN:
    case MACHINE_CLOSE:
        return take_order(&step);
    default:
        return answer(&step, REPLY_INVALID, 0);
    }
}
