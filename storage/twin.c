#include "storage/twin.h"

#include <stdio.h>
#include <stdlib.h>

struct twin twin_named(const char *name, uint32_t magic)
{
    struct twin twin = {.magic = magic};
    (void)snprintf(twin.name.text, sizeof twin.name.text, "%s", name);
    return twin;
}

void twin_close(struct io *io, struct twin *twin)
{
    io_close(io, &twin->file);
    free(twin->copy);
    twin->copy = NULL;
}

static size_t copy_bytes(const struct twin *twin)
{
    return sizeof *twin->copy + twin->copy->length;
}

/* Takes the copy in `half` if it is intact and the newest so far. STORE_DAMAGED: unreadable. */
static enum store_result load_half(struct io *io, struct twin *twin, unsigned half, uint64_t size)
{
    uint64_t offset = half * (size / 2);
    struct envelope envelope;
    size_t length = sizeof envelope;
    TRY(io_read(io, &twin->file, offset, &envelope, &length));
    if (length < sizeof envelope || envelope.magic != twin->magic || envelope.length > size)
        return STORE_OK;

    length += envelope.length;
    struct envelope *copy = malloc(length);
    if (copy == NULL)
        return io_out_of_memory(io);
    enum store_result result = io_read(io, &twin->file, offset, copy, &length);
    if (result == STORE_OK && envelope_is_intact(copy, twin->magic, length)) {
        result = io_check_version(io, &twin->file, copy);
        if (twin->copy == NULL || copy->sequence > twin->copy->sequence) {
            free(twin->copy);
            twin->copy = copy;
            twin->loaded_half = half;
            return result;
        }
    }
    free(copy);
    return result;
}

enum store_result twin_load(struct io *io, struct twin *twin)
{
    enum store_result opened = io_open(io, &twin->file, twin->name.text);
    if (opened != STORE_OK)
        return opened == STORE_DAMAGED ? STORE_OK : STORE_FAILED;
    uint64_t size = 0;
    TRY(io_size(io, &twin->file, &size));

    bool unreadable = false;
    for (unsigned half = 0; half < 2; half++) {
        enum store_result result = load_half(io, twin, half, size);
        if (result == STORE_FAILED)
            return result;
        unreadable |= result == STORE_DAMAGED;
    }
    /* A read error may pass, so it is no proof that the value is gone. */
    if (twin->copy == NULL)
        return unreadable ? STORE_FAILED : STORE_OK;
    if (size % (2 * DISK_BLOCK_BYTES) == 0 && copy_bytes(twin) <= size / 2)
        twin->half_bytes = size / 2;
    return STORE_OK;
}

static enum store_result write_half(struct io *io, const struct twin *twin, unsigned half)
{
    return io_write(io, &twin->file, half * twin->half_bytes,
                    slice_of(twin->copy, copy_bytes(twin)));
}

static enum store_result overwrite(struct io *io, const struct twin *twin, unsigned first_half)
{
    TRY(write_half(io, twin, first_half));
    TRY(io_sync(io, &twin->file));
    TRY(must(write_half(io, twin, 1 - first_half)));
    return io_sync(io, &twin->file);
}

static enum store_result write_draft(struct io *io, struct twin *draft)
{
    TRY(io_create(io, &draft->file, DRAFT_NAME));
    TRY(io_allocate(io, &draft->file, 2 * draft->half_bytes));
    TRY(write_half(io, draft, 0));
    TRY(write_half(io, draft, 1));
    return io_sync(io, &draft->file);
}

/* Puts a new file in place, with room for a copy of `bytes` to double and more. */
static enum store_result replace(struct io *io, struct twin *twin, size_t bytes)
{
    uint64_t blocks = (2 * bytes + DISK_BLOCK_BYTES - 1) / DISK_BLOCK_BYTES + 1;
    struct twin draft = {.copy = twin->copy, .half_bytes = blocks * DISK_BLOCK_BYTES};
    enum store_result result = write_draft(io, &draft);
    if (result == STORE_OK)
        result = io_rename(io, DRAFT_NAME, twin->name.text);
    if (result != STORE_OK) {
        io_close(io, &draft.file);
        return result == STORE_FULL && io_remove(io, DRAFT_NAME) == STORE_OK ? STORE_FULL
                                                                             : STORE_FAILED;
    }
    io_close(io, &twin->file);
    twin->file = draft.file;
    twin->file.name = twin->name;
    twin->half_bytes = draft.half_bytes;
    return io_sync_folder(io);
}

/*
 * Even two good copies are rewritten: after a failed sync they may be good only in the page cache.
 * The loaded one goes first, since writing the same bytes over it cannot spoil it.
 */
enum store_result twin_mend(struct io *io, struct twin *twin)
{
    if (twin->copy == NULL)
        return STORE_OK;
    if (twin->half_bytes > 0)
        return must(overwrite(io, twin, twin->loaded_half));
    /* The file has lost its shape. Without room for another, one copy must do until a save. */
    return replace(io, twin, copy_bytes(twin)) == STORE_FAILED ? STORE_FAILED : STORE_OK;
}

enum store_result twin_save(struct io *io, struct twin *twin, const void *body, size_t length)
{
    struct envelope *copy = malloc(sizeof *copy + length);
    if (copy == NULL)
        return io_out_of_memory(io);
    if (length > 0)
        memcpy(copy + 1, body, length);
    envelope_seal(copy, twin->magic, length, twin->copy == NULL ? 1 : twin->copy->sequence + 1);
    struct envelope *previous = twin->copy;
    twin->copy = copy;
    enum store_result result = copy_bytes(twin) <= twin->half_bytes
                                   ? overwrite(io, twin, 0)
                                   : replace(io, twin, copy_bytes(twin));
    /* A refused value must not reach the disk later, by way of twin_make_room(). */
    twin->copy = result == STORE_FULL ? previous : copy;
    free(result == STORE_FULL ? copy : previous);
    return result;
}

enum store_result twin_make_room(struct io *io, struct twin *twin, size_t length)
{
    size_t bytes = max_u64(sizeof *twin->copy + length, copy_bytes(twin));
    return bytes <= twin->half_bytes ? STORE_OK : replace(io, twin, bytes);
}

bool twin_get(const struct twin *twin, void *body, size_t length)
{
    if (twin->copy == NULL || twin->copy->length != length)
        return false;
    memcpy(body, twin->copy + 1, length);
    return true;
}
