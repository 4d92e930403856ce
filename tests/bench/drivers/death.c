/*
 * The least time in which one process can learn of another's death: from SIGKILL until a thread
 * that sleeps on the victim's crash mark runs again. The victim sleeps too, or with spin=1 spins.
 */
#include <pthread.h>
#include <signal.h>
#include <stdatomic.h>
#include <sys/mman.h>
#include <sys/wait.h>
#include <unistd.h>

#include "fabric/beacon.h"
#include "tests/bench/drivers/driver.h"

/* For both threads to fall asleep. */
#define SETTLE_US 2000

struct victim {
    pthread_mutex_t crash_mark;
    atomic_bool armed;
    uint64_t noticed_ns;
};

static _Noreturn void live(struct victim *victim, bool spins)
{
    struct error error;
    if (crash_mark_arm(&victim->crash_mark, &error) != 0)
        fail("%s", error.text);
    atomic_store(&victim->armed, true);
    for (;;) {
        if (!spins)
            pause();
    }
}

static void *watch(void *argument)
{
    struct victim *victim = argument;
    while (!crash_mark_is_set(&victim->crash_mark))
        crash_mark_wait(&victim->crash_mark);
    victim->noticed_ns = clock_now_ns();
    return NULL;
}

static uint64_t time_a_death(struct victim *victim, bool spins)
{
    atomic_store(&victim->armed, false);
    pid_t child = driver_fork();
    if (child == 0)
        live(victim, spins);
    while (!atomic_load(&victim->armed))
        need(waitpid(child, NULL, WNOHANG) == 0, "start a victim");
    pthread_t watcher;
    need(pthread_create(&watcher, NULL, watch, victim) == 0, "start a thread");
    usleep(SETTLE_US);
    uint64_t killed_ns = clock_now_ns();
    need(kill(child, SIGKILL) == 0 && pthread_join(watcher, NULL) == 0 &&
             waitpid(child, NULL, 0) == child,
         "kill the victim");
    return victim->noticed_ns - killed_ns;
}

int main(int count, char **arguments)
{
    (void)count;
    struct workload *workload = driver_start(arguments);
    workload->stamped = false;
    struct victim *victim =
        mmap(NULL, sizeof *victim, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
    need(victim != MAP_FAILED, "map memory");
    uint64_t began_ns = clock_now_ns();
    for (; workload->elapsed_ns < workload->duration_ns;
         workload->elapsed_ns = clock_now_ns() - began_ns)
        histogram_add(&workload->latencies, time_a_death(victim, workload->spins));
    return driver_finish(workload);
}
