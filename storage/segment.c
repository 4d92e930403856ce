#include "storage/segment.h"

#define MARK_BODY_BYTES (sizeof(struct stored_mark) - sizeof(struct envelope))

enum store_result segment_open(struct io *io, struct segment *segment, uint64_t lineage,
                               struct log_point start)
{
    segment->lineage = lineage;
    segment->start = start;
    segment->commit = (struct log_point){0};
    return io_open(io, &segment->file, segment_name(lineage, start).text);
}

enum store_result segment_create(struct io *io, struct segment *segment, uint64_t lineage,
                                 struct log_point start)
{
    segment->lineage = lineage;
    segment->start = start;
    segment->commit = (struct log_point){0};
    return io_create(io, &segment->file, segment_name(lineage, start).text);
}

static void fill_slot(struct mark_slot *slot, const struct segment *segment, struct log_point mark,
                      uint64_t sequence)
{
    struct stored_mark stored = {
        .lineage = segment->lineage,
        .start = segment->start,
        .mark = mark,
        .commit = segment->commit.position < mark.position ? segment->commit : mark};
    envelope_seal(&stored.envelope, MARK_MAGIC, MARK_BODY_BYTES, sequence);
    *slot = (struct mark_slot){.copies = {stored, stored}};
}

enum store_result segment_write_header(struct io *io, struct segment *segment,
                                       struct log_point mark)
{
    struct mark_slot header[SEGMENT_HEADER_BYTES / sizeof(struct mark_slot)] = {0};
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
