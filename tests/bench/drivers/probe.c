#include "tests/bench/drivers/probe.h"

#define DEFAULT_RATE 10000

void pause_for(uint64_t ns)
{
    struct timespec pause = clock_timespec(ns);
    nanosleep(&pause, NULL);
}

static void *write_steadily(void *argument)
{
    static const uint8_t entry[64];
    struct probe *probe = argument;
    for (; !atomic_load(&probe->is_over); pause_for(probe->gap_ns)) {
        struct histogram *latencies = atomic_load(&probe->latencies);
        if (latencies == NULL)
            continue;
        uint64_t began_ns = clock_now_ns();
        if (baton_append(probe->client, entry, sizeof entry, NULL, NULL) != BATON_OK)
            fail("%s", baton_message(probe->client));
        histogram_add(latencies, clock_now_ns() - began_ns);
    }
    return NULL;
}

void probe_start(struct probe *probe, const struct baton_options *options, uint64_t rate)
{
    if (baton_open(options, &probe->client) != BATON_OK)
        fail("%s", baton_message(probe->client));
    probe->gap_ns = SECOND / (rate != 0 ? rate : DEFAULT_RATE);
    atomic_init(&probe->latencies, NULL);
    atomic_init(&probe->is_over, false);
    need(pthread_create(&probe->thread, NULL, write_steadily, probe) == 0, "start the writer");
}

void probe_into(struct probe *probe, struct histogram *latencies)
{
    atomic_store(&probe->latencies, latencies);
}

void probe_stop(struct probe *probe)
{
    atomic_store(&probe->is_over, true);
    pthread_join(probe->thread, NULL);
    baton_close(probe->client);
}

static double quantile_us(const struct histogram *latencies, unsigned thousandths)
{
    return (double)histogram_quantile(latencies, thousandths) / MICROSECOND;
}

json_t *latencies_json(const struct histogram *latencies)
{
    return json_pack("{sI sf sf sf sf}", "entries", (json_int_t)latencies->count, "p50_us",
                     quantile_us(latencies, 500), "p99_us", quantile_us(latencies, 990), "p999_us",
                     quantile_us(latencies, 999), "max_us", quantile_us(latencies, 1000));
}
