#include "cli/failover/drill.h"

#include <fcntl.h>
#include <inttypes.h>
#include <poll.h>
#include <signal.h>
#include <sodium.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/wait.h>
#include <unistd.h>

#include "cli/failover/contender.h"
#include "cli/failover/summary.h"
#include "common/base/text.h"

#define FREEZE_EVERY 4 /* rounds, since each such takes a ttl */
#define AUDIT_EVERY_MS 20

struct run {
    struct drill *drill;
    const struct plan *plan;
    struct contest contest;
    int news;
    pid_t contenders[MAX_CONTENDERS];
    struct baton *client;
    struct baton_reader *reader;
    uint64_t read_index;
    int64_t logged_token; /* the latest in the log */

    struct news holder; /* the latest NEWS_ACQUIRED */
    bool holder_appends;
    struct news victim;
    bool victim_is_fenced;
    uint64_t successor_ns; /* when the first after the victim held the lock, or zero */
};

static int check_entry(struct run *run, const struct baton_entry *entry)
{
    char text[128] = "";
    char prefix[sizeof text];
    memcpy(text, entry->data, min_u64(entry->length, sizeof text - 1));
    int length = snprintf(prefix, sizeof prefix, CONTENDER_ENTRY "%s ", run->contest.name);
    run->read_index = entry->index;
    if (!text_starts_with(text, prefix))
        return 0;
    int64_t token = strtoll(text + length, NULL, 10);
    if (token < run->logged_token)
        return error_set(&run->drill->failure,
                         "an old holder's append got in: entry %" PRIu64 " has token %" PRId64
                         ", behind one with %" PRId64,
                         entry->index, token, run->logged_token);
    run->logged_token = token;
    run->drill->appends++;
    return 0;
}

/* Reads through that index, and then whatever has come. */
static int audit(struct run *run, uint64_t through)
{
    for (;;) {
        const struct baton_entry *entry;
        bool waits = run->read_index < through;
        enum baton_code code =
            baton_reader_next(run->reader, waits ? run->plan->settle_ns : 0, &entry);
        if (code == BATON_AGAIN && !waits)
            return 0;
        if (code != BATON_OK)
            return error_set(&run->drill->failure, "cannot check the holders' appends: %s",
                             code == BATON_AGAIN ? "the log does not come"
                                                 : baton_reader_message(run->reader));
        if (check_entry(run, entry) != 0)
            return -1;
    }
}

/* News can come late, so it is ordered by its times. */
static int take_holder(struct run *run, const struct news *news)
{
    bool is_later = news->at_ns > run->holder.at_ns;
    if (news->token == run->holder.token || is_later != (news->token > run->holder.token))
        return error_set(&run->drill->failure, "tokens did not rise: %" PRId64 " came %s %" PRId64,
                         news->token, is_later ? "after" : "before", run->holder.token);
    if (!is_later)
        return 0;
    run->holder = *news;
    run->holder_appends = false;
    if (run->successor_ns == 0)
        run->successor_ns = news->at_ns;
    return 0;
}

static int take_news(struct run *run)
{
    for (struct news news; read(run->news, &news, sizeof news) == sizeof news;) {
        if (news.kind == NEWS_FAILED)
            return error_set(&run->drill->failure, "a contender failed: %s", news.why);
        if (news.kind == NEWS_ACQUIRED && take_holder(run, &news) != 0)
            return -1;
        if (news.kind != NEWS_ACQUIRED && news.token == run->holder.token)
            run->holder_appends = news.kind == NEWS_APPENDED;
        run->drill->fenced += news.kind == NEWS_FENCED;
        run->victim_is_fenced |= news.kind == NEWS_FENCED && news.token == run->victim.token;
    }
    return 0;
}

/* It sleeps first, so as to leave the processors to a handover. */
static int await(struct run *run, bool (*goal)(struct run *run), const char *complaint)
{
    uint64_t patience_ns = run->plan->settle_ns + 2 * run->contest.ttl_ns;
    uint64_t deadline_ns = clock_now_ns() + patience_ns;
    while (!goal(run)) {
        if (clock_now_ns() >= deadline_ns)
            return error_set(&run->drill->failure, "%s within %s", complaint,
                             time_text(patience_ns).text);
        (void)poll(&(struct pollfd){.fd = run->news, .events = POLLIN}, 1, AUDIT_EVERY_MS);
        if (take_news(run) != 0 || audit(run, 0) != 0)
            return -1;
    }
    return 0;
}

static bool all_contend(struct run *run)
{
    char prefix[sizeof run->contest.name + 1];
    (void)snprintf(prefix, sizeof prefix, "%s/", run->contest.name);
    struct baton_kv_options options = BATON_KV_OPTIONS_INIT;
    options.flags = BATON_KV_PREFIX | BATON_KV_COUNT_ONLY;
    struct baton_kv_range *range = NULL;
    bool are_queued =
        run->holder_appends &&
        baton_kv_range_open(run->client, baton_text(prefix), &options, &range) == BATON_OK &&
        baton_kv_range_result(range)->count >= run->plan->contenders;
    baton_kv_range_close(range);
    return are_queued;
}

static bool holder_appends(struct run *run)
{
    return run->holder_appends;
}

static bool successor_appends(struct run *run)
{
    return run->holder_appends && run->holder.token > run->victim.token;
}

static bool victim_is_fenced(struct run *run)
{
    return run->victim_is_fenced;
}

static void reap(pid_t *contender)
{
    if (*contender > 0 && kill(*contender, SIGKILL) == 0)
        (void)waitpid(*contender, NULL, 0);
    *contender = 0;
}

static int fill_ranks(struct run *run)
{
    for (size_t i = 0; i < run->plan->contenders; i++) {
        if (run->contenders[i] == 0 && (run->contenders[i] = fork_dependant()) == 0)
            contender_contend(&run->contest);
        if (run->contenders[i] < 0)
            return error_system(&run->drill->failure, "cannot start a contender");
    }
    return await(run, all_contend, "the contenders did not all queue for the lock");
}

static int strike(struct run *run, enum holder_fault fault)
{
    run->victim = run->holder;
    run->victim_is_fenced = false;
    run->successor_ns = 0;
    uint64_t struck_ns = clock_now_ns();
    (void)kill(run->victim.from, fault == HOLDER_KILL ? SIGKILL : SIGSTOP);
    if (await(run, successor_appends, "no other contender took the lock and appended") != 0)
        return -1;
    /* Otherwise it had just lost the lock, to a fault of the leader or to a busy host. */
    if (run->successor_ns > struck_ns)
        histogram_add(&run->drill->handovers[fault], run->successor_ns - struck_ns);
    if (fault == HOLDER_FREEZE) {
        (void)kill(run->victim.from, SIGCONT);
        return await(run, victim_is_fenced, "a thawed holder's appends were not refused");
    }
    for (size_t i = 0; i < run->plan->contenders; i++) {
        if (run->contenders[i] == run->victim.from)
            reap(&run->contenders[i]);
    }
    return 0;
}

static int run_round(struct run *run)
{
    if (fill_ranks(run) != 0)
        return -1;
    pause_for(run->plan->pause_ns);
    if (take_news(run) != 0 || await(run, holder_appends, "no holder appended") != 0)
        return -1;
    bool freezes = run->drill->rounds % FREEZE_EVERY == FREEZE_EVERY - 1;
    return strike(run, freezes ? HOLDER_FREEZE : HOLDER_KILL);
}

static int find_commit(struct run *run, uint64_t *commit)
{
    if (baton_barrier(run->client, commit) == BATON_OK)
        return 0;
    return error_set(&run->drill->failure, "%s", baton_message(run->client));
}

static int open_run(struct run *run)
{
    struct error *failure = &run->drill->failure;
    int ends[2];
    if (pipe2(ends, 0) != 0 || fcntl(ends[0], F_SETFL, O_NONBLOCK) != 0)
        return error_system(failure, "cannot make a pipe");
    run->news = ends[0];
    run->contest.news = ends[1];
    (void)snprintf(run->contest.name, sizeof run->contest.name, "baton-failover-test-%08" PRIx32,
                   randombytes_random());
    if (baton_open(&run->contest.options, &run->client) != BATON_OK)
        return error_set(failure, "%s", baton_message(run->client));
    if (find_commit(run, &run->read_index) != 0)
        return -1;
    struct baton_read_options options = {sizeof options, run->read_index + 1, BATON_READ_FOLLOW};
    if (baton_reader_open(&run->contest.options, &options, &run->reader) != BATON_OK)
        return error_set(failure, "%s", baton_reader_message(run->reader));
    return 0;
}

static int run_drill(struct run *run)
{
    struct drill *drill = run->drill;
    uint64_t rounds = run->plan->fault_count > 0 ? UINT64_MAX : run->plan->rounds;
    int result = open_run(run);
    while (result == 0 && drill->rounds < rounds && !atomic_load(&drill->must_stop)) {
        result = run_round(run);
        drill->rounds += result == 0;
    }
    for (size_t i = 0; i < run->plan->contenders; i++)
        reap(&run->contenders[i]);
    uint64_t commit;
    return result == 0 && find_commit(run, &commit) == 0 ? audit(run, commit) : -1;
}

struct drill *drill_start(const struct cluster *cluster, struct error *error)
{
    struct drill *drill =
        mmap(NULL, sizeof *drill, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
    if (drill == MAP_FAILED) {
        error_system(error, "cannot map memory for the lock drill");
        return NULL;
    }
    error_set(&drill->failure, "its process has died");
    pid_t pid = fork_dependant();
    if (pid == 0) {
        drill->passed = run_drill(&(struct run){
                            .drill = drill,
                            .plan = cluster->plan,
                            .contest = {.options = cluster_options(cluster, NO_MEMBER),
                                        .ttl_ns = cluster->plan->ttl_ns},
                        }) == 0;
        _exit(0);
    }
    drill->pid = pid;
    if (pid > 0)
        return drill;
    error_system(error, "cannot start the lock drill");
    drill_free(drill);
    return NULL;
}

bool drill_has_ended(const struct drill *drill)
{
    return waitpid(drill->pid, NULL, WNOHANG) != 0;
}

void drill_free(struct drill *drill)
{
    if (drill != NULL)
        munmap(drill, sizeof *drill);
}
