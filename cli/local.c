/* baton local up, baton local down */
#include <stdio.h>
#include <string.h>
#include <sys/wait.h>

#include "cli/batond.h"
#include "cli/members.h"
#include "cli/output.h"

#define POLL_NS (5 * MILLISECOND)
#define PROBE_TIMEOUT_NS SECOND

struct host {
    const struct invocation *invocation;
    const struct config *config;
    struct batond daemons[MAX_MEMBERS];
    size_t count;
    enum exit_status status;
};

enum start {
    START_FAILED, /* and that has been reported */
    START_ANSWERS,
    START_EXITED,
    START_SILENT,
};

static void fail(struct host *host, struct batond *daemon, const char *why)
{
    host->status =
        worse(host->status, fail_with(EXIT_FAILED, "member %d: %s", daemon->member, why));
    daemon->pid = 0;
}

static void announce(const struct host *host, const struct batond *daemon, const char *state)
{
    if (host->invocation->json)
        print_json(json_pack("{si ss so}", "index", daemon->member, "state", state, "pid",
                             daemon->pid != 0 ? json_integer(daemon->pid) : json_null()));
    else if (daemon->pid == 0)
        printf("member %d: %s\n", daemon->member, state);
    else if (daemon->log_path[0] == '\0')
        printf("member %d: %s (pid %d)\n", daemon->member, state, daemon->pid);
    else
        printf("member %d: %s (pid %d), logging to %s\n", daemon->member, state, daemon->pid,
               daemon->log_path);
    (void)output_flush();
}

static struct baton_options probe_options(const struct host *host, int member)
{
    return (struct baton_options){
        .size = sizeof(struct baton_options),
        .hosts_file = host->config->path,
        .timeout_ns = min_u64(PROBE_TIMEOUT_NS, host->invocation->options.timeout_ns),
        .flags = BATON_OPEN_PINNED | BATON_OPEN_OPERATOR,
        .node = member,
        .user = "", /* whatever $BATON_USER says */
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

static void report_exit(struct host *host, struct batond *daemon)
{
    int how = daemon->wait_status;
    struct error why;
    if (WIFEXITED(how))
        error_set(&why, "batond exited with status %d. From %s:", WEXITSTATUS(how),
                  daemon->log_path);
    else
        error_set(&why, "batond was killed by signal %d. From %s:", WTERMSIG(how),
                  daemon->log_path);
    fail(host, daemon, why.text);
    batond_show_log(daemon);
    if (WIFEXITED(how) && WEXITSTATUS(how) == EXIT_USAGE)
        host->status = EXIT_USAGE;
}

static enum start await_answer(const struct host *host, struct batond *daemon, uint64_t deadline_ns)
{
    bool started = daemon->log_path[0] != '\0';
    bool leads;
    while (!probe(host, daemon->member, &leads)) {
        if (started && batond_reap(daemon, WNOHANG))
            return START_EXITED;
        if (clock_now_ns() >= deadline_ns)
            return START_SILENT;
        pause_for(POLL_NS);
    }
    return START_ANSWERS;
}

/* Those that the file has and the cluster does not, as far as can be told without waiting. */
static uint16_t find_unlisted(const struct host *host, const enum start *starts)
{
    struct configuration configuration = {0};
    for (size_t i = 0; i < host->count; i++) {
        struct baton_options options = probe_options(host, host->daemons[i].member);
        if (starts[i] == START_ANSWERS)
            members_fetch(&options, &configuration);
    }
    if (configuration.version == 0 && host->count < host->config->member_count) {
        struct baton_options options = probe_options(host, 0);
        options.flags =
            BATON_OPEN_OPERATOR | (host->config->fabric == FABRIC_SHM ? 0 : BATON_OPEN_NETWORK);
        members_fetch(&options, &configuration);
    }
    return configuration.version != 0 ? (uint16_t)~configuration.members : 0;
}

static void report_start(struct host *host, struct batond *daemon, enum start start, bool unlisted)
{
    bool named = pinned_member(host->invocation) != NO_MEMBER;
    if (start == START_ANSWERS) {
        announce(host, daemon, daemon->log_path[0] != '\0' ? "started" : "already running");
        if (unlisted)
            complain("member %d is not in the cluster's list: a new one waits for `baton member "
                     "add`, and a removed one stops",
                     daemon->member);
    } else if (start == START_EXITED && unlisted && !named) {
        announce(host, daemon, "not a member");
        complain("member %d is not in the cluster's list: take its line out of %s. From %s:",
                 daemon->member, host->config->path, daemon->log_path);
        batond_show_log(daemon);
    } else if (start == START_EXITED) {
        report_exit(host, daemon);
    } else if (start == START_SILENT) {
        struct error why;
        error_set(&why, "batond (pid %d) is running, but did not answer in time", daemon->pid);
        fail(host, daemon, why.text);
        batond_show_log(daemon);
    }
}

static void bring_up(struct host *host)
{
    for (size_t i = 0; i < host->count; i++) {
        struct batond *daemon = &host->daemons[i];
        struct error error;
        if (batond_find(daemon, host->config, &error) != 0 ||
            (daemon->pid == 0 && batond_start(daemon, host->config, &error) != 0))
            fail(host, daemon, error.text);
    }
    uint64_t deadline_ns = deadline_of(host->invocation);
    enum start starts[MAX_MEMBERS] = {0};
    for (size_t i = 0; i < host->count; i++) {
        if (host->daemons[i].pid != 0)
            starts[i] = await_answer(host, &host->daemons[i], deadline_ns);
    }
    uint16_t unlisted = find_unlisted(host, starts);
    for (size_t i = 0; i < host->count; i++) {
        struct batond *daemon = &host->daemons[i];
        report_start(host, daemon, starts[i], has_member(unlisted, daemon->member));
    }
}

static void stop(struct host *host, struct batond *daemon)
{
    struct error error;
    if (batond_find(daemon, host->config, &error) != 0 ||
        (daemon->pid == 0 && batond_find_by_lock(daemon, host->config, &error) != 0) ||
        (daemon->pid != 0 && batond_stop(daemon, deadline_of(host->invocation), &error) != 0))
        fail(host, daemon, error.text);
    else
        announce(host, daemon, daemon->pid != 0 ? "stopped" : "not running");
}

/* The leader goes last, or it would hand over to a member that is about to stop too. */
static void bring_down(struct host *host)
{
    struct batond *leader = NULL;
    for (size_t i = 0; i < host->count; i++) {
        bool leads;
        if (leader == NULL && probe(host, host->daemons[i].member, &leads) && leads)
            leader = &host->daemons[i];
        else
            stop(host, &host->daemons[i]);
    }
    if (leader != NULL)
        stop(host, leader);
}

static enum exit_status run_local(const struct invocation *invocation)
{
    const char *direction = invocation->operands[0];
    bool up = strcmp(direction, "up") == 0;
    if (!up && strcmp(direction, "down") != 0)
        exit_usage("local takes up or down, not '%s'", direction);
    struct host host = {.invocation = invocation, .config = read_hosts_file(invocation)};
    uint16_t local = members_required_here(host.config, pinned_member(invocation));
    FOR_MEMBERS (member, local)
        host.daemons[host.count++].member = member;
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
