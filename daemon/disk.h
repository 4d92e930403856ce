/* The disk thread. The protocol thread hands it jobs and takes them back, in order. */
#ifndef BATON_DAEMON_DISK_H
#define BATON_DAEMON_DISK_H

#include <stdalign.h>

#include "daemon/node/node.h"
#include "daemon/thread.h"

/* Three counters chase each other round one array, and each has a single writer. */
struct disk {
    alignas(128) _Atomic uint64_t submitted;
    atomic_bool stopping;
    struct disk_job *jobs[NODE_MAX_JOBS];
    struct waker waker;
    struct waker *owner;
    pthread_t thread;
    alignas(128) _Atomic uint64_t finished;
    alignas(128) uint64_t collected;
};

/* `owner` is rung whenever a job has finished. */
int disk_start(struct disk *disk, struct waker *owner, struct error *error);

/* Waits for the jobs that were submitted. */
void disk_stop(struct disk *disk);

void disk_submit(struct disk *disk, struct disk_job *job);

/* The acquire makes a job's results visible to its owner. */
static inline bool disk_has_finished(const struct disk *disk)
{
    return atomic_load_explicit(&disk->finished, memory_order_acquire) != disk->collected;
}

/* Only after disk_has_finished(). */
static inline struct disk_job *disk_collect(struct disk *disk)
{
    return disk->jobs[disk->collected++ % NODE_MAX_JOBS];
}

#endif
