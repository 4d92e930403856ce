/* baton bench */
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "client/cli/arguments.h"
#include "client/cli/histogram.h"
#include "client/cli/output.h"
#include "common/clock.h"
#include "common/config.h"

#define MAX_SECONDS 86400

/*
 * Entries share clock readings, in groups of at most this many. A group's start is read before
 * its first submit and its end after its last receipt, so a latency can only be overstated.
 */
#define GROUP 32

struct bench {
    struct baton *client;
    uint64_t size;
    uint64_t depth;
    uint64_t duration_ns;
    uint64_t submitted;
    uint64_t acknowledged;
    uint64_t submitted_ns[BATON_MAX_IN_FLIGHT];
    struct histogram latencies;
    char payload[BATON_MAX_ENTRY_BYTES];
};

static bool read_settings(struct bench *bench, const struct invocation *invocation)
{
    struct error error;
    const char *size = flag_text(invocation, "--size");
    if (parse_size(size != NULL ? size : "64", &bench->size, &error) != 0) {
        complain("--size: %s", error.text);
        return false;
    }
    if (bench->size > BATON_MAX_ENTRY_BYTES) {
        complain("--size: an entry has at most %d bytes", BATON_MAX_ENTRY_BYTES);
        return false;
    }
    const char *text = flag_text(invocation, "--seconds");
    char *end;
    double seconds = strtod(text != NULL ? text : "3", &end);
    if (*end != '\0' || !(seconds > 0 && seconds <= MAX_SECONDS)) {
        complain("--seconds must be a number above 0 and at most %d", MAX_SECONDS);
        return false;
    }
    bench->duration_ns = max_u64((uint64_t)(seconds * SECOND), 1);
    bench->depth = 1;
    return flag_number(invocation, "--depth", 1, BATON_MAX_IN_FLIGHT, &bench->depth);
}

static uint64_t in_flight(const struct bench *bench)
{
    return bench->submitted - bench->acknowledged;
}

/* Gives BATON_OK if there may be room for another group, and BATON_AGAIN if there is not. */
static enum baton_code submit_group(struct bench *bench, uint64_t now_ns)
{
    static const struct baton_append_options batched = {.size = sizeof batched,
                                                        .flags = BATON_APPEND_MORE};
    enum baton_code code = BATON_OK;
    for (int i = 0; i < GROUP && code == BATON_OK && in_flight(bench) < bench->depth; i++) {
        code = baton_submit(bench->client, bench->payload, bench->size, &batched, NULL);
        if (code == BATON_OK)
            bench->submitted_ns[bench->submitted++ % BATON_MAX_IN_FLIGHT] = now_ns;
    }
    baton_flush(bench->client);
    return code == BATON_OK && in_flight(bench) == bench->depth ? BATON_AGAIN : code;
}

static enum baton_code collect_group(struct bench *bench, uint64_t wait_ns)
{
    uint64_t first = bench->acknowledged;
    enum baton_code code = BATON_OK;
    for (int i = 0; i < GROUP && code == BATON_OK && in_flight(bench) > 0; i++) {
        code = baton_collect(bench->client, i == 0 ? wait_ns : 0, NULL);
        bench->acknowledged += code == BATON_OK;
    }
    uint64_t now_ns = clock_now_ns();
    for (uint64_t entry = first; entry < bench->acknowledged; entry++)
        histogram_add(&bench->latencies, now_ns - bench->submitted_ns[entry % BATON_MAX_IN_FLIGHT]);
    return code == BATON_AGAIN ? BATON_OK : code;
}

static enum baton_code load(struct bench *bench, uint64_t *elapsed_ns)
{
    uint64_t start_ns = clock_now_ns();
    for (uint64_t now_ns = start_ns;; now_ns = clock_now_ns()) {
        *elapsed_ns = now_ns - start_ns;
        bool running = *elapsed_ns < bench->duration_ns;
        if (!running && in_flight(bench) == 0)
            return BATON_OK;
        enum baton_code code = running ? submit_group(bench, now_ns) : BATON_AGAIN;
        if (code == BATON_OK || code == BATON_AGAIN)
            code = collect_group(bench, code == BATON_AGAIN ? BATON_FOREVER : 0);
        if (code != BATON_OK)
            return code;
    }
}

static double quantile_us(const struct bench *bench, unsigned thousandths)
{
    return (double)histogram_quantile(&bench->latencies, thousandths) / MICROSECOND;
}

static void print_result(const struct bench *bench, uint64_t elapsed_ns, bool json)
{
    double seconds = (double)elapsed_ns / SECOND;
    double per_s = (double)bench->acknowledged / seconds;
    double p50 = quantile_us(bench, 500);
    double p99 = quantile_us(bench, 990);
    double p999 = quantile_us(bench, 999);
    double max = quantile_us(bench, 1000);
    if (json) {
        print_json(json_pack(
            "{sI sf sf sf sf sf sI sI sf}", "entries", (json_int_t)bench->acknowledged, "per_s",
            per_s, "p50_us", p50, "p99_us", p99, "p999_us", p999, "max_us", max, "size",
            (json_int_t)bench->size, "depth", (json_int_t)bench->depth, "seconds", seconds));
        return;
    }
    printf("%" PRIu64 " entries of %" PRIu64 " bytes in %.2f s at depth %" PRIu64
           ": %.0f a second\n",
           bench->acknowledged, bench->size, seconds, bench->depth, per_s);
    printf("submit to commit, in microseconds: p50 %.2f, p99 %.2f, p99.9 %.2f, max %.2f\n", p50,
           p99, p999, max);
}

static enum exit_status run_bench(const struct invocation *invocation)
{
    static struct bench bench;
    if (!read_settings(&bench, invocation))
        return EXIT_USAGE;
    enum exit_status status = open_client(invocation, &bench.client);
    if (status != EXIT_DONE)
        return status;
    memset(bench.payload, 'x', bench.size);

    /* The barrier waits for a leader, so that an election is not measured. */
    uint64_t elapsed_ns = 0;
    enum baton_code code = baton_barrier(bench.client, NULL);
    if (code == BATON_OK)
        code = load(&bench, &elapsed_ns);
    if (code == BATON_OK)
        print_result(&bench, elapsed_ns, invocation->json);
    else
        status = report_failure(code, baton_message(bench.client));
    baton_close(bench.client);
    return status;
}

const struct command bench_command = {
    .name = "bench",
    .operands = "",
    .summary = "measure append latency and rate",
    .details = "Appends to the running cluster, and times every entry from its submission to its\n"
               "acknowledged commit. The entries are real, and stay in the log.",
    .flags =
        (const struct flag[]){
            {"--size", "BYTES", "the size of each entry, such as 4KiB (default: 64)"},
            {"--depth", "K", "entries in flight at once, up to 4096 (default: 1)"},
            {"--seconds", "S", "how long to run (default: 3)"},
            {0},
        },
    .run = run_bench,
};
