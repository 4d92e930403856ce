#include "member/disk/reader.h"

static uint64_t changes_of(const struct log_reader *reader)
{
    const struct log *log = reader->repair->context->log;
    return log->cuts + log->retractions;
}

bool reader_is_current(const struct log_reader *reader)
{
    return !reader->job.busy && reader->changes == changes_of(reader);
}

static void read_done(void *owner)
{
    struct log_reader *reader = owner;
    if (reader->job.result == STORE_DAMAGED && reader->is_proven && reader_is_current(reader))
        repair_damage_at(reader->repair, reader->job.read.from);
    reader->done(reader->owner, reader);
}

void reader_start(struct log_reader *reader, struct read_order order, bool is_proven)
{
    order.buffer = reader->buffer;
    order.capacity = reader->repair->context->log->write_span;
    reader->job.read = order;
    reader->is_proven = is_proven;
    reader->changes = changes_of(reader);
    disk_submit(reader->repair->disk, &reader->job, JOB_READ, read_done, reader);
}

struct cursor reader_records(const struct log_reader *reader)
{
    const struct read_order *read = &reader->job.read;
    if (!reader_is_current(reader) || reader->job.result != STORE_OK)
        return (struct cursor){0};
    return cursor_in_bytes(reader->buffer, read->end.position - read->from.position, read->from);
}

bool damage_wait_is_over(struct damage_wait *wait, const struct context *context)
{
    wait->retry_at_ns = context->now_ns + context->settings.heartbeat_ns;
    if (wait->since_ns == 0)
        wait->since_ns = context->now_ns;
    return context->now_ns - wait->since_ns >= context_patience_ns(context) / 2;
}
