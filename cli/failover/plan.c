#include "cli/failover/plan.h"

#include <string.h>

#include "cli/arguments.h"
#include "cli/members.h"
#include "cli/output.h"

#define DEFAULT_ROUNDS 12
#define MAX_ROUNDS 1000000
#define DEFAULT_RATE 10000
#define MAX_RATE 10000000
#define DEFAULT_PAUSE_NS (200 * MILLISECOND)
#define MAX_PAUSE_NS (3600 * SECOND)
#define DEFAULT_SETTLE_NS (30 * SECOND)
#define MAX_REQUEST_NS (86400 * SECOND)
#define TIMEOUTS_TO_SETTLE 10

const char *const fault_names[FAULT_KINDS] = {
    [FAULT_KILL] = "kill",
    [FAULT_FREEZE] = "freeze",
    [FAULT_TRANSFER] = "transfer",
    [FAULT_ISOLATE] = "isolate",
};

const struct flag plan_flags[] = {
    {"--fault", "LIST", "kill, freeze, transfer, isolate: some, with commas (default: all)"},
    {"--rounds", "K", "how many faults to inject (default: 12)"},
    {"--plot", "F.svg", "draw a timeline of commits and faults"},
    {"--live", NULL, "test the running cluster, which needs allow_faults = yes"},
    {"--victim", "N", "hand leadership to member N before each fault"},
    {"--rate", "R", "entries a second between faults (default: 10000)"},
    {"--pause", "TIME", "undisturbed load before each fault (default: 200ms)"},
    {0},
};

static bool add_fault(struct plan *plan, const char *name, size_t length)
{
    for (enum fault fault = 0; fault < FAULT_KINDS; fault++) {
        if (strlen(fault_names[fault]) != length || strncmp(fault_names[fault], name, length) != 0)
            continue;
        for (size_t i = 0; i < plan->fault_count; i++) {
            if (plan->faults[i] == fault) {
                complain("--fault names %s twice", fault_names[fault]);
                return false;
            }
        }
        plan->faults[plan->fault_count++] = fault;
        return true;
    }
    complain("--fault takes kill, freeze, transfer, isolate or all, not '%.*s'", (int)length, name);
    return false;
}

static bool read_faults(struct plan *plan, const char *list)
{
    if (list == NULL || strcmp(list, "all") == 0)
        list = "kill,freeze,transfer,isolate";
    for (;; list++) {
        size_t length = strcspn(list, ",");
        if (!add_fault(plan, list, length))
            return false;
        list += length;
        if (*list == '\0')
            return true;
    }
}

static bool read_pause(struct plan *plan, const struct invocation *invocation)
{
    plan->pause_ns = DEFAULT_PAUSE_NS;
    if (!flag_duration(invocation, "--pause", &plan->pause_ns))
        return false;
    if (plan->pause_ns > MAX_PAUSE_NS)
        complain("--pause: it is at most an hour");
    return plan->pause_ns <= MAX_PAUSE_NS;
}

static bool read_flags(struct plan *plan, const struct invocation *invocation)
{
    if (pinned_member(invocation) != NO_MEMBER) {
        complain("failover-test talks to every member; to choose whom it strikes, use --victim");
        return false;
    }
    plan->live = flag_given(invocation, "--live");
    plan->open_flags = invocation->options.flags;
    plan->plot_path = flag_text(invocation, "--plot");
    plan->rounds = DEFAULT_ROUNDS;
    plan->rate = DEFAULT_RATE;
    uint64_t victim = MAX_MEMBERS;
    bool fine = read_faults(plan, flag_text(invocation, "--fault")) &&
                read_pause(plan, invocation) &&
                flag_number(invocation, "--rounds", 1, MAX_ROUNDS, &plan->rounds) &&
                flag_number(invocation, "--rate", 1, MAX_RATE, &plan->rate) &&
                flag_number(invocation, "--victim", 0, MAX_MEMBERS - 1, &victim);
    plan->victim = victim == MAX_MEMBERS ? NO_MEMBER : (int)victim;
    return fine;
}

static int choose_members(struct plan *plan, const struct invocation *invocation,
                          struct error *error)
{
    struct config *config = &plan->config;
    struct configuration configuration = {0};
    if (plan->live)
        members_fetch(&invocation->options, &configuration);
    if (configuration.version != 0)
        config_take_configuration(config, &configuration);
    const char *source = configuration.version != 0 ? "the cluster" : config->path;
    bool only_transfers = plan->fault_count == 1 && plan->faults[0] == FAULT_TRANSFER;
    if (config->member_count < (only_transfers ? 2 : 3))
        return error_set(error,
                         "a majority must outlive the leader, so a failover needs 3 members, and "
                         "--fault transfer needs 2; %s lists %zu",
                         source, config->member_count);
    if (plan->victim != NO_MEMBER && config_member(config, plan->victim) == NULL)
        return error_set(error, "--victim: %s lists no member %d", source, plan->victim);
    return 0;
}

bool plan_read(struct plan *plan, const struct invocation *invocation)
{
    if (!read_flags(plan, invocation))
        return false;
    struct error error;
    if (config_load(&plan->config, invocation->options.hosts_file, &error) != 0 ||
        choose_members(plan, invocation, &error) != 0) {
        complain("%s", error.text);
        return false;
    }
    plan->request_ns = min_u64(invocation->options.timeout_ns, MAX_REQUEST_NS);
    plan->settle_ns = (invocation->has_timeout ? plan->request_ns : DEFAULT_SETTLE_NS) +
                      TIMEOUTS_TO_SETTLE * plan->config.timeout_ns;
    return true;
}
