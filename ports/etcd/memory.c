#include "ports/etcd/memory.h"

#include <stdlib.h>
#include <string.h>

#include "common/wire/users.h"

/* The first block is of a size that malloc keeps at hand. */
#define SMALLEST_BLOCK_BYTES 1000
#define LARGEST_BLOCK_BYTES (64 * KIB)

struct arena_block {
    struct arena_block *older;
    uint8_t bytes[];
};

size_t memory_of_port;

static size_t accounts[MAX_USERS + 1];
static size_t account_count;

size_t *memory_account(uint8_t user)
{
    account_count = max_u64(account_count, user + 1U);
    return &accounts[user];
}

size_t memory_in_use(void)
{
    size_t used = memory_of_port;
    for (size_t i = 0; i < account_count; i++)
        used += accounts[i];
    return used;
}

static size_t free_bytes(void)
{
    return ETCD_MEMORY_BYTES - min_u64(memory_in_use(), ETCD_MEMORY_BYTES);
}

bool memory_is_tight(const size_t *account)
{
    return *account >= free_bytes() / 2;
}

bool memory_is_spent(const size_t *account)
{
    return *account >= free_bytes();
}

static size_t *account_of(const struct arena *arena)
{
    return arena->account != NULL ? arena->account : &memory_of_port;
}

static void *allocate(size_t *account, size_t size)
{
    void *memory = malloc(size);
    if (memory == NULL)
        abort();
    *account += size;
    return memory;
}

void *memory_take(size_t size)
{
    return memset(allocate(&memory_of_port, size), 0, size);
}

void memory_give(void *memory, size_t size)
{
    memory_of_port -= size;
    free(memory);
}

uint8_t *memory_extend(struct buffer *buffer, size_t length)
{
    if (!buffer_reserve(buffer, buffer->length + length))
        abort();
    buffer->length += length;
    return buffer_bytes(buffer) + buffer->length - length;
}

/* Each block is filled from its end. */
void *arena_take(struct arena *arena, size_t size)
{
    size = align8(size);
    if (arena->newest == NULL || size > arena->left) {
        size_t usual = min_u64(max_u64(arena->bytes, SMALLEST_BLOCK_BYTES), LARGEST_BLOCK_BYTES);
        arena->left = max_u64(size, usual);
        struct arena_block *block = allocate(account_of(arena), sizeof *block + arena->left);
        arena->bytes += sizeof *block + arena->left;
        block->older = arena->newest;
        arena->newest = block;
    }
    arena->left -= size;
    return arena->newest->bytes + arena->left;
}

void *arena_copy(struct arena *arena, const void *bytes, size_t size)
{
    void *copy = arena_take(arena, size);
    return size > 0 ? memcpy(copy, bytes, size) : copy;
}

void arena_clear(struct arena *arena)
{
    while (arena->newest != NULL) {
        struct arena_block *block = arena->newest;
        arena->newest = block->older;
        free(block);
    }
    *account_of(arena) -= arena->bytes;
    *arena = (struct arena){.account = arena->account};
}

/* Its room is always the next power of two. */
void *arena_grow(struct arena *arena, void *array, size_t count, size_t item_size)
{
    if ((count & (count - 1)) != 0)
        return array;
    void *larger = arena_take(arena, max_u64(2 * count, 1) * item_size);
    return count > 0 ? memcpy(larger, array, count * item_size) : larger;
}
