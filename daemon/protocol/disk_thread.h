/* The disk thread. The protocol thread hands it jobs and takes them back, in order. */
#ifndef BATON_DAEMON_PROTOCOL_DISK_THREAD_H
#define BATON_DAEMON_PROTOCOL_DISK_THREAD_H

#include <stdalign.h>

#include "common/base/thread.h"
#include "member/member.h"

/* Three counters chase each other round one array, and each has a single writer. */
struct disk_thread {
    alignas(128) _Atomic uint64_t submitted;
    atomic_bool stopping;
    struct disk_job *jobs[MEMBER_MAX_JOBS];
    struct waker waker;
    struct waker *owner;
    pthread_t thread;
    alignas(128) _Atomic uint64_t finished;
    alignas(128) uint64_t collected;
};

/* `owner` is rung whenever a job has finished. */
int disk_thread_start(struct disk_thread *disk, struct waker *owner, struct error *error);

/* Waits for the jobs that were submitted. */
void disk_thread_stop(struct disk_thread *disk);

void disk_thread_submit(struct disk_thread *disk, struct disk_job *job);

/* The acquire makes a job's results visible to its owner. */
static inline bool disk_thread_has_finished(const struct disk_thread *disk)
{
    return atomic_load_explicit(&disk->finished, memory_order_acquire) != disk->collected;
}

/* Only after disk_thread_has_finished(). */
static inline struct disk_job *disk_thread_collect(struct disk_thread *disk)
{
    return disk->jobs[disk->collected++ % MEMBER_MAX_JOBS];
}

#endif
