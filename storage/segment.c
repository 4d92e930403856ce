#include "storage/segment.h"

#define MARK_BODY_BYTES (sizeof(struct stored_mark) - sizeof(struct envelope))

enum store_result segment_open(struct io *io, struct segment *segment, uint64_t lineage,
                               struct log_point start)
{
    segment->lineage = lineage;
    segment->start = start;
    segment->commit = (struct log_point){0};
    segment->filled_to = segment->near_at = 0;
    return io_open(io, &segment->file, segment_name(lineage, start).text);
}

enum store_result segment_create(struct io *io, struct segment *segment, uint64_t lineage,
                                 struct log_point start)
{
    segment->lineage = lineage;
    segment->start = start;
    segment->commit = (struct log_point){0};
    segment->filled_to = segment->near_at = 0;
    return io_create(io, &segment->file, segment_name(lineage, start).text);
}

static void fill_slot(struct mark_slot *slot, const struct segment *segment, struct log_point mark,
                      uint64_t sequence)
{
    struct stored_mark stored = {
        .lineage = segment->lineage,
        .start = segment->start,
        .mark = mark,
        .near_at = segment->near_at,
        .commit = segment->commit.position < mark.position ? segment->commit : mark};
    envelope_seal(&stored.envelope, MARK_MAGIC, MARK_BODY_BYTES, sequence);
    *slot = (struct mark_slot){.copies = {stored, stored}};
}

enum store_result segment_write_header(struct io *io, struct segment *segment,
                                       struct log_point mark)
{
    struct mark_slot header[SEGMENT_HEADER_BYTES / sizeof(struct mark_slot)] = {0};
    segment->filled_to = segment->near_at = 0;
    fill_slot(&header[0], segment, mark, 0);
    fill_slot(&header[1], segment, mark, 1);
    segment->mark_sequence = 1;
    return io_write(io, &segment->file, 0, slice_of(header, sizeof header));
}

static bool belongs_to(const struct stored_mark *stored, const struct segment *segment)
{
    return stored->envelope.length == MARK_BODY_BYTES && stored->lineage == segment->lineage &&
           memcmp(&stored->start, &segment->start, sizeof stored->start) == 0;
}

enum store_result segment_read_mark(struct io *io, struct segment *segment, struct log_point *mark)
{
    struct mark_slot slots[2] = {0};
    size_t length = sizeof slots;
    TRY(must(io_read(io, &segment->file, 0, slots, &length)));

    const struct stored_mark *newest = NULL;
    for (size_t i = 0; i < 4; i++) {
        const struct stored_mark *stored = &slots[i / 2].copies[i % 2];
        if (!envelope_is_intact(&stored->envelope, MARK_MAGIC, sizeof *stored))
            continue;
        TRY(io_check_version(io, &segment->file, &stored->envelope));
        if (belongs_to(stored, segment) &&
            (newest == NULL || stored->envelope.sequence > newest->envelope.sequence))
            newest = stored;
    }
    if (newest == NULL) {
        error_set(&io->error, "the header of %s/%s is damaged", io->files->folder,
                  segment->file.name.text);
        return STORE_DAMAGED;
    }
    segment->mark_sequence = newest->envelope.sequence;
    segment->commit = newest->commit;
    segment->near_at = newest->near_at;
    *mark = newest->mark;
    return STORE_OK;
}

static enum store_result write_slot(struct io *io, const struct segment *segment,
                                    struct log_point mark, uint64_t sequence)
{
    struct mark_slot slot;
    fill_slot(&slot, segment, mark, sequence);
    return io_write(io, &segment->file, sequence % 2 * sizeof slot, slice_of(&slot, sizeof slot));
}

enum store_result segment_write_mark(struct io *io, struct segment *segment, struct log_point mark)
{
    TRY(write_slot(io, segment, mark, segment->mark_sequence + 1));
    segment->mark_sequence++;
    return STORE_OK;
}

enum store_result segment_rewrite_mark(struct io *io, const struct segment *segment,
                                       struct log_point mark)
{
    return write_slot(io, segment, mark, segment->mark_sequence);
}

uint64_t segment_place_near_slot(const struct segment *segment, uint64_t tail)
{
    uint64_t block_end = tail + DISK_BLOCK_BYTES - segment_offset(segment, tail) % DISK_BLOCK_BYTES;
    uint64_t place = block_end - sizeof(struct near_slot);
    return tail < place && block_end <= segment->filled_to ? place : 0;
}

/* It bears the header's sequence number, so it counts for nothing once that has moved on. */
enum store_result segment_write_near_mark(struct io *io, struct segment *segment,
                                          struct log_point mark)
{
    struct mark_slot slot;
    fill_slot(&slot, segment, mark, segment->mark_sequence);
    uint64_t position = segment->near_at + segment->near_marks++ % 2 * sizeof slot.copies;
    return io_write(io, &segment->file, segment_offset(segment, position),
                    slice_of(slot.copies, sizeof slot.copies));
}

enum store_result segment_read_near_mark(struct io *io, const struct segment *segment,
                                         struct near_mark *near)
{
    struct near_slot slot = {0};
    size_t length = sizeof slot;
    *near = (struct near_mark){0};
    if (segment->near_at == 0)
        return STORE_OK;
    TRY(must(
        io_read(io, &segment->file, segment_offset(segment, segment->near_at), &slot, &length)));
    /* The first half is written first, so filler there says that no mark has been. */
    near->is_destroyed = slot.copies[0][0].envelope.checksum != filler_at(segment->near_at);
    for (size_t i = 0; i < 4; i++) {
        const struct stored_mark *stored = &slot.copies[i / 2][i % 2];
        if (!envelope_is_intact(&stored->envelope, MARK_MAGIC, sizeof *stored) ||
            !belongs_to(stored, segment))
            continue;
        near->is_destroyed = false;
        if (stored->envelope.sequence == segment->mark_sequence &&
            stored->mark.position > near->mark.position) {
            near->mark = stored->mark;
            near->commit = stored->commit;
        }
    }
    return STORE_OK;
}
