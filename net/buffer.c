#include "net/buffer.h"

#include <stdlib.h>
#include <string.h>

#include "common/base/bounds.h"

#define SMALLEST_BYTES 256

static bool move_to(struct buffer *buffer, size_t capacity)
{
    uint8_t *memory = malloc(capacity);
    if (memory == NULL)
        return false;
    if (buffer->length > 0)
        memcpy(memory, buffer_bytes(buffer), buffer->length);
    free(buffer->memory);
    *buffer->total = *buffer->total - buffer->capacity + capacity;
    buffer->memory = memory;
    buffer->capacity = capacity;
    buffer->start = 0;
    return true;
}

bool buffer_reserve(struct buffer *buffer, size_t length)
{
    if (buffer->start + length <= buffer->capacity)
        return true;
    /* Growing by a share of the contents keeps the cost of copying linear. */
    size_t capacity = max_u64(max_u64(length, SMALLEST_BYTES), buffer->length + buffer->length / 2);
    if (!move_to(buffer, capacity))
        buffer->failed = true;
    return !buffer->failed;
}

void buffer_add(struct buffer *buffer, const void *bytes, size_t length)
{
    if (length == 0 || !buffer_reserve(buffer, buffer->length + length))
        return;
    memcpy(buffer_bytes(buffer) + buffer->length, bytes, length);
    buffer->length += length;
}

void buffer_consume(struct buffer *buffer, size_t length)
{
    buffer->start += length;
    buffer->length -= length;
    if (buffer->length == 0)
        buffer_clear(buffer);
}

void buffer_shrink(struct buffer *buffer)
{
    size_t capacity = max_u64(buffer->length, SMALLEST_BYTES);
    if (capacity < buffer->capacity / 4)
        (void)move_to(buffer, capacity);
}

void buffer_clear(struct buffer *buffer)
{
    free(buffer->memory);
    *buffer->total -= buffer->capacity;
    *buffer = (struct buffer){.total = buffer->total, .failed = buffer->failed};
}
