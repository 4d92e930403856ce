#include "member/machines/playback.h"

#define RING_PIECE_BYTES (32 * KIB)
#define DISK_PIECE_BYTES (512 * KIB)
#define BYTES_PER_UNIT 1024

void playback_move(struct playback *playback, struct log_point to)
{
    playback->records = (struct cursor){.at = to};
    playback->wants_read = playback->is_damaged = playback->stays_damaged = false;
    playback->damage = (struct damage_wait){0};
}

/* A follower's leader may be writing over those bytes, and then they fail their checksums. */
static bool copy_from_ring(struct playback *playback, uint64_t *budget)
{
    const struct log *log = playback->context->log;
    struct log_point at = playback_at(playback);
    uint64_t committed = log->commit.position - at.position;
    if (log->tail.position - at.position > log->ring.size)
        return false;
    struct record first = log_record_at(log, at);
    snapshot_pin(&first);
    uint64_t length = min_u64(committed, max_u64(RING_PIECE_BYTES, record_size(first.length)));
    length = min_u64(length, log->write_span);
    ring_read(&log->ring, at.position, playback->reader.buffer, length);
    snapshot_pin(playback->reader.buffer);
    *budget -= min_u64(*budget, length / BYTES_PER_UNIT);

    struct cursor copy = cursor_in_bytes(playback->reader.buffer, length, at);
    if (length < committed || at.position < replica_ring_start(playback->context->replica))
        copy.end = cursor_checked_end(copy).position;
    playback->records = copy;
    return copy.end > at.position;
}

static void read_from_disk(struct playback *playback)
{
    const struct context *context = playback->context;
    const struct log *log = context->log;
    if (context->now_ns < playback->retry_at_ns || context->stop == STOP_SEALING ||
        !log_is_stored(log, playback_at(playback)))
        return;
    struct read_order order = {.from = playback_at(playback),
                               .limit = min_u64(log->commit.position, log_stored(log).position),
                               .usual_bytes = DISK_PIECE_BYTES};
    playback->wants_read = true;
    reader_start(&playback->reader, order, true);
}

bool playback_load(struct playback *playback, uint64_t *budget)
{
    if (cursor_load(&playback->records))
        return true;
    if (playback->reader.job.busy ||
        playback_at(playback).position >= playback->context->log->commit.position)
        return false;
    if (copy_from_ring(playback, budget))
        return cursor_load(&playback->records);
    read_from_disk(playback);
    return false;
}

static void read_done(void *owner, struct log_reader *reader)
{
    struct playback *playback = owner;
    struct context *context = playback->context;
    context_ready(context, playback->work);
    if (!playback->wants_read || !reader_is_current(reader))
        return;
    playback->is_damaged = reader->job.result == STORE_DAMAGED;
    if (!playback->is_damaged)
        playback->damage = (struct damage_wait){0};
    playback->stays_damaged =
        playback->is_damaged && damage_wait_is_over(&playback->damage, context);
    if (reader->job.result == STORE_OK &&
        reader->job.read.end.position > reader->job.read.from.position)
        playback->records = reader_records(reader);
    else
        playback->retry_at_ns = context->now_ns + context->settings.heartbeat_ns;
}

void playback_init(struct playback *playback, struct repair *repair, uint8_t *buffer, unsigned work)
{
    *playback = (struct playback){
        repair->context, {repair, .done = read_done, .owner = playback}, .work = work};
    playback->reader.buffer = buffer;
}
