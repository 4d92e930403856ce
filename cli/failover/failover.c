/* baton failover-test */
#include <inttypes.h>
#include <signal.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <string.h>

#include "cli/failover/summary.h"
#include "cli/members.h"
#include "cli/output.h"
#include "common/wire/kv.h"

#define DEFAULT_ROUNDS 12
#define MAX_ROUNDS 1000000
#define DEFAULT_RATE 10000
#define DEFAULT_SURGE 20000
#define MAX_SURGE 100000
#define MAX_RATE 10000000
#define DEFAULT_PAUSE_NS (200 * MILLISECOND)
#define MAX_PAUSE_NS (3600 * SECOND)
#define DEFAULT_SETTLE_NS (30 * SECOND)
#define DEFAULT_TTL_NS (500 * MILLISECOND)
#define MAX_REQUEST_NS (86400 * SECOND)
#define TIMEOUTS_TO_SETTLE 10

#define INTERRUPT_POLL_NS (20 * MILLISECOND)

struct test {
    struct plan plan;
    struct scratch scratch;
    struct cluster cluster;
    struct load load;
    struct drill *drill; /* or NULL */
    struct round *rounds;
    size_t round_count;
    bool loaded; /* the load was started, so there are results */
    bool failed;
    struct error failure; /* the first */
};

static atomic_bool interrupted;

static void add_fault(struct plan *plan, const char *name, size_t length)
{
    enum fault fault = 0;
    while (strlen(fault_names[fault]) != length || strncmp(fault_names[fault], name, length) != 0) {
        if (++fault == FAULT_KINDS)
            exit_usage("--fault takes kill, freeze, transfer, isolate or all, not '%.*s'",
                       (int)length, name);
    }
    for (size_t i = 0; i < plan->fault_count; i++) {
        if (plan->faults[i] == fault)
            exit_usage("--fault names %s twice", fault_names[fault]);
    }
    plan->faults[plan->fault_count++] = fault;
}

static void read_faults(struct plan *plan, const char *list)
{
    if (list == NULL || strcmp(list, "all") == 0)
        list = "kill,freeze,transfer,isolate";
    do {
        size_t length = strcspn(list, ",");
        add_fault(plan, list, length);
        list += length;
    } while (*list++ == ',');
}

static void choose_members(struct plan *plan, const struct invocation *invocation)
{
    struct config *config = &plan->config;
    *config = *read_hosts_file(invocation);
    struct configuration configuration = {0};
    if (plan->live)
        members_fetch(&invocation->options, &configuration);
    if (configuration.version != 0)
        config_take_configuration(config, &configuration);
    const char *source = configuration.version != 0 ? "the cluster" : config->path;
    bool only_transfers = plan->fault_count == 1 && plan->faults[0] == FAULT_TRANSFER;
    if (plan->fault_count > 0 && config->member_count < (only_transfers ? 2 : 3))
        exit_usage("a majority must outlive the leader, so a failover needs 3 members, and "
                   "--fault transfer needs 2; %s lists %zu",
                   source, config->member_count);
    if (plan->victim != NO_MEMBER && config_member(config, plan->victim) == NULL)
        exit_usage("--victim: %s lists no member %d", source, plan->victim);
}

static void read_drill(struct plan *plan, const struct invocation *invocation)
{
    plan->contenders = flag_number(invocation, "--locks", 2, MAX_CONTENDERS, 0);
    plan->ttl_ns = flag_duration(invocation, "--ttl", DEFAULT_TTL_NS);
    if (plan->contenders == 0 && flag_given(invocation, "--ttl"))
        exit_usage("--ttl goes with --locks");
    if (plan->ttl_ns < KV_MIN_TTL_NS || plan->ttl_ns > MAX_PAUSE_NS)
        exit_usage("--ttl: it is from 10ms to an hour");
    if (plan->contenders == 0 || flag_given(invocation, "--fault"))
        return;
    plan->fault_count = 0;
    for (const char *const *flag =
             (const char *[]){"--plot", "--victim", "--rate", "--surge", NULL};
         *flag != NULL; flag++) {
        if (flag_given(invocation, *flag))
            exit_usage("%s is for faults of the leader, so with --locks it needs --fault", *flag);
    }
}

static void read_plan(struct plan *plan, const struct invocation *invocation)
{
    if (pinned_member(invocation) != NO_MEMBER)
        exit_usage("failover-test talks to every member; to choose whom it strikes, use --victim");
    plan->live = flag_given(invocation, "--live");
    plan->open_flags = invocation->options.flags;
    plan->user = plan->live ? invocation->options.user : ""; /* a scratch cluster has none */
    plan->plot_path = flag_text(invocation, "--plot");
    read_faults(plan, flag_text(invocation, "--fault"));
    read_drill(plan, invocation);
    plan->pause_ns = flag_duration(invocation, "--pause", DEFAULT_PAUSE_NS);
    if (plan->pause_ns > MAX_PAUSE_NS)
        exit_usage("--pause: it is at most an hour");
    plan->rounds = flag_number(invocation, "--rounds", 1, MAX_ROUNDS, DEFAULT_ROUNDS);
    plan->rate = flag_number(invocation, "--rate", 1, MAX_RATE, DEFAULT_RATE);
    plan->surge = flag_number(invocation, "--surge", 0, MAX_SURGE, DEFAULT_SURGE);
    uint64_t victim = flag_number(invocation, "--victim", 0, MAX_MEMBERS - 1, MAX_MEMBERS);
    plan->victim = victim == MAX_MEMBERS ? NO_MEMBER : (int)victim;
    choose_members(plan, invocation);
    plan->request_ns = min_u64(invocation->options.timeout_ns, MAX_REQUEST_NS);
    plan->settle_ns = (flag_given(invocation, "--timeout") ? plan->request_ns : DEFAULT_SETTLE_NS) +
                      TIMEOUTS_TO_SETTLE * plan->config.timeout_ns;
    struct error error;
    if (plan->plot_path != NULL && plot_file_check(plan->plot_path, &error) != 0)
        exit_usage("--plot: %s", error.text);
}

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
        if (load_audit_round(&test->load, error) != 0)
            return -1;
        if (ledger_violations(&test->load.ledger) != 0)
            break;
    }
    return 0;
}

static void end_drill(struct test *test)
{
    struct drill *drill = test->drill;
    struct error error;
    while (!drill_has_ended(drill)) {
        if (cluster_check(&test->cluster, &error) != 0)
            fail(test, &error);
        if (test->plan.fault_count > 0 || test->failed || atomic_load(&interrupted))
            atomic_store(&drill->must_stop, true);
        pause_for(INTERRUPT_POLL_NS);
    }
    error_set(&error, "in the lock drill, %s", drill->failure.text);
    if (!drill->passed)
        fail(test, &error);
}

/* Even a cluster that did not come back whole may still show what it lost. */
static void load_and_check(struct test *test)
{
    struct error error;
    if (load_start(&test->load, &test->cluster, &error) != 0) {
        fail(test, &error);
        return;
    }
    test->loaded = true;
    if (run_rounds(test, &error) != 0)
        fail(test, &error);
    load_stop(&test->load, test->failed ? LOAD_ABANDON : LOAD_FINISH);
    if (test->load.progress.failed)
        fail(test, &test->load.failure);
    if (test->failed)
        test->plan.settle_ns = test->plan.request_ns;
    if (load_audit_all(&test->load, &error) != 0)
        fail(test, &error);
    if (ledger_violations(&test->load.ledger) != 0) {
        if (test->failed)
            complain("%s", test->failure.text);
        error_set(&test->failure, "the log is wrong: %s", test->load.ledger.first_violation);
        test->failed = true;
    }
}

static void exercise(struct test *test)
{
    struct error error;
    struct leadership leadership;
    if (cluster_settle(&test->cluster, &leadership, &error) != 0 ||
        (test->plan.contenders > 0 &&
         (test->drill = drill_start(&test->cluster, &error)) == NULL)) {
        fail(test, &error);
        return;
    }
    catch_interrupts();
    if (test->plan.fault_count > 0)
        load_and_check(test);
    if (test->drill != NULL)
        end_drill(test);
}

static void run_cluster(struct test *test)
{
    struct error error;
    struct scratch *scratch = test->cluster.scratch;
    if (scratch != NULL && scratch_start(scratch, &error) != 0)
        fail(test, &error);
    else
        exercise(test);
    load_close(&test->load);
    if (scratch != NULL && !test->failed &&
        scratch_stop(scratch, test->plan.settle_ns, &error) != 0)
        fail(test, &error);
}

static enum exit_status report(struct test *test, const char *logs, bool json)
{
    struct results results = {
        .plan = &test->plan,
        .rounds = test->rounds,
        .round_count = test->round_count,
        .ledger = &test->load.ledger,
        .timeline = &test->load.timeline,
        .drill = test->drill,
        .failure = test->failed ? test->failure.text : NULL,
        .logs = logs,
    };
    if (!test->failed && results_rounds_done(&results) < test->plan.rounds)
        results.failure = "interrupted";
    struct error error;
    bool saved = test->plan.plot_path == NULL || !test->loaded ||
                 plot_file_save(test->plan.plot_path, &results, &error) == 0;
    if (!saved)
        complain("%s", error.text);
    if (json)
        summary_print_json(&results);
    else if (test->loaded || test->drill != NULL)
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
        return fail_with(EXIT_FAILED, "%s", error.text);
    }
    test->cluster = (struct cluster){&test->plan, scratch, .config = &scratch->config};
    fprintf(stderr, "Testing a scratch cluster of %zu members on %s, with the settings of %s.\n",
            scratch->config.member_count, config_fabric_name(scratch->config.fabric),
            test->plan.config.path);
    run_cluster(test);
    bool keep_logs = test->failed && scratch->started;
    scratch_remove(scratch, keep_logs);
    return report(test, keep_logs ? scratch->data : NULL, json);
}

static enum exit_status test_live(struct test *test, bool json)
{
    const struct plan *plan = &test->plan;
    test->cluster = (struct cluster){plan, NULL, .config = &plan->config};
    if (plan->contenders > 0)
        fprintf(stderr,
                "The lock's holders will append test entries to the live cluster of %s, and they "
                "stay in its log.\n",
                plan->config.path);
    if (plan->fault_count == 0) {
        run_cluster(test);
        return report(test, NULL, json);
    }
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
    read_plan(&test.plan, invocation);
    test.rounds = calloc(test.plan.rounds, sizeof *test.rounds);
    if (test.rounds == NULL)
        return fail_with(EXIT_FAILED, "out of memory");
    enum exit_status status = (test.plan.live ? test_live : test_scratch)(&test, invocation->json);
    cluster_close(&test.cluster);
    drill_free(test.drill);
    ledger_free(&test.load.ledger);
    free(test.rounds);
    return status;
}

const struct command failover_command = {
    .name = "failover-test",
    .summary = "inject faults under load, and check that nothing is lost",
    .details =
        "Kills, freezes, replaces and isolates the leader in turn while appending, and reads\n"
        "the log back. It fails if an acknowledged entry is lost, duplicated or reordered, if\n"
        "a refused one appears, or if the cluster is not whole again within --timeout (here\n"
        "30s by default).\n"
        "It runs a scratch cluster on this host, with the hosts file's settings. With --live\n"
        "it uses the running cluster instead, and its entries stay in that log.\n"
        "With --locks it kills and freezes the holders of a lock instead, or with --fault as\n"
        "well. It then also fails if tokens do not rise, or an old holder's append gets in.",
    .flags =
        (const struct flag[]){
            {"--fault", "LIST",
             "kill, freeze, transfer, isolate: some, with commas (default: all)"},
            {"--rounds", "K", "how many faults to inject (default: 12)"},
            {"--plot", "F.svg", "draw a timeline of commits and faults"},
            {"--live", NULL, "test the running cluster, which needs allow_faults = yes"},
            {"--victim", "N", "hand leadership to member N before each fault"},
            {"--rate", "R", "entries a second between faults (default: 10000)"},
            {"--surge", "N", "entries sent at full speed into each fault (default: 20000)"},
            {"--pause", "TIME", "undisturbed load before each fault (default: 200ms)"},
            {"--locks", "N", "have N processes contend for a lock, and strike its holders"},
            {"--ttl", "TIME", "of their leases (default: 500ms)"},
            {0},
        },
    .run = run,
};
