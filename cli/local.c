/* baton local up, baton local down */
#include <errno.h>
#include <signal.h>
#include <stdio.h>
#include <string.h>
#include <sys/wait.h>

#include "cli/arguments.h"
#include "cli/configuration.h"
#include "cli/output.h"
#include "cli/process.h"
#include "cli/waiting.h"

#define POLL_NS (5 * MILLISECOND)
#define PROBE_TIMEOUT_NS SECOND

struct host {
    const struct invocation *invocation;
    struct config config;
    struct process processes[MAX_MEMBERS];
    size_t count;
    enum exit_status status;
};

struct start {
    bool answers;
    bool exited;
    int how; /* from waitpid() */
};

static void fail(struct host *host, struct process *process, const char *why)
{
    complain("member %d: %s", process->member, why);
    host->status = worse(host->status, EXIT_FAILED);
    process->pid = 0;
}

static void announce(const struct host *host, const struct process *process, const char *state)
{
    if (host->invocation->json)
        print_json(json_pack("{si ss so}", "index", process->member, "state", state, "pid",
                             process->pid != 0 ? json_integer(process->pid) : json_null()));
    else if (process->pid == 0)
        printf("member %d: %s\n", process->member, state);
    else if (process->log_path[0] == '\0')
        printf("member %d: %s (pid %d)\n", process->member, state, process->pid);
    else
        printf("member %d: %s (pid %d), logging to %s\n", process->member, state, process->pid,
               process->log_path);
    (void)output_flush();
}

static struct baton_options probe_options(const struct host *host, int member)
{
    return (struct baton_options){
        .size = sizeof(struct baton_options),
        .hosts_file = host->config.path,
        .timeout_ns = min_u64(PROBE_TIMEOUT_NS, host->invocation->options.timeout_ns),
        .flags = BATON_OPEN_PINNED,
        .node = member,
    };
}

/* Whether the member answers, and if so whether it leads. */
static bool probe(const struct host *host, int member, bool *leads)
{
    struct baton_options options = probe_options(host, member);
    struct baton *client;
    const struct baton_status *status;
    bool answers =
        baton_open(&options, &client) == BATON_OK && baton_get_status(client, &status) == BATON_OK;
    *leads = answers && status->leader == member;
    baton_close(client);
    return answers;
}

static void report_exit(struct host *host, struct process *process, int how)
{
    struct error why;
    if (WIFEXITED(how))
        error_set(&why, "batond exited with status %d. From %s:", WEXITSTATUS(how),
                  process->log_path);
    else
        error_set(&why, "batond was killed by signal %d. From %s:", WTERMSIG(how),
                  process->log_path);
    fail(host, process, why.text);
    process_show_log(process);
    if (WIFEXITED(how) && WEXITSTATUS(how) == EXIT_USAGE)
        host->status = EXIT_USAGE;
}

static struct start await_answer(const struct host *host, const struct process *process,
                                 uint64_t deadline_ns)
{
    bool started = process->log_path[0] != '\0';
    bool leads;
    while (!probe(host, process->member, &leads)) {
        int how;
        if (started && waitpid(process->pid, &how, WNOHANG) == process->pid)
            return (struct start){.exited = true, .how = how};
        if (clock_now_ns() >= deadline_ns)
            return (struct start){0};
        pause_for(POLL_NS);
    }
    return (struct start){.answers = true};
}

/* Those that the file has and the cluster does not, as far as can be told without waiting. */
static uint16_t find_unlisted(const struct host *host, const struct start *starts)
{
    struct configuration configuration = {0};
    for (size_t i = 0; i < host->count; i++) {
        struct baton_options options = probe_options(host, host->processes[i].member);
        if (starts[i].answers)
            configuration_fetch(&options, &configuration);
    }
    if (configuration.version == 0 && host->count < host->config.member_count) {
        struct baton_options options = probe_options(host, 0);
        options.flags = host->config.fabric == FABRIC_SHM ? 0 : BATON_OPEN_NETWORK;
        configuration_fetch(&options, &configuration);
    }
    return configuration.version != 0 ? (uint16_t)~configuration.members : 0;
}

static void report_start(struct host *host, struct process *process, struct start start,
                         bool unlisted)
{
    bool named = (host->invocation->options.flags & BATON_OPEN_PINNED) != 0;
    if (start.answers) {
        announce(host, process, process->log_path[0] != '\0' ? "started" : "already running");
        if (unlisted)
            complain("member %d is not in the cluster's list: a new one waits for `baton member "
                     "add`, and a removed one stops",
                     process->member);
    } else if (start.exited && unlisted && !named) {
        process->pid = 0;
        announce(host, process, "not a member");
        complain("member %d is not in the cluster's list: take its line out of %s. From %s:",
                 process->member, host->config.path, process->log_path);
        process_show_log(process);
    } else if (start.exited) {
        report_exit(host, process, start.how);
    } else {
        struct error why;
        error_set(&why, "batond (pid %d) is running, but did not answer in time", process->pid);
        fail(host, process, why.text);
        process_show_log(process);
    }
}

static void bring_up(struct host *host)
{
    /* If our parent ignores this, the kernel would reap the children and lose their statuses. */
    (void)signal(SIGCHLD, SIG_DFL);
    for (size_t i = 0; i < host->count; i++) {
        struct process *process = &host->processes[i];
        struct error error;
        if (process_find(process, &host->config, &error) != 0 ||
            (process->pid == 0 && process_start(process, &host->config, &error) != 0))
            fail(host, process, error.text);
    }
    uint64_t deadline_ns = deadline_of(host->invocation);
    struct start starts[MAX_MEMBERS] = {0};
    for (size_t i = 0; i < host->count; i++) {
        if (host->processes[i].pid != 0)
            starts[i] = await_answer(host, &host->processes[i], deadline_ns);
    }
    uint16_t unlisted = find_unlisted(host, starts);
    for (size_t i = 0; i < host->count; i++) {
        struct process *process = &host->processes[i];
        if (process->pid != 0)
            report_start(host, process, starts[i], has_member(unlisted, process->member));
    }
}

static void stop(struct host *host, struct process *process)
{
    struct error error;
    if (process_find(process, &host->config, &error) != 0 ||
        (process->pid == 0 && process_find_by_lock(process, &host->config, &error) != 0)) {
        fail(host, process, error.text);
        return;
    }
    if (process->pid == 0) {
        announce(host, process, "not running");
        return;
    }
    if (kill(process->pid, SIGTERM) != 0 && errno != ESRCH) {
        error_system(&error, "cannot signal batond (pid %d)", process->pid);
        fail(host, process, error.text);
        return;
    }
    kill(process->pid, SIGCONT); /* a suspended process would never act on the first */
    uint64_t deadline_ns = deadline_of(host->invocation);
    while (!process_has_ended(process)) {
        if (clock_now_ns() >= deadline_ns) {
            error_set(&error, "batond (pid %d) was told to stop, but is still running",
                      process->pid);
            fail(host, process, error.text);
            return;
        }
        pause_for(POLL_NS);
    }
    announce(host, process, "stopped");
}

/* The leader goes last, or it would hand over to a member that is about to stop too. */
static void bring_down(struct host *host)
{
    struct process *leader = NULL;
    for (size_t i = 0; i < host->count; i++) {
        bool leads;
        if (leader == NULL && probe(host, host->processes[i].member, &leads) && leads)
            leader = &host->processes[i];
        else
            stop(host, &host->processes[i]);
    }
    if (leader != NULL)
        stop(host, leader);
}

static int find_members(struct host *host, struct error *error)
{
    const struct baton_options *options = &host->invocation->options;
    bool pinned = (options->flags & BATON_OPEN_PINNED) != 0;
    if (config_load(&host->config, options->hosts_file, error) != 0)
        return -1;
    for (size_t i = 0; i < host->config.member_count; i++) {
        const struct config_member *member = &host->config.members[i];
        if ((!pinned || member->index == options->node) && config_member_is_local(member))
            host->processes[host->count++].member = member->index;
    }
    if (host->count > 0)
        return 0;
    if (pinned)
        return error_set(error, "%s lists no member %d on this host", host->config.path,
                         options->node);
    return error_set(error, "%s lists no address of this host; `batond --check` compares them",
                     host->config.path);
}

static enum exit_status run_local(const struct invocation *invocation)
{
    const char *direction = first_operand(invocation);
    bool up = strcmp(direction, "up") == 0;
    if (!up && strcmp(direction, "down") != 0) {
        complain("local takes up or down, not '%s'", direction);
        return EXIT_USAGE;
    }
    struct host host = {.invocation = invocation};
    struct error error;
    if (find_members(&host, &error) != 0) {
        complain("%s", error.text);
        return EXIT_USAGE;
    }
    if (up)
        bring_up(&host);
    else
        bring_down(&host);
    return host.status;
}

const struct command local_command = {
    .name = "local",
    .operands = "up|down",
    .operand_count = 1,
    .summary = "start or stop the members on this host",
    .details = "up starts batond in the background for each member on this host that is not\n"
               "running, and waits until it answers. It logs to DATA_DIR/node-N/batond.log.\n"
               "down stops them cleanly, the leader last. The entries stay.\n"
               "With --node N, only that member is started or stopped.",
    .run = run_local,
};
