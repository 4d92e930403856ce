/* baton failover-test */
#include <inttypes.h>
#include <signal.h>
#include <stdatomic.h>
#include <stdlib.h>

#include "cli/failover/audit.h"
#include "cli/failover/plot_file.h"
#include "cli/output.h"
#include "cli/waiting.h"

#define INTERRUPT_POLL_NS (20 * MILLISECOND)

struct test {
    struct plan plan;
    struct scratch scratch;
    struct cluster cluster;
    struct load load;
    struct audit audit;
    struct round *rounds;
    size_t round_count;
    bool loaded; /* the load was started, so there are results */
    bool failed;
    struct error failure; /* the first */
};

static atomic_bool interrupted;

static void on_signal(int number)
{
    (void)number;
    atomic_store(&interrupted, true);
}

/* The first signal lets the round end, so that no fault is left behind. A second one does not. */
static void catch_interrupts(void)
{
    struct sigaction action = {.sa_handler = on_signal,
                               .sa_flags = (int)(SA_RESETHAND | SA_RESTART)};
    sigaction(SIGINT, &action, NULL);
    sigaction(SIGTERM, &action, NULL);
}

static void fail(struct test *test, const struct error *error)
{
    if (!test->failed)
        test->failure = *error;
    test->failed = true;
}

static bool pause_unless_interrupted(uint64_t pause_ns)
{
    uint64_t until_ns = clock_now_ns() + pause_ns;
    for (uint64_t now_ns; !atomic_load(&interrupted) && (now_ns = clock_now_ns()) < until_ns;)
        pause_for(min_u64(until_ns - now_ns, INTERRUPT_POLL_NS));
    return !atomic_load(&interrupted);
}

static void show_progress(const struct test *test, const struct round *round)
{
    int width = snprintf(NULL, 0, "%" PRIu64, test->plan.rounds);
    fprintf(stderr, "round %*zu/%" PRIu64 "  %-8s  member %d -> %d  gap %s\n", width,
            test->round_count, test->plan.rounds, fault_names[round->fault], round->victim,
            round->successor, time_text(round->gap_ns).text);
}

/* Stops at the first violation, while the daemons' logs still end with its cause. */
static int run_rounds(struct test *test, struct error *error)
{
    const struct plan *plan = &test->plan;
    while (pause_unless_interrupted(plan->pause_ns) && test->round_count < plan->rounds) {
        struct round *round = &test->rounds[test->round_count];
        round->fault = plan->faults[test->round_count % plan->fault_count];
        if (round_run(round, &test->cluster, &test->load, error) != 0)
            return error_set(error, "in round %zu (%s), %s", test->round_count + 1,
                             fault_names[round->fault], error->text);
        test->round_count++;
        show_progress(test, round);
        if (audit_round(&test->audit, error) != 0)
            return -1;
        if (ledger_violations(&test->load.ledger) != 0)
            break;
    }
    return 0;
}

/* Even a cluster that did not come back whole may still show what it lost. */
static void load_and_check(struct test *test)
{
    struct error error;
    struct leadership leadership;
    struct baton_options options = cluster_options(&test->cluster, NO_MEMBER);
    if (cluster_settle(&test->cluster, &leadership, &error) != 0 ||
        audit_open(&test->audit, &test->cluster, &test->load, &error) != 0 ||
        load_start(&test->load, &options, test->plan.rate, &error) != 0) {
        fail(test, &error);
        return;
    }
    test->loaded = true;
    catch_interrupts();
    if (run_rounds(test, &error) != 0)
        fail(test, &error);
    load_stop(&test->load, test->failed ? LOAD_ABANDON : LOAD_FINISH);
    if (test->load.progress.failed)
        fail(test, &test->load.failure);
    if (test->failed)
        test->plan.settle_ns = test->plan.request_ns;
    if (audit_finish(&test->audit, &error) != 0)
        fail(test, &error);
    if (ledger_violations(&test->load.ledger) != 0) {
        if (test->failed)
            complain("%s", test->failure.text);
        error_set(&test->failure, "the log is wrong: %s", test->load.ledger.first_violation);
        test->failed = true;
    }
}

static void run_cluster(struct test *test)
{
    struct error error;
    struct scratch *scratch = test->cluster.scratch;
    if (scratch != NULL && scratch_start(scratch, &error) != 0)
        fail(test, &error);
    else
        load_and_check(test);
    audit_close(&test->audit);
    if (scratch != NULL && !test->failed &&
        scratch_stop(scratch, test->plan.settle_ns, &error) != 0)
        fail(test, &error);
}

static bool save_plot(const struct test *test, const struct results *results)
{
    struct error error;
    if (plot_file_save(test->plan.plot_path, results, &error) == 0)
        return true;
    complain("%s", error.text);
    return false;
}

static enum exit_status report(struct test *test, const char *logs, bool json)
{
    struct results results = {
        .plan = &test->plan,
        .rounds = test->rounds,
        .round_count = test->round_count,
        .ledger = &test->load.ledger,
        .timeline = &test->load.timeline,
        .failure = test->failed ? test->failure.text : NULL,
        .logs = logs,
    };
    if (!test->failed && test->round_count < test->plan.rounds)
        results.failure = "interrupted";
    bool saved = test->plan.plot_path == NULL || !test->loaded || save_plot(test, &results);
    if (json)
        summary_print_json(&results);
    else if (test->loaded)
        summary_print(&results);
    if (results.failure != NULL)
        complain("%s", results.failure);
    if (logs != NULL)
        complain("the members' logs are kept in %s/node-*/batond.log", logs);
    return results.failure == NULL && saved ? EXIT_DONE : EXIT_FAILED;
}

static enum exit_status test_scratch(struct test *test, bool json)
{
    struct scratch *scratch = &test->scratch;
    struct error error;
    if (scratch_prepare(scratch, &test->plan.config, &error) != 0) {
        scratch_remove(scratch, false);
        complain("%s", error.text);
        return EXIT_FAILED;
    }
    test->cluster = (struct cluster){&test->plan, scratch, .config = &scratch->config};
    fprintf(stderr, "Testing a scratch cluster of %zu members on %s, with the settings of %s.\n",
            scratch->config.member_count, config_fabric_name(scratch->config.fabric),
            test->plan.config.path);
    run_cluster(test);
    bool keep_logs = test->failed && scratch->started;
    scratch_remove(scratch, keep_logs);
    return report(test, keep_logs ? scratch->folders.data : NULL, json);
}

static enum exit_status test_live(struct test *test, bool json)
{
    const struct plan *plan = &test->plan;
    test->cluster = (struct cluster){plan, NULL, .config = &plan->config};
    fprintf(stderr,
            "This will append test entries to the live cluster of %s, %" PRIu64
            " a second, and they stay in its log. Its leader will suffer %" PRIu64 " faults.\n",
            plan->config.path, plan->rate, plan->rounds);
    enum exit_status status = cluster_check_faults_allowed(&test->cluster);
    if (status != EXIT_DONE)
        return status;
    run_cluster(test);
    return report(test, NULL, json);
}

static enum exit_status run(const struct invocation *invocation)
{
    static struct test test;
    if (!plan_read(&test.plan, invocation))
        return EXIT_USAGE;
    if (test.plan.plot_path != NULL && plot_file_check(test.plan.plot_path, &test.failure) != 0) {
        complain("--plot: %s", test.failure.text);
        return EXIT_USAGE;
    }
    enum exit_status status = EXIT_FAILED;
    test.rounds = calloc(test.plan.rounds, sizeof *test.rounds);
    if (test.rounds == NULL)
        complain("out of memory");
    else
        status = (test.plan.live ? test_live : test_scratch)(&test, invocation->json);
    cluster_close(&test.cluster);
    ledger_free(&test.load.ledger);
    free(test.rounds);
    return status;
}

const struct command failover_command = {
    .name = "failover-test",
    .operands = "",
    .summary = "inject faults under load, and check that nothing is lost",
    .details =
        "Kills, freezes, replaces and isolates the leader in turn while appending, and reads\n"
        "the log back. It fails if an acknowledged entry is lost, duplicated or reordered, if\n"
        "a refused one appears, or if the cluster is not whole again within --timeout (here\n"
        "30s by default).\n"
        "It runs a scratch cluster on this host, with the hosts file's settings. With --live\n"
        "it uses the running cluster instead, and its entries stay in that log.",
    .flags = plan_flags,
    .run = run,
};
