/* baton bench */
#include <errno.h>
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "cli/bench/sender.h"
#include "cli/output.h"
#include "common/config/config.h"

#define MAX_SECONDS 86400
#define MAX_RATE 1000000000

static void read_size(struct workload *workload, const struct invocation *invocation)
{
    struct error error;
    const char *size = flag_text(invocation, "--size");
    if (parse_size(size != NULL ? size : "64", &workload->size, &error) != 0)
        exit_usage("--size: %s", error.text);
    if (workload->size > BATON_MAX_ENTRY_BYTES)
        exit_usage("--size: an entry has at most %d bytes", BATON_MAX_ENTRY_BYTES);
    if (workload->stamped && workload->size < WORKLOAD_STAMP_BYTES)
        exit_usage("--check needs a --size of at least %d, to number the entries",
                   WORKLOAD_STAMP_BYTES);
}

static void read_settings(struct workload *workload, const struct invocation *invocation)
{
    const char *text = flag_text(invocation, "--seconds");
    char *end;
    double seconds = strtod(text != NULL ? text : "3", &end);
    if (*end != '\0' || !(seconds > 0 && seconds <= MAX_SECONDS))
        exit_usage("--seconds must be a number above 0 and at most %d", MAX_SECONDS);
    workload->duration_ns = max_u64((uint64_t)(seconds * SECOND), 1);
    workload->stamped = flag_given(invocation, "--check");
    workload->batch = SENDER_GROUP;
    read_size(workload, invocation);
    workload->depth = flag_number(invocation, "--depth", 1, WORKLOAD_MAX_DEPTH,
                                  flag_given(invocation, "--rate") ? WORKLOAD_MAX_DEPTH : 1);
    workload->clients = flag_number(invocation, "--clients", 1, WORKLOAD_MAX_CLIENTS, 1);
    workload->rate = flag_number(invocation, "--rate", 1, MAX_RATE, 0);
    workload->most_entries = flag_number(invocation, "--entries", 1, INT64_MAX, 0);
}

/* Gives in `before` an index below those of all its entries. */
static enum exit_status load(struct workload *workload, const struct invocation *invocation,
                             struct sender *senders, uint64_t *before)
{
    void *clients[WORKLOAD_MAX_CLIENTS];
    for (size_t i = 0; i < workload->clients; i++) {
        clients[i] = &senders[i];
        senders[i].client = open_client(invocation);
        /* The barrier waits for a leader, so that an election is not measured. */
        exit_on_failure(senders[i].client, baton_barrier(senders[i].client, before));
    }
    if (workload_run(workload, &sender_ops, clients))
        return EXIT_DONE;
    for (size_t i = 0; i < workload->clients; i++) {
        if (senders[i].failure != BATON_OK)
            return report_failure(senders[i].failure, baton_message(senders[i].client));
    }
    return fail_with(EXIT_FAILED, "cannot start %" PRIu64 " clients: %s", workload->clients,
                     strerror(errno));
}

static enum exit_status read_back(struct workload *workload, const struct invocation *invocation,
                                  uint64_t before)
{
    struct baton_read_options options = {.size = sizeof options, .from = before + 1};
    struct baton_reader *reader;
    const struct baton_entry *entry = NULL;
    enum baton_code code = baton_reader_open(&invocation->options, &options, &reader);
    while (code == BATON_OK) {
        code = baton_reader_next(reader, BATON_FOREVER, &entry);
        if (code == BATON_OK && !workload_check(workload, entry->data, entry->length))
            break;
    }
    enum exit_status status = EXIT_FAILED;
    if (code == BATON_OK)
        complain("entry %" PRIu64 " is not the one that was appended next", entry->index);
    else if (code != BATON_END)
        status = report_failure(code, baton_reader_message(reader));
    else if (workload_checked(workload) != workload->latencies.count)
        complain("the log has only %" PRIu64 " of the %" PRIu64 " acknowledged entries",
                 workload_checked(workload), workload->latencies.count);
    else
        status = EXIT_DONE;
    baton_reader_close(reader);
    return status;
}

static void print_result(const struct workload *workload)
{
    double seconds = (double)workload->elapsed_ns / SECOND;
    uint64_t entries = workload->latencies.count;
    printf("%" PRIu64 " entries of %" PRIu64 " bytes in %.2f s at depth %" PRIu64, entries,
           workload->size, seconds, workload->depth);
    if (workload->clients > 1)
        printf(" from each of %" PRIu64 " clients", workload->clients);
    printf(": %.0f a second\n", (double)entries / seconds);
    printf("%s to commit, in microseconds: p50 %.2f, p99 %.2f, p99.9 %.2f, max %.2f\n",
           workload->rate != 0 ? "due time" : "submit", workload_quantile_us(workload, 500),
           workload_quantile_us(workload, 990), workload_quantile_us(workload, 999),
           workload_quantile_us(workload, 1000));
    if (workload->unsent > 0)
        printf("the cluster cannot take this rate: %" PRIu64 " entries were never sent\n",
               workload->unsent);
    if (workload->stamped)
        puts("every entry was read back, whole and in order");
}

static enum exit_status run_bench(const struct invocation *invocation)
{
    static struct workload workload;
    read_settings(&workload, invocation);
    struct sender senders[WORKLOAD_MAX_CLIENTS] = {0};
    uint64_t before = 0;
    enum exit_status status = load(&workload, invocation, senders, &before);
    for (size_t i = 0; i < workload.clients; i++)
        baton_close(senders[i].client);
    if (status == EXIT_DONE && workload.stamped)
        status = read_back(&workload, invocation, before);
    if (status == EXIT_DONE && invocation->json)
        print_json(workload_json(&workload));
    else if (status == EXIT_DONE)
        print_result(&workload);
    workload_free(&workload);
    return status;
}

const struct command bench_command = {
    .name = "bench",
    .summary = "measure append latency and rate",
    .details = "Appends to the running cluster, and times every entry from its submission to its\n"
               "acknowledged commit. With --rate the time starts when the entry is due, so it\n"
               "includes any wait to be sent. The entries are real, and stay in the log.",
    .flags =
        (const struct flag[]){
            {"--size", "BYTES", "the size of each entry, such as 4KiB (default: 64)"},
            {"--depth", "K", "entries in flight per client (default: 1; with --rate: 4096)"},
            {"--clients", "N", "threads, each with its own handle, up to 64 (default: 1)"},
            {"--rate", "R", "entries a second in all (default: as many as it takes)"},
            {"--seconds", "S", "how long to run (default: 3)"},
            {"--entries", "N", "stop sooner, after this many"},
            {"--check", NULL, "afterwards read every entry back, and compare it"},
            {0},
        },
    .run = run_bench,
};
