/* The port's memory, all of which is counted. If the system has no more, the process aborts. */
#ifndef BATON_PORTS_ETCD_MEMORY_H
#define BATON_PORTS_ETCD_MEMORY_H

#include "net/buffer.h"
#include "ports/etcd/quotas.h"

/* What one user holds. Those with no name share number zero. */
size_t *memory_account(uint8_t user);

/* For what belongs to no user's call. */
extern size_t memory_of_port;

size_t memory_in_use(void);

#define ETCD_BUFFER ((struct buffer){.total = &memory_of_port})

/* Whether it holds half as much as is free, or as much. So no user can take all. */
bool memory_is_tight(const size_t *account);
bool memory_is_spent(const size_t *account);

/* Zeroed. It is given back with the same size. */
void *memory_take(size_t size);
void memory_give(void *memory, size_t size);

/* Gives the place of so many more bytes at the buffer's end. There must be some. */
uint8_t *memory_extend(struct buffer *buffer, size_t length);

/* For the parts of a message, which are freed together. Starts zeroed. */
struct arena {
    size_t *account; /* NULL for the port's */
    struct arena_block *newest;
    size_t left;
    size_t bytes;
};

/* Not zeroed, and aligned to eight. */
void *arena_take(struct arena *arena, size_t size);
void *arena_copy(struct arena *arena, const void *bytes, size_t size);
void arena_clear(struct arena *arena);

/* A copy of a value, which may be given by its initialiser. */
#define ARENA_NEW(arena, type, ...) ((type *)arena_copy(arena, &(type)__VA_ARGS__, sizeof(type)))

/* For an array of `count` that only grows by this: gives it with room for one more. */
void *arena_grow(struct arena *arena, void *array, size_t count, size_t item_size);

#endif
