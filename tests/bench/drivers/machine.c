/*
 * A machine with state=BYTES, on the cluster of hosts=FILE, which needs a `retain`. Each member's
 * log grows to four times the state. It prints one object:
 *
 *   quiet, saving   a separate writer's commits, at rate=N a second, for seconds=S and then for as
 *                   long as a snapshot takes
 *   save_ns         how long that was
 *   restarts        how long a new replica takes to open, after each of rounds=N snapshots, between
 *                   which the log grows by as much as makes the next one due
 *   propose         blocking proposals
 */
#include <stdlib.h>

#include "common/wire/record.h"
#include "tests/bench/drivers/probe.h"

#define FILLER_BYTES (256 * KIB)
#define DELETING_NS_PER_BYTE 5
#define PROPOSALS 20000

/* Only the count changes, so the count is all that a view has to copy. */
struct state {
    uint64_t count;
    uint8_t *bulk;
};

static struct baton_options options = {.size = sizeof options, .timeout_ns = PATIENCE_NS};
static struct workload *workload;
static uint64_t state_bytes;
static struct probe probe;
static atomic_bool may_save = true;
static struct histogram quiet, saving;
static uint8_t filler[FILLER_BYTES];

static int apply(void *state, const struct baton_entry *entry, void *result)
{
    (void)entry;
    (void)result;
    ((struct state *)state)->count++;
    return 0;
}

static void *freeze(void *state)
{
    return memcpy(allocate(sizeof(struct state)), state, sizeof(struct state));
}

static int save(void *view, FILE *out)
{
    const struct state *state = view;
    while (!atomic_load(&may_save))
        pause_for(MILLISECOND);
    return fwrite(&state->count, sizeof state->count, 1, out) != 1 ||
           fwrite(state->bulk, 1, state_bytes, out) != state_bytes;
}

static int restore(void *context, FILE *in)
{
    struct state *state = context;
    return fread(&state->count, sizeof state->count, 1, in) != 1 ||
           fread(state->bulk, 1, state_bytes, in) != state_bytes;
}

static void check(struct baton_machine *machine, enum baton_code code)
{
    if (code != BATON_OK && code != BATON_AGAIN)
        fail("%s", baton_machine_message(machine));
    if (baton_machine_get_status(machine)->trouble[0] != '\0')
        fail("a snapshot failed: %s", baton_machine_get_status(machine)->trouble);
}

static struct baton_machine *open_replica(struct state *state)
{
    struct baton_machine_options application = {
        sizeof application, "bench", state, 0, apply, freeze, save, free, restore};
    struct baton_machine *machine;
    enum baton_code code = baton_machine_open(&options, &application, &machine);
    check(machine, code);
    return machine;
}

/* Gives how many bytes that took. */
static uint64_t grow_until_frozen(struct baton_machine *machine)
{
    uint64_t bytes = 0;
    for (; !baton_machine_get_status(machine)->saving; bytes += sizeof filler) {
        if (bytes > 4 * state_bytes + GIB)
            fail("no snapshot came due");
        check(machine, baton_machine_propose(machine, filler, sizeof filler, NULL, NULL));
    }
    return bytes;
}

static void await_snapshot(struct baton_machine *machine)
{
    while (baton_machine_get_status(machine)->saving)
        check(machine, baton_machine_apply(machine, MILLISECOND));
}

static json_t *time_proposals(struct baton_machine *machine)
{
    static struct histogram latencies;
    for (int i = 0; i < PROPOSALS; i++) {
        uint64_t began_ns = clock_now_ns();
        enum baton_code code = baton_machine_propose(machine, filler, workload->size, NULL, NULL);
        histogram_add(&latencies, clock_now_ns() - began_ns);
        check(machine, code);
    }
    return latencies_json(&latencies);
}

/* The save is held back until the disks have taken the burst that made it due. */
static uint64_t time_save(struct baton_machine *machine, uint64_t *log_bytes)
{
    atomic_store(&may_save, false);
    *log_bytes += grow_until_frozen(machine);
    pause_for(SECOND);
    uint64_t began_ns = clock_now_ns();
    probe_into(&probe, &saving);
    atomic_store(&may_save, true);
    await_snapshot(machine);
    probe_into(&probe, NULL);
    *log_bytes += state_bytes;
    return clock_now_ns() - began_ns;
}

/*
 * Into memory that it has not touched yet, as in a new process. The members first get time to
 * delete the log that the snapshot has freed, since they share the processors.
 */
static json_t *time_restart(struct baton_machine **machine, struct state *state, uint64_t log_bytes)
{
    baton_machine_close(*machine, 0);
    pause_for(state_bytes * DELETING_NS_PER_BYTE);
    uint64_t count = state->count;
    uint64_t checksum = checksum_of(state->bulk, state_bytes, 0);
    free(state->bulk);
    *state = (struct state){.bulk = allocate(state_bytes)};
    uint64_t began_ns = clock_now_ns();
    *machine = open_replica(state);
    uint64_t took_ns = clock_now_ns() - began_ns;
    if (state->count != count || checksum_of(state->bulk, state_bytes, 0) != checksum)
        fail("the new replica has another state");
    return json_pack("{sI sI}", "log_bytes", (json_int_t)log_bytes, "ns", (json_int_t)took_ns);
}

int main(int count, char **arguments)
{
    (void)count;
    workload = driver_start(arguments);
    options.hosts_file = driver_text("hosts", NULL);
    state_bytes = driver_number("state", "67108864");
    if (workload->size > sizeof filler || state_bytes == 0)
        fail("size or state is out of range");
    struct state state = {.bulk = allocate(state_bytes)};
    for (uint64_t i = 0; i < state_bytes; i++)
        state.bulk[i] = (uint8_t)(i * 2654435761U >> 16);
    struct baton_machine *machine = open_replica(&state);
    json_t *proposals = time_proposals(machine);
    await_snapshot(machine);

    probe_start(&probe, &options, workload->rate);
    probe_into(&probe, &quiet);
    for (uint64_t until_ns = clock_now_ns() + workload->duration_ns; clock_now_ns() < until_ns;)
        check(machine, baton_machine_apply(machine, MILLISECOND));
    probe_into(&probe, NULL);
    if (baton_machine_get_status(machine)->saving)
        fail("a snapshot came due while none was wanted: lower the rate or the time");

    json_t *saves = json_array();
    json_t *restarts = json_array();
    uint64_t log_bytes = 0;
    for (uint64_t round = driver_number("rounds", "2"); round > 0; round--) {
        json_array_append_new(saves, json_integer((json_int_t)time_save(machine, &log_bytes)));
        json_array_append_new(restarts, time_restart(&machine, &state, log_bytes));
    }
    probe_stop(&probe);
    baton_machine_close(machine, 0);
    free(state.bulk);
    driver_print(json_pack("{sI so so so so so}", "state_bytes", (json_int_t)state_bytes, "quiet",
                           latencies_json(&quiet), "saving", latencies_json(&saving), "save_ns",
                           saves, "restarts", restarts, "propose", proposals));
    return 0;
}
