/*
 * One writer on the cluster of hosts=FILE, with company:
 *
 *   handles=N   that are open, and do nothing
 *   readers=N   threads that follow the log, each with a handle, on member node=K if that is given.
 *               They begin at its end, or with from=1 at its start
 *
 * Each reader checks that it gets the writer's entries once and in order.
 */
#include <pthread.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <sys/resource.h>
#include <unistd.h>

#include "cli/bench/sender.h"
#include "tests/bench/drivers/driver.h"

/* Longer than the default timeout, after which a member takes a handle for idle. */
#define SETTLE_US 200000
#define LOOK_NS (100 * MILLISECOND)

/* At a fixed rate, the first so many entries are timed from their acknowledgement to a reader. */
#define TIMED_ENTRIES 100000

struct follower {
    _Alignas(128) struct baton_reader *reader;
    pthread_t thread;
    _Atomic uint64_t index;
    uint64_t *seen_ns;

    /* When it had read the log as that was at the start, and how much had been added by then. */
    uint64_t through_ns;
    uint64_t added;
};

static struct workload *workload;
static uint64_t before; /* the log's last index */
static pthread_barrier_t start;
static _Alignas(128) _Atomic uint64_t acknowledged;
static _Alignas(128) _Atomic uint64_t final = UINT64_MAX; /* the writer's last index */
static uint64_t acknowledged_ns[TIMED_ENTRIES];

static int collect(void *sender, uint64_t wait_ns, uint64_t in_flight)
{
    int count = sender_ops.collect(sender, wait_ns, in_flight);
    if (count < 0)
        fail("%s", baton_message(((struct sender *)sender)->client));
    uint64_t first = atomic_load_explicit(&acknowledged, memory_order_relaxed);
    uint64_t end = first + (uint64_t)count;
    for (uint64_t i = first; workload->rate != 0 && i < min_u64(end, TIMED_ENTRIES); i++)
        acknowledged_ns[i] = clock_now_ns();
    atomic_store_explicit(&acknowledged, end, memory_order_relaxed);
    return count;
}

static void take(struct follower *follower, const struct baton_entry *entry)
{
    atomic_store_explicit(&follower->index, entry->index, memory_order_relaxed);
    if (entry->index == before) {
        follower->through_ns = clock_now_ns();
        follower->added = atomic_load(&acknowledged);
    }
    if (entry->index <= before)
        return;
    uint64_t number = entry->index - before - 1;
    uint64_t stamp = workload_stamp(workload, 0, number);
    if (entry->length != workload->size || memcmp(entry->data, &stamp, sizeof stamp) != 0)
        fail("a reader got another entry than the one that was appended next");
    if (workload->rate != 0 && number < TIMED_ENTRIES)
        follower->seen_ns[number] = clock_now_ns();
}

static void *follow(void *argument)
{
    struct follower *follower = argument;
    pthread_barrier_wait(&start);
    while (atomic_load_explicit(&follower->index, memory_order_relaxed) < atomic_load(&final)) {
        const struct baton_entry *entry;
        enum baton_code code = baton_reader_next(follower->reader, LOOK_NS, &entry);
        if (code == BATON_OK)
            take(follower, entry);
        else if (code != BATON_AGAIN)
            fail("%s", baton_reader_message(follower->reader));
    }
    return NULL;
}

static struct baton_options options_for(const char *node)
{
    return (struct baton_options){.size = sizeof(struct baton_options),
                                  .hosts_file = driver_text("hosts", NULL),
                                  .timeout_ns = PATIENCE_NS,
                                  .flags = node[0] != '\0' ? BATON_OPEN_PINNED : 0,
                                  .node = (int32_t)strtol(node, NULL, 10)};
}

static struct baton *open_handle(void)
{
    struct baton_options options = options_for("");
    struct baton *handle;
    if (baton_open(&options, &handle) != BATON_OK || baton_barrier(handle, &before) != BATON_OK)
        fail("%s", baton_message(handle));
    return handle;
}

static void start_follower(struct follower *follower)
{
    struct baton_options options = options_for(driver_text("node", ""));
    uint64_t from = driver_number("from", "0");
    struct baton_read_options wanted = {sizeof wanted, from != 0 ? from : before + 1,
                                        BATON_READ_FOLLOW};
    const struct baton_entry *entry;
    if (baton_reader_open(&options, &wanted, &follower->reader) != BATON_OK ||
        (from == 0 && baton_reader_next(follower->reader, MILLISECOND, &entry) != BATON_AGAIN))
        fail("%s", baton_reader_message(follower->reader));
    follower->index = wanted.from - 1;
    follower->seen_ns = allocate(TIMED_ENTRIES * sizeof *follower->seen_ns);
    need(pthread_create(&follower->thread, NULL, follow, follower) == 0, "start a reader");
}

static void set(json_t *result, const char *key, double value)
{
    json_object_set_new(result, key, json_real(value));
}

/* A reader that has an entry before its writer hears of that counts as on time. */
static double delay_p50_us(const struct follower *followers, uint64_t count)
{
    static struct histogram delays;
    for (const struct follower *follower = followers; follower < followers + count; follower++) {
        for (uint64_t i = 0; i < min_u64(acknowledged, TIMED_ENTRIES); i++)
            histogram_add(&delays,
                          follower->seen_ns[i] - min_u64(follower->seen_ns[i], acknowledged_ns[i]));
    }
    return (double)histogram_quantile(&delays, 500) / MICROSECOND;
}

/* Waits for the readers to reach the end, and says how they fared. */
static void finish_followers(json_t *result, struct follower *followers, uint64_t count,
                             uint64_t began_ns)
{
    uint64_t slowest = before + acknowledged;
    for (uint64_t i = 0; i < count; i++)
        slowest = min_u64(slowest, followers[i].index);
    atomic_store(&final, before + acknowledged);
    for (uint64_t i = 0; i < count; i++)
        pthread_join(followers[i].thread, NULL);
    set(result, "slowest_reader_lag", (double)(final - slowest));
    if (workload->rate != 0)
        set(result, "delay_p50_us", delay_p50_us(followers, count));
    if (followers->through_ns == 0)
        return;
    /* Only the time counts in which the writer ran. */
    bool in_time = slowest >= before;
    double seconds =
        (double)(in_time ? followers->through_ns - began_ns : workload->elapsed_ns) / SECOND;
    set(result, "read_per_s", (double)min_u64(slowest, before) / seconds);
    set(result, "read_over_written",
        (double)min_u64(slowest, before) / (double)max_u64(followers->added, 1));
}

static void allow_many_descriptors(void)
{
    struct rlimit limit;
    need(getrlimit(RLIMIT_NOFILE, &limit) == 0, "learn the limit on descriptors");
    limit.rlim_cur = limit.rlim_max;
    need(setrlimit(RLIMIT_NOFILE, &limit) == 0, "raise the limit on descriptors");
}

int main(int count, char **arguments)
{
    (void)count;
    workload = driver_start(arguments);
    workload->batch = SENDER_GROUP;
    allow_many_descriptors();
    struct sender writer = {.client = open_handle()};
    for (uint64_t i = driver_number("handles", "0"); i > 0; i--)
        open_handle();
    uint64_t readers = driver_number("readers", "0");
    static struct follower followers[1024];
    if (readers > sizeof followers / sizeof *followers || workload->clients != 1)
        fail("readers or clients is out of range");
    pthread_barrier_init(&start, NULL, (unsigned)readers + 1);
    for (uint64_t i = 0; i < readers; i++)
        start_follower(&followers[i]);
    usleep(SETTLE_US);

    workload->run = (uint32_t)getpid();
    pthread_barrier_wait(&start);
    uint64_t began_ns = clock_now_ns();
    driver_run(workload, &(struct workload_ops){sender_ops.submit, sender_ops.flush, collect},
               (void *[]){&writer});
    json_t *result = workload_json(workload);
    if (readers > 0)
        finish_followers(result, followers, readers, began_ns);
    driver_print(result);
    return 0;
}
