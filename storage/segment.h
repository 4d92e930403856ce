/* One open segment file: a header that holds the mark, then the log's bytes from `start` on. */
#ifndef BATON_STORAGE_SEGMENT_H
#define BATON_STORAGE_SEGMENT_H

#include "storage/io.h"

struct segment {
    struct file file;
    uint64_t lineage;
    struct log_point start;
    struct log_point commit; /* a committed point of the log, to go with the next mark */
    uint64_t mark_sequence;  /* of the mark last read or written; its low bit is the slot */
};

static inline uint64_t segment_offset(const struct segment *segment, uint64_t position)
{
    return SEGMENT_HEADER_BYTES + (position - segment->start.position);
}

/* These two first close whatever `segment` held. Neither touches the header. */
enum store_result segment_open(struct io *io, struct segment *segment, uint64_t lineage,
                               struct log_point start);
enum store_result segment_create(struct io *io, struct segment *segment, uint64_t lineage,
                                 struct log_point start);

/* Fills both slots at once, so it is only for a segment that is not yet the newest. */
enum store_result segment_write_header(struct io *io, struct segment *segment,
                                       struct log_point mark);

/* STORE_DAMAGED if the header has no intact mark. */
enum store_result segment_read_mark(struct io *io, struct segment *segment, struct log_point *mark);

/* Writes the older slot. The newer one must have been synced, for a tear to fall back on. */
enum store_result segment_write_mark(struct io *io, struct segment *segment, struct log_point mark);

/* Writes the mark just read back to its own slot. */
enum store_result segment_rewrite_mark(struct io *io, const struct segment *segment,
                                       struct log_point mark);

#endif
