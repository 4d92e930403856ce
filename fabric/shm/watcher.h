/* A thread that sleeps on a peer's crash mark, and rings our doorbell when it is set. */
#ifndef BATON_FABRIC_SHM_WATCHER_H
#define BATON_FABRIC_SHM_WATCHER_H

#include <stdatomic.h>

#include "fabric/beacon.h"

struct watcher {
    const struct beacon *beacon; /* NULL unless started */
    int bell;
    atomic_bool stopping;
    pthread_t thread;
};

int watcher_start(struct watcher *watcher, const struct beacon *beacon, int bell,
                  struct error *error);

/* Does nothing unless started. */
void watcher_stop(struct watcher *watcher);

#endif
