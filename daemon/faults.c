#include "daemon/faults.h"

#include <errno.h>
#include <inttypes.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/prctl.h>
#include <unistd.h>

#include "common/base/clock.h"
#include "common/base/log.h"
#include "common/wire/fault.h"
#include "daemon/signals.h"

#define STOP_CHECK_NS (20 * MILLISECOND)

#define DOWN_VARIABLE "BATOND_DOWN_NS"
#define ANSWER_GRACE_MS 1

static struct {
    uv_timer_t timer;
    bool due;
    uint64_t down_ns;
    char **argv;
} crash;

bool faults_plan(struct faults *faults, enum injection kind, uint64_t duration_ns)
{
    static const char *const names[] = {
        [INJECT_KILL] = "kill", [INJECT_FREEZE] = "freeze", [INJECT_ISOLATE] = "isolate"};
    if (!faults->allowed) {
        log_nuisance("refused a client's request for a fault: allow_faults is not set");
        return false;
    }
    if (kind == INJECT_NONE)
        return true;
    if (duration_ns > MAX_FAULT_NS || faults->planned != INJECT_NONE)
        return false;
    faults->planned = kind;
    faults->duration_ns = duration_ns;
    /* The number keeps the log from thinning these lines out as repeats. */
    faults->count++;
    if (kind == INJECT_ISOLATE && duration_ns == 0)
        log_line("injected fault %" PRIu64 ": the end of any isolation", faults->count);
    else
        log_line("injected fault %" PRIu64 ": %s, for %.6g ms", faults->count, names[kind],
                 (double)duration_ns / MILLISECOND);
    return true;
}

/* The heartbeat stands still with this thread, while the fabric's grants and links stay open. */
static void stand_still(const struct faults *faults)
{
    uint64_t until_ns = clock_now_ns() + faults->duration_ns;
    for (uint64_t now_ns = clock_now_ns(); now_ns < until_ns && !atomic_load(faults->stop_wanted);
         now_ns = clock_now_ns()) {
        struct timespec pause = clock_timespec(min_u64(until_ns - now_ns, STOP_CHECK_NS));
        nanosleep(&pause, NULL);
    }
}

void faults_strike(struct faults *faults)
{
    struct mail mail = {
        .kind = faults->planned == INJECT_KILL ? MAIL_CRASH : MAIL_ISOLATE,
        .duration_ns = faults->duration_ns,
    };
    if (faults->planned == INJECT_FREEZE)
        stand_still(faults);
    else if (!mailbox_post(faults->outbox, &mail))
        return;
    faults->planned = INJECT_NONE;
}

static sigset_t stop_signals(void)
{
    sigset_t set;
    sigemptyset(&set);
    sigaddset(&set, SIGTERM);
    sigaddset(&set, SIGINT);
    return set;
}

/* Not setenv(), since other threads may be reading the environment. */
static char **environment_with(char *variable)
{
    size_t count = 0;
    while (environ[count] != NULL)
        count++;
    char **copy = calloc(count + 2, sizeof *copy);
    if (copy != NULL) {
        memcpy(copy, environ, count * sizeof *copy);
        copy[count] = variable;
    }
    return copy;
}

/*
 * This must be the main thread. Any other would take over the main one's id as it execs, and then
 * the kernel would not mark the mutexes that it holds under its old id.
 */
static void run_again(void)
{
    char variable[64];
    (void)snprintf(variable, sizeof variable, DOWN_VARIABLE "=%" PRIu64, crash.down_ns);
    char **environment = environment_with(variable);
    if (environment == NULL) {
        log_line("the injected kill is called off: cannot copy this process's command line");
        return;
    }
    log_close();
    execve("/proc/self/exe", crash.argv, environment);
    dprintf(STDERR_FILENO, "batond: cannot start again after an injected kill: %s\n",
            strerror(errno));
    _exit(EXIT_FAILURE);
}

static void on_closed(uv_handle_t *timer)
{
    (void)timer;
    crash.due = false;
}

static void on_time(uv_timer_t *timer)
{
    /* Blocked signals stay pending across the exec, so no request to stop is lost. */
    sigset_t stops = stop_signals();
    pthread_sigmask(SIG_BLOCK, &stops, NULL);
    if (signals_want_stop())
        log_line("the injected kill is called off: this member is stopping");
    else
        run_again();
    pthread_sigmask(SIG_UNBLOCK, &stops, NULL);
    uv_close((uv_handle_t *)timer, on_closed);
}

void faults_crash_soon(uv_loop_t *loop, uint64_t down_ns)
{
    crash.down_ns = down_ns;
    if (crash.due)
        return;
    crash.due = true;
    uv_update_time(loop);
    uv_timer_init(loop, &crash.timer);
    uv_timer_start(&crash.timer, on_time, ANSWER_GRACE_MS, 0);
}

void faults_stay_down(char **argv)
{
    crash.argv = argv;
    const char *text = getenv(DOWN_VARIABLE);
    if (text == NULL)
        return;
    struct timespec down = clock_timespec(min_u64(strtoull(text, NULL, 10), MAX_FAULT_NS));
    unsetenv(DOWN_VARIABLE);
    closefrom(STDERR_FILENO + 1); /* not every library opens its sockets close-on-exec */
    prctl(PR_SET_NAME, program_invocation_short_name); /* or ps would show "exe" */

    /* A request to stop cuts the time short, and stays pending until the daemon can serve it. */
    sigset_t stops = stop_signals();
    int number = sigtimedwait(&stops, NULL, &down);
    if (number > 0)
        kill(getpid(), number);
}
