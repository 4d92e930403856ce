/*
 * Streams one snapshot into the log, on a thread of its own. A second one keeps the turn while the
 * application is slow to freeze or to write.
 */
#ifndef BATON_CLIENT_MACHINE_SAVE_H
#define BATON_CLIENT_MACHINE_SAVE_H

#include <pthread.h>
#include <stdatomic.h>

#include "client/handle.h"

struct save {
    /* The caller sets these. The leader has given the turn to that id. */
    struct baton *client; /* the threads', until they are joined */
    const struct baton_machine_options *application;
    uint64_t id;
    struct snapshot_order order;
    uint64_t patience_ns; /* with an application that writes nothing */

    void *view; /* for the caller to release, unless it is NULL */
    bool client_spins;
    pthread_t thread;
    pthread_t turn_thread;
    atomic_bool is_abandoned;
    atomic_bool is_over;

    /* While `turn_thread` runs, the mutex guards the rest, and the handle. */
    pthread_mutex_t mutex;
    pthread_cond_t written;
    bool is_written;
    enum baton_code code; /* after a failure nothing more is sent */
    uint64_t offset;      /* of the chunk that is being filled */
    size_t filled;
    size_t capacity;    /* of that chunk */
    uint64_t rested_ns; /* when the next may be sent */
    uint8_t chunk[MACHINE_CHUNK_BYTES];
};

/* Freezes the state, and starts to save it. Failures set the handle's message. */
enum baton_code save_start(struct save *save);

static inline bool save_is_over(const struct save *save)
{
    return atomic_load_explicit(&save->is_over, memory_order_relaxed);
}

/* Has the application's writes fail from now on. */
static inline void save_abandon(struct save *save)
{
    atomic_store_explicit(&save->is_abandoned, true, memory_order_relaxed);
}

/* Waits for the thread. BATON_OK says that the snapshot is in the log, and is the machine's. */
enum baton_code save_join(struct save *save);

#endif
