/*
 * Appends at a steady rate through libbaton, and records what became of each entry.
 *
 * Usage: load HOSTS_FILE NAME NODE PER_SECOND MOST_ENTRIES MOST_PADDING TIMEOUT_MS
 *
 * NODE is a member's index, -1 for any, or -2 for any over the network.
 *
 * Entry N is "NAME-N-" and then some dots. It ends at
 * SIGTERM, after MOST_ENTRIES or after 500 seconds, once every outcome is in. Each outcome is a
 * line on standard output: N, then "acknowledged", "refused" or "unknown", the index, the epoch
 * and the entry's length.
 */
#include <baton.h>
#include <inttypes.h>
#include <signal.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/prctl.h>

#include "common/base/clock.h"

#define LONGEST_RUN_NS (500 * SECOND)
#define MOST_IN_FLIGHT 256
#define OPEN_TRIES 100
#define OVER_THE_NETWORK (-2)

struct load {
    struct baton *client;
    const char *name;
    uint64_t per_second;
    uint64_t most_entries;
    uint64_t most_padding;
    uint64_t submitted;
    uint64_t collected;
    size_t lengths[MOST_IN_FLIGHT];
};

static volatile sig_atomic_t stop_wanted;

static void on_signal(int number)
{
    (void)number;
    stop_wanted = 1;
}

static _Noreturn void fail(const struct load *load)
{
    fprintf(stderr, "load: %s\n", baton_message(load->client));
    exit(EXIT_FAILURE);
}

static bool submit(struct load *load)
{
    static char entry[BATON_MAX_ENTRY_BYTES];
    uint64_t number = load->submitted;
    if (number - load->collected == MOST_IN_FLIGHT)
        return false;
    size_t head = (size_t)snprintf(entry, sizeof entry, "%s-%" PRIu64 "-", load->name, number);
    size_t length = min_u64(head + number * 7919 % (load->most_padding + 1), sizeof entry);
    memset(entry + head, '.', length - head);
    enum baton_code code = baton_submit(load->client, entry, length, NULL, NULL);
    if (code == BATON_AGAIN)
        return false;
    if (code != BATON_OK)
        fail(load);
    load->lengths[load->submitted++ % MOST_IN_FLIGHT] = length;
    return true;
}

static const char *outcome_of(enum baton_code code)
{
    if (code == BATON_OK)
        return "acknowledged";
    return code == BATON_OUTCOME_UNKNOWN ? "unknown" : "refused";
}

static void collect(struct load *load, uint64_t wait_ns)
{
    const struct baton_receipt *receipt;
    enum baton_code code = baton_collect(load->client, wait_ns, &receipt);
    while (code != BATON_AGAIN && code != BATON_END) {
        printf("%" PRIu64 " %s %" PRIu64 " %" PRIu64 " %zu\n", load->collected, outcome_of(code),
               receipt->index, receipt->epoch, load->lengths[load->collected % MOST_IN_FLIGHT]);
        load->collected++;
        code = baton_collect(load->client, 0, &receipt);
    }
    fflush(stdout);
}

static void run(struct load *load)
{
    uint64_t start_ns = clock_now_ns();
    uint64_t elapsed_ns = 0;
    uint64_t gap_ns = SECOND / max_u64(load->per_second, 1);
    uint64_t pause_ns = min_u64(max_u64(gap_ns, 500 * MICROSECOND), 50 * MILLISECOND);
    while (!stop_wanted && load->submitted < load->most_entries && elapsed_ns < LONGEST_RUN_NS) {
        uint64_t due = min_u64(load->most_entries, elapsed_ns * load->per_second / SECOND);
        while (load->submitted < due && submit(load))
            continue;
        if (load->submitted == load->collected) {
            struct timespec pause = clock_timespec(pause_ns);
            nanosleep(&pause, NULL);
        }
        collect(load, 2 * pause_ns);
        elapsed_ns = clock_now_ns() - start_ns;
    }
    while (load->collected < load->submitted)
        collect(load, BATON_FOREVER);
}

int main(int argc, char **argv)
{
    if (argc != 8) {
        fputs("usage: load HOSTS_FILE NAME NODE PER_SECOND MOST_ENTRIES MOST_PADDING TIMEOUT_MS\n",
              stderr);
        return 2;
    }
    signal(SIGTERM, on_signal);
    prctl(PR_SET_PDEATHSIG, SIGKILL);
    struct load load = {
        .name = argv[2],
        .per_second = strtoull(argv[4], NULL, 10),
        .most_entries = strtoull(argv[5], NULL, 10),
        .most_padding = strtoull(argv[6], NULL, 10),
    };
    struct baton_options options = BATON_OPTIONS_INIT;
    options.hosts_file = argv[1];
    options.timeout_ns = strtoull(argv[7], NULL, 10) * MILLISECOND;
    options.node = (int32_t)strtol(argv[3], NULL, 10);
    options.flags = options.node < 0 ? 0 : BATON_OPEN_PINNED;
    if (options.node == OVER_THE_NETWORK)
        options.flags = BATON_OPEN_NETWORK;
    /* A short timeout is meant for the appends, but also limits the wait for a first answer. */
    for (int tries = 1; baton_open(&options, &load.client) != BATON_OK; tries++) {
        if (tries == OPEN_TRIES)
            fail(&load);
        baton_close(load.client);
    }
    run(&load);
    baton_close(load.client);
    return EXIT_SUCCESS;
}
