#include "cli/bench/workload.h"

#include <errno.h>
#include <pthread.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <string.h>
#include <sys/prctl.h>
#include <unistd.h>

#include "common/base/clock.h"

/* A stamp holds the run, which is a process id, then the client, then the entry's number. */
#define NUMBER_BITS 36
#define CLIENT_BITS 6

/* A sleep may end about this late, and that would be blamed on the log. */
#define WAKE_NS (100 * MICROSECOND)

struct worker {
    const struct workload *workload;
    const struct workload_ops *ops;
    void *client;
    atomic_bool *failed;
    pthread_t thread;
    uint64_t index;
    uint64_t quota;
    uint64_t start_ns;
    uint64_t end_ns;
    uint64_t submitted;
    uint64_t acknowledged;
    uint64_t began_ns[WORKLOAD_MAX_DEPTH];
    struct histogram latencies;
    uint8_t entry[];
};

uint64_t workload_stamp(const struct workload *workload, uint64_t client, uint64_t number)
{
    return ((uint64_t)workload->run << CLIENT_BITS | client) << NUMBER_BITS |
           number % (1ULL << NUMBER_BITS);
}

static void put_stamp(uint8_t *entry, size_t size, uint64_t stamp)
{
    memcpy(entry, &stamp, sizeof stamp);
    if (size >= 2 * sizeof stamp)
        memcpy(entry + size - sizeof stamp, &stamp, sizeof stamp);
}

/* At a fixed rate the clients take turns. */
static uint64_t due_ns(const struct worker *worker)
{
    uint64_t rate = worker->workload->rate;
    uint64_t turn = worker->submitted * worker->workload->clients + worker->index;
    return worker->start_ns + turn / rate * SECOND + turn % rate * SECOND / rate;
}

/*
 * Submits one batch, and says how long to wait for commits before the next. At a fixed rate an
 * entry's time counts from when it was due, so a stall is charged to every entry that it delays.
 */
static bool submit_batch(struct worker *worker, uint64_t now_ns, uint64_t *wait_ns)
{
    const struct workload *workload = worker->workload;
    uint64_t first = worker->submitted;
    uint64_t limit = min_u64(worker->acknowledged + workload->depth, worker->quota);
    *wait_ns = 0;
    while (worker->submitted < min_u64(limit, first + workload->batch)) {
        uint64_t began_ns = workload->rate != 0 ? due_ns(worker) : now_ns;
        if (began_ns > now_ns) {
            *wait_ns = began_ns - now_ns;
            break;
        }
        if (workload->stamped)
            put_stamp(worker->entry, workload->size,
                      workload_stamp(workload, worker->index, worker->submitted));
        enum workload_answer answer =
            worker->ops->submit(worker->client, worker->entry, workload->size);
        if (answer == WORKLOAD_FAILED)
            return false;
        if (answer == WORKLOAD_FULL)
            limit = worker->submitted;
        else
            worker->began_ns[worker->submitted++ % WORKLOAD_MAX_DEPTH] = began_ns;
    }
    if (worker->submitted > first)
        worker->ops->flush(worker->client);
    if (worker->submitted == limit)
        *wait_ns = WORKLOAD_FOREVER;
    return true;
}

static bool collect_batch(struct worker *worker, uint64_t wait_ns)
{
    if (worker->acknowledged == worker->submitted) {
        if (wait_ns > WAKE_NS && wait_ns != WORKLOAD_FOREVER) {
            struct timespec pause = clock_timespec(wait_ns - WAKE_NS);
            nanosleep(&pause, NULL);
        }
        return true;
    }
    int count = worker->ops->collect(worker->client, worker->workload->spins ? 0 : wait_ns,
                                     worker->submitted - worker->acknowledged);
    uint64_t now_ns = count > 0 ? clock_now_ns() : 0;
    for (int i = 0; i < count; i++)
        histogram_add(&worker->latencies,
                      now_ns - worker->began_ns[worker->acknowledged++ % WORKLOAD_MAX_DEPTH]);
    return count >= 0;
}

static void *work(void *argument)
{
    struct worker *worker = argument;
    const struct workload *workload = worker->workload;
    /* A log that is behind the rate gets as long again, and a second more, to catch up. */
    uint64_t stop_ns = worker->start_ns + workload->duration_ns +
                       (workload->rate != 0 ? workload->duration_ns + SECOND : 0);
    for (;;) {
        worker->end_ns = clock_now_ns();
        bool submits = (worker->end_ns < stop_ns || worker->submitted == 0) &&
                       worker->submitted < worker->quota &&
                       !atomic_load_explicit(worker->failed, memory_order_relaxed);
        if (!submits && worker->acknowledged == worker->submitted)
            return NULL;
        uint64_t wait_ns = WORKLOAD_FOREVER;
        if ((submits && !submit_batch(worker, worker->end_ns, &wait_ns)) ||
            !collect_batch(worker, wait_ns)) {
            atomic_store(worker->failed, true);
            return NULL;
        }
    }
}

static uint64_t quota_of(const struct workload *workload, uint64_t client)
{
    uint64_t total = workload->most_entries != 0 ? workload->most_entries : UINT64_MAX;
    if (workload->rate != 0) {
        double due = (double)workload->rate * (double)workload->duration_ns / SECOND;
        total = min_u64(total, max_u64((uint64_t)due, 1));
    }
    return total / workload->clients + (client < total % workload->clients);
}

/* Stamped entries are noise between their stamps, so that a shifted or stale part shows. */
static bool make_pattern(struct workload *workload)
{
    workload->run = (uint32_t)getpid();
    workload->pattern = malloc(workload->size + 1);
    uint64_t noise = workload->run;
    for (size_t i = 0; workload->pattern != NULL && i < workload->size; i++) {
        noise = noise * 6364136223846793005U + 1;
        workload->pattern[i] = workload->stamped ? (uint8_t)(noise >> 56) : 'x';
    }
    return workload->pattern != NULL;
}

static void add_results(struct workload *workload, const struct worker *worker)
{
    workload->elapsed_ns = max_u64(workload->elapsed_ns, worker->end_ns - worker->start_ns);
    workload->acknowledged[worker->index] = worker->acknowledged;
    if (workload->rate != 0)
        workload->unsent += worker->quota - worker->submitted;
    histogram_merge(&workload->latencies, &worker->latencies);
}

/* The first client runs on this thread. Gives 0, or why another's thread did not start. */
static int run_workers(struct workload *workload, struct worker *const *workers)
{
    (void)prctl(PR_SET_TIMERSLACK, 1);
    uint64_t start_ns = clock_now_ns();
    for (size_t i = 0; i < workload->clients; i++)
        workers[i]->start_ns = start_ns;
    size_t started = 1;
    int cause = 0;
    while (started < workload->clients &&
           (cause = pthread_create(&workers[started]->thread, NULL, work, workers[started])) == 0)
        started++;
    if (cause != 0)
        atomic_store(workers[0]->failed, true);
    work(workers[0]);
    for (size_t i = 0; i < started; i++) {
        if (i > 0)
            pthread_join(workers[i]->thread, NULL);
        add_results(workload, workers[i]);
    }
    return cause;
}

bool workload_run(struct workload *workload, const struct workload_ops *ops, void *const *clients)
{
    struct worker *workers[WORKLOAD_MAX_CLIENTS];
    atomic_bool failed = false;
    size_t made = 0;
    for (bool ready = make_pattern(workload); ready && made < workload->clients; made++) {
        struct worker *worker = workers[made] = calloc(1, sizeof *worker + workload->size);
        if (worker == NULL)
            break;
        worker->workload = workload;
        worker->ops = ops;
        worker->client = clients[made];
        worker->failed = &failed;
        worker->index = made;
        worker->quota = quota_of(workload, made);
        memcpy(worker->entry, workload->pattern, workload->size);
    }
    int cause = made > 0 && made == workload->clients ? run_workers(workload, workers) : ENOMEM;
    while (made > 0)
        free(workers[--made]);
    errno = cause;
    return cause == 0 && !failed;
}

bool workload_check(struct workload *workload, const void *entry, size_t size)
{
    uint64_t stamp;
    if (size < sizeof stamp)
        return true;
    memcpy(&stamp, entry, sizeof stamp);
    if (stamp >> (NUMBER_BITS + CLIENT_BITS) != workload->run)
        return true;
    uint64_t client = (stamp >> NUMBER_BITS) % WORKLOAD_MAX_CLIENTS;
    uint64_t number = workload->checked[client];
    put_stamp(workload->pattern, workload->size, workload_stamp(workload, client, number));
    if (number >= workload->acknowledged[client] || size != workload->size ||
        memcmp(entry, workload->pattern, size) != 0)
        return false;
    workload->checked[client]++;
    return true;
}

uint64_t workload_checked(const struct workload *workload)
{
    uint64_t count = 0;
    for (size_t i = 0; i < workload->clients; i++)
        count += workload->checked[i];
    return count;
}

double workload_quantile_us(const struct workload *workload, unsigned thousandths)
{
    return (double)histogram_quantile(&workload->latencies, thousandths) / MICROSECOND;
}

json_t *workload_json(const struct workload *workload)
{
    double seconds = (double)workload->elapsed_ns / SECOND;
    uint64_t entries = workload->latencies.count;
    return json_pack(
        "{sI sf sf sf sf sf sI sI sf sI sI sI sI}", "entries", (json_int_t)entries, "per_s",
        (double)entries / seconds, "p50_us", workload_quantile_us(workload, 500), "p99_us",
        workload_quantile_us(workload, 990), "p999_us", workload_quantile_us(workload, 999),
        "max_us", workload_quantile_us(workload, 1000), "size", (json_int_t)workload->size, "depth",
        (json_int_t)workload->depth, "seconds", seconds, "clients", (json_int_t)workload->clients,
        "rate", (json_int_t)workload->rate, "unsent", (json_int_t)workload->unsent, "checked",
        (json_int_t)workload_checked(workload));
}

void workload_free(struct workload *workload)
{
    free(workload->pattern);
    workload->pattern = NULL;
}
