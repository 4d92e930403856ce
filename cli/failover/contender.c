#include "cli/failover/contender.h"

#include <inttypes.h>
#include <signal.h>
#include <stdio.h>
#include <sys/prctl.h>
#include <unistd.h>

#include "cli/command.h"

#define APPEND_EVERY_NS (2 * MILLISECOND)

pid_t fork_dependant(void)
{
    pid_t parent = getpid();
    pid_t child = fork();
    if (child == 0 && (prctl(PR_SET_PDEATHSIG, SIGKILL) != 0 || getppid() != parent ||
                       signal(SIGINT, SIG_IGN) == SIG_ERR || signal(SIGTERM, SIG_IGN) == SIG_ERR))
        _exit(1);
    return child;
}

static void tell(const struct contest *contest, struct news news)
{
    news.from = getpid();
    if (write(contest->news, &news, sizeof news) != sizeof news)
        _exit(1);
}

static _Noreturn void give_up(const struct contest *contest, const char *why)
{
    struct news news = {.kind = NEWS_FAILED};
    (void)snprintf(news.why, sizeof news.why, "%.*s", (int)sizeof news.why - 1, why);
    tell(contest, news);
    _exit(1);
}

/* It never looks at its lease, like a holder that stalls between its check and its append. */
static void append_until_fenced(const struct contest *contest, struct baton *client, int64_t token)
{
    struct baton_append_options fenced = BATON_APPEND_OPTIONS_INIT;
    fenced.if_lock = contest->name;
    fenced.if_token = token;
    char entry[128];
    int length = snprintf(entry, sizeof entry, CONTENDER_ENTRY "%s %" PRId64, contest->name, token);
    bool has_appended = false;
    enum baton_code code;
    while ((code = baton_append(client, entry, (size_t)length, &fenced, NULL)) !=
           BATON_NOT_HOLDER) {
        if (code == BATON_OK && !has_appended)
            tell(contest, (struct news){.kind = NEWS_APPENDED, .token = token});
        has_appended |= code == BATON_OK;
        pause_for(APPEND_EVERY_NS);
    }
    tell(contest, (struct news){.kind = NEWS_FENCED, .token = token});
}

void contender_contend(const struct contest *contest)
{
    struct baton_lock_options options = BATON_LOCK_OPTIONS_INIT;
    options.ttl_ns = contest->ttl_ns;
    struct baton *client;
    struct baton_lock *lock;
    if (baton_open(&contest->options, &client) != BATON_OK)
        give_up(contest, baton_message(client));
    if (baton_lock_open(&contest->options, contest->name, &options, &lock) != BATON_OK)
        give_up(contest, baton_lock_message(lock));
    for (int64_t token; baton_lock_acquire(lock, BATON_FOREVER, &token) == BATON_OK;) {
        uint64_t now_ns = clock_now_ns();
        if (baton_lock_check(lock, NULL) == BATON_OK) {
            tell(contest, (struct news){.kind = NEWS_ACQUIRED, .token = token, .at_ns = now_ns});
            append_until_fenced(contest, client, token);
        }
        (void)baton_lock_release(lock);
    }
    give_up(contest, baton_lock_message(lock));
}
