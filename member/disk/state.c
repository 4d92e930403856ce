#include "member/disk/state.h"

static uint64_t reserve_bytes(const struct state *state)
{
    return state->context->settings.durable ? 0 : state->context->log->ring.size;
}

static bool has_reserve(const struct state *state)
{
    return replica_status(state->context->replica).has_reserve;
}

static void set_reserve(struct state *state, bool held)
{
    struct context *context = state->context;
    if (context->settings.durable)
        return;
    if (held && state->reserve_at_ns != 0)
        context_note(context, "the disk has room again to save the ring at a stop");
    if (!held && (has_reserve(state) || state->reserve_at_ns == 0))
        context_note(context, "the disk has no room to save the ring at a stop, so only what this "
                              "member has synced counts: free some space, or trim the log");
    state->reserve_at_ns = context->now_ns + context_patience_ns(context) / 2;
    replica_set_reserve(context->replica, held);
    context_ready(context, WORK_ROLE);
}

int state_take_reserve(struct state *state, struct error *error)
{
    enum store_result result = store_reserve(state->disk->store, reserve_bytes(state));
    if (result == STORE_FAILED)
        return error_set(error, "%s", store_error(state->disk->store));
    set_reserve(state, result == STORE_OK);
    return 0;
}

void state_expect_history(struct state *state, size_t length)
{
    state->history_length = length;
}

/* Elections make the history grow. So the ring is saved now, while the history still fits. */
void state_take_headroom(struct state *state, bool held)
{
    if (!held && has_reserve(state))
        set_reserve(state, false);
    replica_headroom_is_known(state->context->replica);
}

static void reserve_done(void *owner)
{
    struct state *state = owner;
    set_reserve(state, state->reserve_job.result == STORE_OK);
}

static void saved(void *owner)
{
    struct state *state = owner;
    if (state->job.result == STORE_OK)
        replica_state_saved(state->context->replica, &state->job.state);
    else
        context_fail(state->context, "cannot save this member's state", state->job.error.text);
    context_ready(state->context, WORK_ROLE);
}

void state_save(struct state *state)
{
    const struct context *context = state->context;
    if (!context->settings.durable && context->stop != STOP_SEALING && !state->disk->is_full &&
        !state->reserve_job.busy && context->now_ns >= state->reserve_at_ns &&
        !has_reserve(state)) {
        state->reserve_job.reserve =
            (struct reserve_order){reserve_bytes(state), state->history_length};
        disk_submit(state->disk, &state->reserve_job, JOB_RESERVE, reserve_done, state);
    }
    const struct store_state *wanted = replica_state_to_save(context->replica);
    if (wanted != NULL) {
        state->job.state = *wanted;
        disk_submit(state->disk, &state->job, JOB_STATE, saved, state);
    }
}
