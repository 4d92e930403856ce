/* Runs the simulator over a range of seeds, and stops at the first violation. */
#include <inttypes.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

#include "tests/sim/script.h"

#define DEFAULT_SEEDS 200

/* Some seeds are run twice, to show that a seed replays exactly. Odd, to reach every kind. */
#define REPLAY_EVERY 101

/* And some also run the scripted scenarios. */
#define SCENARIOS_EVERY 200

static char abort_notice[64];

static void on_abort(int signal_number)
{
    (void)signal_number;
    _exit(write(STDOUT_FILENO, abort_notice, strlen(abort_notice)) < 0 ? 2 : EXIT_FAILURE);
}

static bool parse_number(const char *text, uint64_t *number)
{
    char *end = NULL;
    *number = strtoull(text, &end, 10);
    return end != text && *end == '\0' && text[0] != '-';
}

/* A tally is nothing but counters. */
static void add_tally(struct tally *total, const struct tally *tally)
{
    uint64_t sums[sizeof *total / sizeof(uint64_t)];
    uint64_t parts[sizeof *total / sizeof(uint64_t)];
    memcpy(sums, total, sizeof sums);
    memcpy(parts, tally, sizeof parts);
    for (size_t i = 0; i < sizeof sums / sizeof *sums; i++)
        sums[i] += parts[i];
    memcpy(total, sums, sizeof sums);
}

static void print_tally(const struct tally *total)
{
    static const char *const names[FAULTS] = {
        "kills",
        "clean stops",
        "power losses",
        "blackouts",
        "wipes",
        "pauses",
        "cut links",
        "isolations",
        "splits",
        "broken links",
        "bit flips",
        "full disks",
        "slow disks",
        "disk errors",
        "hasty recoveries",
        "folders copied or put back",
        "foreign folders",
        "changes of release",
    };
    printf("%" PRIu64 " steps, %" PRIu64 " epochs, %" PRIu64 " entries acknowledged, %" PRIu64
           " outcomes unknown, %" PRIu64 " linearizable reads, %" PRIu64 " entries read\n",
           total->steps, total->epochs, total->acknowledged, total->unknown, total->barriers,
           total->entries_read);
    printf("%" PRIu64 " acknowledged on a retry after an unknown outcome, %" PRIu64 " forgotten\n",
           total->retried, total->forgotten);
    printf("%" PRIu64 " answers and %" PRIu64 " reads on detours\n", total->detour_answers,
           total->detour_reads);
    printf("%" PRIu64 " logs cut, %" PRIu64 " checkpoints installed, %" PRIu64
           " places mended, %" PRIu64 " feature levels raised\n",
           total->cuts, total->rebases, total->repairs, total->levels_raised);
    printf("%" PRIu64 " recoveries begun, %" PRIu64 " committed, %" PRIu64
           " committed ends set aside, %" PRIu64 " folders put back, %" PRIu64
           " members forked, %" PRIu64 " runs split for good\n",
           total->recoveries_begun, total->recoveries, total->set_aside, total->rollbacks,
           total->forks, total->split_runs);
    printf("%" PRIu64 " members added, %" PRIu64 " promoted, %" PRIu64 " removed, %" PRIu64
           " changes dropped\n",
           total->additions, total->promotions, total->removals, total->changes_dropped);
    printf("%" PRIu64 " runs with machines: %" PRIu64 " commands acknowledged, %" PRIu64
           " repeated, %" PRIu64 " lookups, %" PRIu64 " events watched, %" PRIu64
           " renewals, %" PRIu64 " leases expired\n",
           total->machine_runs, total->commands, total->repeated_commands, total->lookups,
           total->events_watched, total->renewals, total->leases_expired);
    printf("%" PRIu64 " fenced entries, %" PRIu64 " snapshots, %" PRIu64 " restored, %" PRIu64
           " carries, %" PRIu64 " carried entries read, %" PRIu64 " runs stranded by a recovery\n",
           total->fenced_entries, total->snapshots, total->restores, total->carries,
           total->carried_reads, total->stranded_runs);
    printf("%" PRIu64 " changes of users\n", total->user_changes);
    printf("faults: %" PRIu64 " pauses and %" PRIu64 " crashes in mid-step", total->inner_pauses,
           total->inner_crashes);
    for (enum fault fault = 0; fault < FAULTS; fault++)
        printf(", %" PRIu64 " %s", total->faults[fault], names[fault]);
    putchar('\n');
}

static bool replays(uint64_t seed, uint64_t digest)
{
    struct tally tally;
    uint64_t again = 0;
    world_run(seed, false, &tally, &again);
    if (again != digest)
        printf("VIOLATION in seed %" PRIu64 ": it does not replay\n", seed);
    return again == digest;
}

struct options {
    bool verbose;
    bool only_machines;
    const char *scenario; /* to run instead of the random faults */
    uint64_t first;
    uint64_t count;
};

static bool parse_options(int argc, char **argv, struct options *options)
{
    *options = (struct options){.first = 1};
    int at = 1;
    options->verbose = at < argc && strcmp(argv[at], "-v") == 0;
    at += options->verbose;
    options->only_machines = at < argc && strcmp(argv[at], "-m") == 0;
    at += options->only_machines;
    if (at + 1 < argc && strcmp(argv[at], "-s") == 0) {
        options->scenario = argv[at + 1];
        at += 2;
    }
    options->count = at == argc ? DEFAULT_SEEDS : 1;
    return argc - at <= 2 && (at == argc || parse_number(argv[at], &options->first)) &&
           (at + 1 >= argc || parse_number(argv[at + 1], &options->count));
}

int main(int argc, char **argv)
{
    struct options options;
    if (!parse_options(argc, argv, &options)) {
        (void)fputs("usage: sim_test [-v] [-m] [-s SCENARIO] [FIRST_SEED [COUNT]]\n", stderr);
        return 2;
    }
    (void)setvbuf(stdout, NULL, _IOLBF, 0);
    (void)signal(SIGABRT, on_abort);

    struct tally total = {0};
    size_t scenarios = 0;
    uint64_t passed = 0;
    for (uint64_t seed = options.first; seed - options.first < options.count; seed++) {
        if (options.only_machines && !world_has_machines(seed))
            continue;
        passed++;
        (void)snprintf(abort_notice, sizeof abort_notice,
                       "VIOLATION in seed %" PRIu64 ": an invariant failed\n", seed);
        if (options.scenario != NULL) {
            scenarios += scenarios_run(options.scenario, seed, options.verbose);
            continue;
        }
        struct tally tally;
        uint64_t digest = 0;
        world_run(seed, options.verbose, &tally, &digest);
        if (seed % REPLAY_EVERY == 0 && !replays(seed, digest))
            return EXIT_FAILURE;
        if (seed % SCENARIOS_EVERY == 0)
            scenarios += scenarios_run(NULL, seed, options.verbose);
        add_tally(&total, &tally);
    }
    if (options.scenario == NULL) {
        print_tally(&total);
    } else if (scenarios < passed) {
        (void)fprintf(stderr, "no scenario is called %s\n", options.scenario);
        return 2;
    }
    printf("%zu scripted scenarios\n", scenarios);
    printf("seeds: %" PRIu64 " passed, 0 failed\n", passed);
    return EXIT_SUCCESS;
}
