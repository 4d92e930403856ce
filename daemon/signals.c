/* Not uv_signal_t: the second signal must work while the loop's thread hangs on a disk. */
#include "daemon/signals.h"

#include <errno.h>
#include <signal.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <unistd.h>

static atomic_bool stop_wanted;
static atomic_bool reload_wanted;
static uv_async_t *_Atomic listener;

static void on_signal(int number)
{
    if (number == SIGHUP)
        atomic_store(&reload_wanted, true);
    else if (atomic_exchange(&stop_wanted, true))
        _exit(EXIT_FAILURE);
    int saved = errno;
    uv_async_t *async = atomic_load(&listener);
    if (async != NULL)
        uv_async_send(async);
    errno = saved;
}

void signals_catch(void)
{
    struct sigaction ignore = {.sa_handler = SIG_IGN};
    sigaction(SIGPIPE, &ignore, NULL);
    sigaction(SIGXFSZ, &ignore, NULL);

    struct sigaction catch = {.sa_handler = on_signal, .sa_flags = SA_RESTART};
    sigaction(SIGTERM, &catch, NULL);
    sigaction(SIGINT, &catch, NULL);
    sigaction(SIGHUP, &catch, NULL);

    sigset_t none;
    sigemptyset(&none);
    pthread_sigmask(SIG_SETMASK, &none, NULL);
}

void signals_notify(uv_async_t *async)
{
    atomic_store(&listener, async);
}

bool signals_want_stop(void)
{
    return atomic_load(&stop_wanted);
}

bool signals_take_reload(void)
{
    return atomic_exchange(&reload_wanted, false);
}
