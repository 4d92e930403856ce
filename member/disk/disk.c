#include "member/disk/disk.h"

#include "common/base/invariant.h"

void disk_submit(struct disk *disk, struct disk_job *job, enum job_kind kind,
                 void (*done)(void *owner), void *owner)
{
    assert(!job->busy && disk->outstanding < MEMBER_MAX_JOBS);
    job->kind = kind;
    job->store = disk->store;
    job->done = done;
    job->owner = owner;
    job->busy = true;
    disk->outstanding++;
    disk->context->host.submit(disk->context->host.context, job);
}

void disk_finish(struct disk *disk, struct disk_job *job)
{
    struct context *context = disk->context;
    if (disk_seems_hung(disk) || context->stop != STOP_NOT_ASKED)
        context_ready(context, WORK_ROLE);
    job->busy = false;
    disk->outstanding--;
    disk->stuck_ns = 0;
    if (job->kind == JOB_READ)
        disk->read_ns = context->now_ns;
    /* After a failed sync the page cache cannot be believed. Only a restart finds the truth. */
    if (job->result == STORE_FAILED)
        context_fail(context, "the disk failed", job->error.text);
    if (context->life == MEMBER_RUNNING)
        job->done(job->owner);
}

void disk_tick(struct disk *disk)
{
    if (disk->outstanding > 0)
        disk->stuck_ns += disk->context->settings.heartbeat_ns;
}

void disk_note_fullness(struct disk *disk, const struct disk_job *job)
{
    if (disk->is_full == (job->result == STORE_FULL))
        return;
    disk->is_full = !disk->is_full;
    context_ready(disk->context, WORK_ROLE);
    if (disk->is_full)
        context_note(disk->context, "the disk is full (%s): free some space, or trim the log",
                     job->error.text);
    else
        context_note(disk->context, "the disk has room again");
}
