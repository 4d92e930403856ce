/*
 * A value kept in both halves of a file.
 *
 * A save writes and syncs one half, then the other. So a crash spoils at most one, and once the
 * save returns either is right: damage to one copy never brings back an older value.
 */
#ifndef BATON_STORAGE_TWIN_H
#define BATON_STORAGE_TWIN_H

#include "storage/io.h"

struct twin {
    struct file_name name;
    uint32_t magic;
    struct file file;      /* closed if there is none */
    uint64_t half_bytes;   /* zero if the file cannot be overwritten in place */
    struct envelope *copy; /* the value loaded or being saved; NULL if there is none */
    unsigned loaded_half;
};

struct twin twin_named(const char *name, uint32_t magic);
void twin_close(struct io *io, struct twin *twin);

/* Reads the newest intact copy, if there is one, and writes nothing. */
enum store_result twin_load(struct io *io, struct twin *twin);

/* Makes what was loaded durable in both halves. Must come before acting on it, and any save. */
enum store_result twin_mend(struct io *io, struct twin *twin);

/* Atomic and durable. Needs space only for a new file, or a value that has outgrown its half. */
enum store_result twin_save(struct io *io, struct twin *twin, const void *body, size_t length);

/* Sees to it that saving a body of `length` will need no space. The twin must have a value. */
enum store_result twin_make_room(struct io *io, struct twin *twin, size_t length);

/* Copies out the loaded body, if there is one and it has exactly this length. */
bool twin_get(const struct twin *twin, void *body, size_t length);

#endif
