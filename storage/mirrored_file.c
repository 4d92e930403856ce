#include "storage/mirrored_file.h"

#include <stdio.h>
#include <stdlib.h>

struct mirrored_file mirrored_named(const char *name, uint32_t magic)
{
    struct mirrored_file mirrored = {.magic = magic};
    (void)snprintf(mirrored.name.text, sizeof mirrored.name.text, "%s", name);
    return mirrored;
}

void mirrored_close(struct io *io, struct mirrored_file *mirrored)
{
    io_close(io, &mirrored->file);
    free(mirrored->copy);
    mirrored->copy = NULL;
}

static size_t copy_bytes(const struct mirrored_file *mirrored)
{
    return sizeof *mirrored->copy + mirrored->copy->length;
}

/* Takes the copy in `half` if it is intact and the newest so far. STORE_DAMAGED: unreadable. */
static enum store_result load_half(struct io *io, struct mirrored_file *mirrored, unsigned half,
                                   uint64_t size)
{
    uint64_t offset = half * (size / 2);
    struct envelope envelope;
    size_t length = sizeof envelope;
    TRY(io_read(io, &mirrored->file, offset, &envelope, &length));
    if (length < sizeof envelope || envelope.magic != mirrored->magic || envelope.length > size)
        return STORE_OK;

    length += envelope.length;
    struct envelope *copy = malloc(length);
    if (copy == NULL)
        return io_out_of_memory(io);
    enum store_result result = io_read(io, &mirrored->file, offset, copy, &length);
    if (result == STORE_OK && envelope_is_intact(copy, mirrored->magic, length)) {
        result = io_check_version(io, &mirrored->file, copy);
        if (mirrored->copy == NULL || copy->sequence > mirrored->copy->sequence) {
            free(mirrored->copy);
            mirrored->copy = copy;
            mirrored->loaded_half = half;
            return result;
        }
    }
    free(copy);
    return result;
}

enum store_result mirrored_load(struct io *io, struct mirrored_file *mirrored)
{
    enum store_result opened = io_open(io, &mirrored->file, mirrored->name.text);
    if (opened != STORE_OK)
        return opened == STORE_DAMAGED ? STORE_OK : STORE_FAILED;
    uint64_t size = 0;
    TRY(io_size(io, &mirrored->file, &size));

    bool unreadable = false;
    for (unsigned half = 0; half < 2; half++) {
        enum store_result result = load_half(io, mirrored, half, size);
        if (result == STORE_FAILED)
            return result;
        unreadable |= result == STORE_DAMAGED;
    }
    /* A read error may pass, so it is no proof that the value is gone. */
    if (mirrored->copy == NULL)
        return unreadable ? STORE_FAILED : STORE_OK;
    if (size % (2 * DISK_BLOCK_BYTES) == 0 && copy_bytes(mirrored) <= size / 2)
        mirrored->half_bytes = size / 2;
    return STORE_OK;
}

static enum store_result write_half(struct io *io, const struct mirrored_file *mirrored,
                                    unsigned half)
{
    return io_write(io, &mirrored->file, half * mirrored->half_bytes,
                    slice_of(mirrored->copy, copy_bytes(mirrored)));
}

static enum store_result overwrite(struct io *io, const struct mirrored_file *mirrored,
                                   unsigned first_half)
{
    TRY(write_half(io, mirrored, first_half));
    TRY(io_sync(io, &mirrored->file));
    TRY(must(write_half(io, mirrored, 1 - first_half)));
    return io_sync(io, &mirrored->file);
}

static enum store_result write_draft(struct io *io, struct mirrored_file *draft)
{
    TRY(io_create(io, &draft->file, DRAFT_NAME));
    TRY(io_allocate(io, &draft->file, 2 * draft->half_bytes));
    TRY(write_half(io, draft, 0));
    TRY(write_half(io, draft, 1));
    return io_sync(io, &draft->file);
}

/* Puts a new file in place, with room for a copy of `bytes` to double and more. */
static enum store_result replace(struct io *io, struct mirrored_file *mirrored, size_t bytes)
{
    uint64_t blocks = (2 * bytes + DISK_BLOCK_BYTES - 1) / DISK_BLOCK_BYTES + 1;
    struct mirrored_file draft = {.copy = mirrored->copy, .half_bytes = blocks * DISK_BLOCK_BYTES};
    enum store_result result = write_draft(io, &draft);
    if (result == STORE_OK)
        result = io_rename(io, DRAFT_NAME, mirrored->name.text);
    if (result != STORE_OK) {
        io_close(io, &draft.file);
        return result == STORE_FULL && io_remove(io, DRAFT_NAME) == STORE_OK ? STORE_FULL
                                                                             : STORE_FAILED;
    }
    io_close(io, &mirrored->file);
    mirrored->file = draft.file;
    mirrored->file.name = mirrored->name;
    mirrored->half_bytes = draft.half_bytes;
    return io_sync_folder(io);
}

/*
 * Even two good copies are rewritten: after a failed sync they may be good only in the page cache.
 * The loaded one goes first, since writing the same bytes over it cannot spoil it.
 */
enum store_result mirrored_mend(struct io *io, struct mirrored_file *mirrored)
{
    if (mirrored->copy == NULL)
        return STORE_OK;
    if (mirrored->half_bytes > 0)
        return must(overwrite(io, mirrored, mirrored->loaded_half));
    /* The file has lost its shape. Without room for another, one copy must do until a save. */
    return replace(io, mirrored, copy_bytes(mirrored)) == STORE_FAILED ? STORE_FAILED : STORE_OK;
}

enum store_result mirrored_save(struct io *io, struct mirrored_file *mirrored, const void *body,
                                size_t length)
{
    struct envelope *copy = malloc(sizeof *copy + length);
    if (copy == NULL)
        return io_out_of_memory(io);
    if (length > 0)
        memcpy(copy + 1, body, length);
    envelope_seal(copy, mirrored->magic, length,
                  mirrored->copy == NULL ? 1 : mirrored->copy->sequence + 1);
    struct envelope *previous = mirrored->copy;
    mirrored->copy = copy;
    enum store_result result = copy_bytes(mirrored) <= mirrored->half_bytes
                                   ? overwrite(io, mirrored, 0)
                                   : replace(io, mirrored, copy_bytes(mirrored));
    /* A refused value must not reach the disk later, by way of mirrored_make_room(). */
    mirrored->copy = result == STORE_FULL ? previous : copy;
    free(result == STORE_FULL ? copy : previous);
    return result;
}

enum store_result mirrored_make_room(struct io *io, struct mirrored_file *mirrored, size_t length)
{
    size_t bytes = max_u64(sizeof *mirrored->copy + length, copy_bytes(mirrored));
    return bytes <= mirrored->half_bytes ? STORE_OK : replace(io, mirrored, bytes);
}

struct store_history mirrored_body(const struct mirrored_file *mirrored)
{
    return mirrored->copy != NULL
               ? (struct store_history){mirrored->copy + 1, mirrored->copy->length}
               : (struct store_history){0};
}
