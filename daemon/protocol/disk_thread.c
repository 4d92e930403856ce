#include "daemon/protocol/disk_thread.h"

#include "common/base/invariant.h"
#include "storage/posix_files.h"

/* False once the thread is to stop and no job is left. */
static bool await_job(struct disk_thread *disk, uint64_t number)
{
    for (;;) {
        bool stopping = atomic_load(&disk->stopping);
        if (atomic_load_explicit(&disk->submitted, memory_order_acquire) != number)
            return true;
        if (stopping)
            return false;
        waker_rest(&disk->waker);
        if (atomic_load(&disk->submitted) == number && !atomic_load(&disk->stopping))
            waker_wait(&disk->waker);
        waker_rise(&disk->waker);
    }
}

/* Where processors are few, commits would otherwise wait behind a large write that nobody needs
 * yet. */
static void run_job(struct disk_job *job)
{
    if (disk_job_leisurely_bytes(job) > LEISURELY_WRITE_BYTES) {
        thread_begin_leisure();
        thread_give_way(); /* it was woken as an urgent thread, ahead of others */
    }
    disk_job_run(job);
    if (thread_is_at_leisure())
        thread_set_urgent(true);
}

static void *run_jobs(void *argument)
{
    struct disk_thread *disk = argument;
    thread_set_urgent(true);
    for (uint64_t number = 0; await_job(disk, number); number++) {
        run_job(disk->jobs[number % MEMBER_MAX_JOBS]);
        atomic_store_explicit(&disk->finished, number + 1, memory_order_release);
        waker_ring(disk->owner);
    }
    return NULL;
}

int disk_thread_start(struct disk_thread *disk, struct waker *owner, struct error *error)
{
    *disk = (struct disk_thread){.owner = owner};
    if (waker_open(&disk->waker, error) != 0)
        return -1;
    if (thread_start(&disk->thread, "baton-disk", run_jobs, disk, error) != 0) {
        waker_close(&disk->waker);
        return -1;
    }
    return 0;
}

void disk_thread_stop(struct disk_thread *disk)
{
    atomic_store(&disk->stopping, true);
    waker_ring(&disk->waker);
    pthread_join(disk->thread, NULL);
    waker_close(&disk->waker);
}

void disk_thread_submit(struct disk_thread *disk, struct disk_job *job)
{
    uint64_t number = atomic_load_explicit(&disk->submitted, memory_order_relaxed);
    assert(number - disk->collected < MEMBER_MAX_JOBS);
    disk->jobs[number % MEMBER_MAX_JOBS] = job;
    atomic_store_explicit(&disk->submitted, number + 1, memory_order_release);
    waker_ring(&disk->waker);
}
