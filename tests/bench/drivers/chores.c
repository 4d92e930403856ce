/*
 * What the long work of a filled key store does to a separate writer's commits. The cluster of
 * hosts=FILE needs a `retain`. It prints the writer's latencies while the store is `quiet`, for
 * seconds=S; `saving` each of rounds=N snapshots; `counting` its keys; and `deleting` them.
 */
#include "tests/bench/drivers/probe.h"

#define FILLER_BYTES (256 * KIB)
#define FILLERS_AT_ONCE 16
#define MOST_FILLED_BYTES (4 * GIB)
#define LOOK_NS (10 * MILLISECOND)

struct chore {
    struct histogram commits;
    uint64_t took_ns;
    uint64_t times;
};

static struct baton *client;
static struct probe probe;

static void check(enum baton_code code)
{
    if (code != BATON_OK)
        fail("%s", baton_message(client));
}

static uint64_t held_bytes(void)
{
    const struct baton_registry *registry;
    check(baton_list_machines(client, &registry));
    if (registry->count != 1)
        fail("the key store must be the only machine");
    return registry->machines[0]->held_bytes;
}

static uint64_t begin(struct chore *chore)
{
    probe_into(&probe, &chore->commits);
    return clock_now_ns();
}

static void end(struct chore *chore, uint64_t began_ns)
{
    probe_into(&probe, NULL);
    chore->took_ns += clock_now_ns() - began_ns;
    chore->times++;
}

/* A snapshot shows as a log that grows while nobody writes. */
static bool is_saving(void)
{
    uint64_t before = held_bytes();
    pause_for(LOOK_NS);
    return held_bytes() >= before + FILLER_BYTES / 4;
}

/* Its end shows as a hold that shrinks. */
static void await_snapshot(void)
{
    uint64_t until_ns = clock_now_ns() + 4 * PATIENCE_NS;
    for (uint64_t held = 0, now; (now = held_bytes()) >= held; held = now) {
        if (clock_now_ns() > until_ns)
            fail("the snapshot does not end");
        pause_for(10 * LOOK_NS);
    }
}

static void save(struct chore *chore)
{
    static const uint8_t filler[FILLER_BYTES];
    for (uint64_t bytes = 0; !is_saving(); bytes += FILLERS_AT_ONCE * sizeof filler) {
        if (bytes > MOST_FILLED_BYTES)
            fail("no snapshot came due");
        for (int i = 0; i < FILLERS_AT_ONCE; i++)
            check(baton_append(client, filler, sizeof filler, NULL, NULL));
    }
    uint64_t began_ns = begin(chore);
    await_snapshot();
    end(chore, began_ns);
}

static uint64_t count_keys(struct chore *chore)
{
    struct baton_kv_options all = {.size = sizeof all,
                                   .flags = BATON_KV_PREFIX | BATON_KV_COUNT_ONLY};
    struct baton_kv_range *range;
    uint64_t began_ns = begin(chore);
    check(baton_kv_range_open(client, baton_text(""), &all, &range));
    end(chore, began_ns);
    uint64_t count = baton_kv_range_result(range)->count;
    baton_kv_range_close(range);
    return count;
}

static uint64_t delete_keys(struct chore *chore)
{
    struct baton_kv_options all = {.size = sizeof all, .flags = BATON_KV_PREFIX};
    const struct baton_kv_result *result;
    uint64_t began_ns = begin(chore);
    check(baton_kv_delete(client, baton_text(""), &all, &result));
    end(chore, began_ns);
    return result->count;
}

static json_t *chore_json(const struct chore *chore)
{
    json_t *result = latencies_json(&chore->commits);
    json_object_set_new(result, "took_s",
                        json_real((double)chore->took_ns / SECOND / (double)chore->times));
    return result;
}

int main(int count, char **arguments)
{
    (void)count;
    static struct chore quiet, saving, counting, deleting;
    const struct workload *workload = driver_start(arguments);
    struct baton_options options = {.size = sizeof options,
                                    .hosts_file = driver_text("hosts", NULL),
                                    .timeout_ns = PATIENCE_NS};
    uint64_t rounds = max_u64(driver_number("rounds", "2"), 1);
    check(baton_open(&options, &client));
    probe_start(&probe, &options, workload->rate);
    uint64_t keys = 0;
    for (uint64_t round = 0; round < rounds; round++) {
        save(&saving);
        uint64_t began_ns = begin(&quiet);
        pause_for(workload->duration_ns);
        end(&quiet, began_ns);
        keys = count_keys(&counting);
    }
    if (delete_keys(&deleting) != keys)
        fail("the delete and the count disagree");
    probe_stop(&probe);
    baton_close(client);
    driver_print(json_pack("{sI so so so so}", "keys", (json_int_t)keys, "quiet",
                           chore_json(&quiet), "saving", chore_json(&saving), "counting",
                           chore_json(&counting), "deleting", chore_json(&deleting)));
    return 0;
}
