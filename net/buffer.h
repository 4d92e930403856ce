/* A growing queue of bytes, which counts its memory in a total and holds none while empty. */
#ifndef BATON_NET_BUFFER_H
#define BATON_NET_BUFFER_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

struct buffer {
    size_t *total;
    uint8_t *memory;
    size_t capacity;
    size_t start;
    size_t length;
    bool failed; /* memory ran out, so bytes are missing */
};

/* Only for a buffer that is not empty. */
static inline uint8_t *buffer_bytes(const struct buffer *buffer)
{
    return buffer->memory + buffer->start;
}

/* Makes room for `length` bytes in all. */
bool buffer_reserve(struct buffer *buffer, size_t length);

void buffer_add(struct buffer *buffer, const void *bytes, size_t length);
void buffer_consume(struct buffer *buffer, size_t length);

/* Gives back the memory of a buffer that is mostly empty. */
void buffer_shrink(struct buffer *buffer);
void buffer_clear(struct buffer *buffer);

#endif
