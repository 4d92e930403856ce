/*
 * A proposal is an append that stays in its handle's pipeline until this replica has applied it.
 * Its context is where its result goes.
 */
#include <inttypes.h>

#include "client/machine/replica.h"
#include "client/progress.h"
#include "client/requests.h"
#include "common/base/clock.h"

static enum baton_code submit(struct baton_machine *machine, const void *data, size_t length,
                              const struct baton_append_options *options, void *result)
{
    struct baton *client = machine->client;
    enum baton_code code = replica_health(machine);
    if (code == BATON_OK)
        code = baton_submit(client, data, length, options, result);
    if (code == BATON_OK)
        machine->is_applied[client->session.pipeline.sequence % BATON_MAX_IN_FLIGHT] = false;
    return code;
}

static bool is_applied(const struct baton_machine *machine, const struct operation *proposal)
{
    return machine->is_applied[proposal->request.sequence % BATON_MAX_IN_FLIGHT];
}

static enum baton_code explain_failure(struct baton_machine *machine,
                                       const struct operation *proposal)
{
    const struct reply *outcome = &proposal->outcome;
    if (outcome->status != REPLY_REFUSED || outcome->value != MACHINE_UNKNOWN)
        return requests_outcome(machine->client, proposal);
    enum baton_code code = replica_check_in(machine);
    if (code != BATON_OK)
        return code;
    return handle_fail(machine->client, BATON_NOT_APPENDED, "the leader did not know machine %s",
                       machine->name);
}

/* For one that was acknowledged. `code` is that of the attempt to apply the log up to it. */
static enum baton_code explain_no_result(struct baton_machine *machine,
                                         const struct operation *proposal, enum baton_code code)
{
    struct baton *client = machine->client;
    struct error why = client->message;
    if (code == BATON_OK)
        error_set(&why, "this replica has restored a snapshot that covers it");
    if (code == BATON_OK &&
        !lineage_equals(proposal->outcome.lineage, machine->reader->terms.lineage))
        return handle_fail(
            client, BATON_OUTCOME_UNKNOWN,
            "the proposal was committed, but a recovery or a restore may have lost it");
    /* It may be in a log that is no more, or be for a machine that is no more. */
    if (code == BATON_LOG_REPLACED || code == BATON_NOT_FOUND)
        return handle_fail(client, BATON_OUTCOME_UNKNOWN, "%s", why.text);
    return handle_fail(client, BATON_NO_RESULT, "the proposal is entry %" PRIu64 ", and %s",
                       proposal->outcome.value, why.text);
}

static enum baton_code apply_through(struct baton_machine *machine,
                                     const struct operation *proposal, uint64_t until_ns)
{
    struct baton_reader *reader = machine->reader;
    if (lineage_equals(proposal->outcome.lineage, reader->terms.lineage))
        reader->bound = max_u64(reader->bound, proposal->outcome.value);
    else
        reader->has_bound = false;
    enum baton_code code = replica_catch_up(machine, until_ns);
    if (is_applied(machine, proposal))
        return BATON_OK;
    return code == BATON_AGAIN ? code : explain_no_result(machine, proposal, code);
}

static bool has_outcome(const struct baton *client)
{
    return pipeline_has_outcome(&client->session.pipeline);
}

/* While the oldest proposal waits for the reader, those behind it may need their retries. */
static void serve_meanwhile(struct baton *client)
{
    if (progress_settled(client) || progress_until(client, progress_settled, 0))
        progress_rest(client);
}

static enum baton_code collect(struct baton_machine *machine, uint64_t wait_ns, void **result)
{
    struct baton *client = machine->client;
    struct pipeline *pipeline = &client->session.pipeline;
    if (pipeline_uncollected(pipeline) == 0) {
        progress_rest(client);
        return BATON_END;
    }
    const struct operation *proposal = pipeline_at(pipeline, pipeline->collected);
    enum baton_code code = BATON_OK;
    if (!has_outcome(client) || !is_applied(machine, proposal)) {
        uint64_t until_ns =
            wait_ns == BATON_FOREVER ? wait_ns : time_after(clock_now_ns(), wait_ns);
        progress_flush(client);
        if (!has_outcome(client) && !progress_until(client, has_outcome, wait_ns))
            return BATON_AGAIN;
        if (!is_applied(machine, proposal))
            code = proposal->outcome.status == REPLY_OK ? apply_through(machine, proposal, until_ns)
                                                        : explain_failure(machine, proposal);
        if (code == BATON_AGAIN) {
            serve_meanwhile(client);
            return code;
        }
        machine_tend(machine, min_u64(wait_ns, TURN_WAIT_NS));
    }
    if (result != NULL)
        *result = proposal->context;
    pipeline_collect(pipeline);
    return code;
}

/* One that has been away may be far behind, and a snapshot could then overtake its proposal. */
static enum baton_code prepare(struct baton_machine *machine)
{
    if (pipeline_uncollected(&machine->client->session.pipeline) > 0)
        return handle_fail(machine->client, BATON_INVALID, "collect the submitted proposals first");
    if (clock_now_ns() < machine->tended_ns + LONG_AWAY_NS)
        return BATON_OK;
    enum baton_code code = replica_check_in(machine);
    return code == BATON_OK ? replica_catch_up(machine, BATON_FOREVER) : code;
}

enum baton_code baton_machine_submit(struct baton_machine *machine, const void *data, size_t length,
                                     const struct baton_append_options *options, void *result)
{
    if (machine_enter(machine) != BATON_OK)
        return BATON_INVALID;
    return machine_leave(machine, submit(machine, data, length, options, result));
}

enum baton_code baton_machine_collect(struct baton_machine *machine, uint64_t wait_ns,
                                      void **result)
{
    if (machine_enter(machine) != BATON_OK)
        return BATON_INVALID;
    return machine_leave(machine, collect(machine, wait_ns, result));
}

enum baton_code baton_machine_propose(struct baton_machine *machine, const void *data,
                                      size_t length, const struct baton_append_options *options,
                                      void *result)
{
    if (machine_enter(machine) != BATON_OK)
        return BATON_INVALID;
    enum baton_code code = prepare(machine);
    if (code == BATON_OK)
        code = submit(machine, data, length, options, result);
    return machine_leave(machine, code == BATON_OK ? collect(machine, BATON_FOREVER, NULL) : code);
}
