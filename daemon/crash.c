#include "daemon/crash.h"

#include <errno.h>
#include <fcntl.h>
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

#define DOWN_VARIABLE "BATOND_DOWN_NS"
#define ANSWER_GRACE_MS 1
#define MAX_WORDS 64
#define MAX_LINE_BYTES (16 * KIB)

static struct {
    uv_timer_t timer;
    bool due;
    uint64_t down_ns;
} crash;

static sigset_t stop_signals(void)
{
    sigset_t set;
    sigemptyset(&set);
    sigaddset(&set, SIGTERM);
    sigaddset(&set, SIGINT);
    return set;
}

static bool read_command_line(char line[MAX_LINE_BYTES], char *words[MAX_WORDS])
{
    int file = open("/proc/self/cmdline", O_RDONLY | O_CLOEXEC);
    if (file < 0)
        return false;
    ssize_t length = read(file, line, MAX_LINE_BYTES);
    close(file);
    if (length <= 0 || length == MAX_LINE_BYTES || line[length - 1] != '\0')
        return false;
    size_t count = 0;
    for (char *at = line; at < line + length; at += strlen(at) + 1) {
        if (count == MAX_WORDS - 1)
            return false;
        words[count++] = at;
    }
    words[count] = NULL;
    return true;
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
    char line[MAX_LINE_BYTES];
    char *words[MAX_WORDS];
    char variable[64];
    (void)snprintf(variable, sizeof variable, DOWN_VARIABLE "=%" PRIu64, crash.down_ns);
    char **environment = read_command_line(line, words) ? environment_with(variable) : NULL;
    if (environment == NULL) {
        log_line("the injected kill is called off: cannot copy this process's command line");
        return;
    }
    log_close();
    execve("/proc/self/exe", words, environment);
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

void crash_soon(uv_loop_t *loop, uint64_t down_ns)
{
    crash.down_ns = down_ns;
    if (crash.due)
        return;
    crash.due = true;
    uv_update_time(loop);
    uv_timer_init(loop, &crash.timer);
    uv_timer_start(&crash.timer, on_time, ANSWER_GRACE_MS, 0);
}

void crash_stay_down(void)
{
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
