/*
 * A value kept in both halves of a file.
 *
 * A save writes and syncs one half, then the other. So a crash spoils at most one, and once the
 * save returns either is right: damage to one copy never brings back an older value.
 */
#ifndef BATON_STORAGE_MIRRORED_FILE_H
#define BATON_STORAGE_MIRRORED_FILE_H

#include "storage/io.h"

struct mirrored_file {
    struct file_name name;
    uint32_t magic;
    struct file file;      /* closed if there is none */
    uint64_t half_bytes;   /* zero if the file cannot be overwritten in place */
    struct envelope *copy; /* the value loaded or being saved; NULL if there is none */
    unsigned loaded_half;
};

struct mirrored_file mirrored_named(const char *name, uint32_t magic);
void mirrored_close(struct io *io, struct mirrored_file *mirrored);

/* Reads the newest intact copy, if there is one, and writes nothing. */
enum store_result mirrored_load(struct io *io, struct mirrored_file *mirrored);

/* Makes what was loaded durable in both halves. Must come before acting on it, and any save. */
enum store_result mirrored_mend(struct io *io, struct mirrored_file *mirrored);

/* Atomic and durable. Needs space only for a new file, or a value that has outgrown its half. */
enum store_result mirrored_save(struct io *io, struct mirrored_file *mirrored, const void *body,
                                size_t length);

/* Sees to it that saving a body of `length` will need no space. The file must have a value. */
enum store_result mirrored_make_room(struct io *io, struct mirrored_file *mirrored, size_t length);

/* The value, which is good until the next save. Empty if there is none. */
struct store_history mirrored_body(const struct mirrored_file *mirrored);

#endif
