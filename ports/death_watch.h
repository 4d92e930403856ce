/*
 * A thread that sleeps on the crash mark of a local client with a bound lease, and shuts the
 * session's socket down at that client's death. The kernel would close it only after it has freed
 * the client's memory, and not at all while a forked child has it.
 *
 * It only hastens the session's end, at which the protocol thread judges the mark. Both calls are
 * the main thread's, so that no commit waits for a thread to start or end.
 */
#ifndef BATON_PORTS_DEATH_WATCH_H
#define BATON_PORTS_DEATH_WATCH_H

#include "common/base/thread.h"
#include "common/wire/session.h"

/* Starts zeroed. */
struct death_watch {
    pthread_t thread;
    bool is_started;
    atomic_bool is_stopping;
    struct session_page *page;
    int socket;
};

/* Once for each session. The page and the socket must last until it is stopped. */
void death_watch_start(struct death_watch *watch, struct session_page *page, int socket);

/* Fine if it was never started. */
void death_watch_stop(struct death_watch *watch);

#endif
