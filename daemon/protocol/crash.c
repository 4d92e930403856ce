#include "daemon/protocol/crash.h"

#include <signal.h>
#include <stdatomic.h>
#include <unistd.h>

#include "common/base/clock.h"
#include "fabric/crash_mark.h"

#define MARK_PATIENCE_MS 100

static const int fatal_signals[] = {SIGABRT, SIGBUS, SIGFPE, SIGILL, SIGQUIT, SIGSEGV, SIGSYS};

static struct sigaction earlier[NSIG];
static pid_t protocol_thread;
static atomic_bool is_summoned;
static atomic_bool is_marked;

/* Peers take the mark to mean that the thread writes no more, so no other may set it. */
static void summon_protocol_thread(int number)
{
    atomic_store(&is_summoned, true);
    if (tgkill(getpid(), protocol_thread, number) != 0)
        return;
    struct timespec moment = clock_timespec(MILLISECOND);
    for (int waited = 0; waited < MARK_PATIENCE_MS && !atomic_load(&is_marked); waited++)
        nanosleep(&moment, NULL);
}

static void on_fatal_signal(int number, siginfo_t *details, void *context)
{
    if (gettid() != protocol_thread) {
        summon_protocol_thread(number);
    } else {
        crash_marks_set_own();
        atomic_store(&is_marked, true);
        while (atomic_load(&is_summoned))
            pause();
    }
    if ((earlier[number].sa_flags & SA_SIGINFO) != 0)
        earlier[number].sa_sigaction(number, details, context); /* a sanitizer's report */
    (void)signal(number, SIG_DFL);
    (void)raise(number);
    _exit(128 + number); /* a container's first process is deaf to its own signals */
}

void crash_catch_signals(void)
{
    protocol_thread = gettid();
    struct sigaction action = {.sa_sigaction = on_fatal_signal,
                               .sa_flags = SA_SIGINFO | SA_NODEFER | SA_ONSTACK};
    sigset_t caught;
    sigemptyset(&caught);
    for (size_t i = 0; i < sizeof fatal_signals / sizeof *fatal_signals; i++) {
        int number = fatal_signals[i];
        if (sigaction(number, NULL, &earlier[number]) == 0 && earlier[number].sa_handler != SIG_IGN)
            sigaction(number, &action, NULL);
        sigaddset(&caught, number);
    }
    pthread_sigmask(SIG_UNBLOCK, &caught, NULL);
}
