/* The client's side of common/wire/kv.h: writing commands and queries, and reading answers. */
#ifndef BATON_COMMON_WIRE_KV_ENCODE_H
#define BATON_COMMON_WIRE_KV_ENCODE_H

#include <stdbool.h>
#include <stddef.h>
#include <string.h>

#include "common/wire/kv.h"

/* A query and what follows it. A range that was an op may begin at a longer key on a later page. */
#define KV_MAX_QUERY_BYTES (sizeof(struct kv_query) + KV_MAX_COMMAND_BYTES + KV_MAX_KEY_BYTES + 8)

/* `data` may be NULL if it is empty. */
struct kv_span {
    const void *data;
    size_t length;
};

struct kv_bounds {
    struct kv_span key;
    struct kv_span end;
};

#define KV_NO_SPAN ((struct kv_span){NULL, 0})

/* All the keys that begin with `prefix`. The end is put in `room`, which is as long as that. */
struct kv_bounds kv_prefix_bounds(struct kv_span prefix, uint8_t *room);

/* Orders as keys are ordered. */
int kv_span_compare(struct kv_span a, struct kv_span b);

/* Words for a person, with no capital and no full stop. */
const char *kv_code_text(enum kv_code code);

/* Writing. What does not fit is left out, so look at `overflowed` at the end. */

struct kv_encoder {
    uint8_t *bytes; /* aligned to eight */
    size_t capacity;
    size_t length;
    bool overflowed;
};

static inline struct kv_encoder kv_encoder_of(void *bytes, size_t capacity)
{
    return (struct kv_encoder){.bytes = bytes, .capacity = capacity};
}

/* A header of `size` bytes, a multiple of eight, and then three runs that are padded together. */
static inline void kv_encode_parts(struct kv_encoder *encoder, const void *header, size_t size,
                                   struct kv_span first, struct kv_span second,
                                   struct kv_span third)
{
    size_t total = size + align8(first.length + second.length + third.length);
    if ((first.length | second.length | third.length) > UINT32_MAX ||
        total > encoder->capacity - encoder->length) {
        encoder->overflowed = true;
        return;
    }
    uint8_t *place = encoder->bytes + encoder->length;
    encoder->length += total;
    memset(place + total - sizeof(uint64_t), 0, sizeof(uint64_t));
    memcpy(place, header, size);
    if (first.length > 0)
        memcpy(place + size, first.data, first.length);
    if (second.length > 0)
        memcpy(place + size + first.length, second.data, second.length);
    if (third.length > 0)
        memcpy(place + size + first.length + second.length, third.data, third.length);
}

/* Fills in the op's lengths. */
static inline void kv_encode_op(struct kv_encoder *encoder, struct kv_op op, struct kv_span key,
                                struct kv_span other)
{
    op.key_length = (uint32_t)key.length;
    op.other_length = (uint32_t)other.length;
    kv_encode_parts(encoder, &op, sizeof op, key, other, KV_NO_SPAN);
}

/* Begins a KV_CHANGE. One op must follow, with all that belongs to it. */
static inline struct kv_encoder kv_encode_change(void *bytes, size_t capacity)
{
    struct kv_encoder encoder = kv_encoder_of(bytes, capacity);
    struct kv_command command = {.kind = KV_CHANGE};
    kv_encode_parts(&encoder, &command, sizeof command, KV_NO_SPAN, KV_NO_SPAN, KV_NO_SPAN);
    return encoder;
}

static inline void kv_encode_put(struct kv_encoder *encoder, struct kv_span key,
                                 struct kv_span value, int64_t lease, uint8_t flags)
{
    kv_encode_op(encoder, (struct kv_op){.kind = KV_OP_PUT, .flags = flags, .number = lease}, key,
                 value);
}

void kv_encode_delete(struct kv_encoder *encoder, struct kv_bounds bounds);
void kv_encode_range(struct kv_encoder *encoder, struct kv_bounds bounds, int64_t revision);

/* That many comparisons must follow, and then the ops of each branch. */
void kv_encode_txn(struct kv_encoder *encoder, uint16_t comparisons, uint16_t successes,
                   uint16_t failures);

/* `value` is for KV_VALUE, and `number` for the other targets. */
void kv_encode_compare(struct kv_encoder *encoder, struct kv_bounds bounds, enum kv_target target,
                       enum kv_relation relation, int64_t number, struct kv_span value);

/* For a KV_CHANGE that has its first op. */
static inline void kv_want_details(uint8_t *command)
{
    command[sizeof(struct kv_command) + offsetof(struct kv_op, flags)] |= KV_WANTS_DETAILS;
}

static inline size_t kv_op_bytes(const struct kv_op *op)
{
    return sizeof *op + align8((uint64_t)op->key_length + op->other_length);
}

/* A whole command of another kind. */
static inline struct kv_order kv_encode_order(enum kv_command_kind kind, int64_t number,
                                              uint64_t amount)
{
    return (struct kv_order){.command.kind = (uint16_t)kind, .arguments = {number, amount}};
}

/* Fills in the query's lengths. For KV_QUERY_PATH, the key is the transaction. */
void kv_encode_query(struct kv_encoder *encoder, struct kv_query query, struct kv_bounds bounds);

/*
 * Writes what a fenced append's payload begins with, and gives its length. The name is one that is
 * allowed. A token that is not positive becomes one that no lock will ever have.
 */
size_t kv_encode_fence(void *target, struct kv_span name, int64_t token);

/* Reading */

/* Whether those aligned bytes are an answer to that kind of query, with all that must follow it. */
bool kv_answer_is_whole(const void *bytes, size_t length, enum kv_query_kind kind);

/* The items of a whole answer. */
struct kv_items {
    const uint8_t *next;
    uint32_t left;
};

static inline struct kv_items kv_items_of(const struct kv_answer *answer)
{
    return (struct kv_items){(const uint8_t *)(answer + 1), answer->count};
}

static inline size_t kv_item_size(const struct kv_item *item)
{
    return sizeof *item + align8((uint64_t)item->key_length + item->value_length);
}

/* NULL after the last. */
static inline const struct kv_item *kv_items_next(struct kv_items *items)
{
    if (items->left == 0)
        return NULL;
    const struct kv_item *item = (const void *)items->next;
    items->next += kv_item_size(item);
    items->left--;
    return item;
}

static inline struct kv_span kv_item_key(const struct kv_item *item)
{
    return (struct kv_span){item + 1, item->key_length};
}

static inline struct kv_span kv_item_value(const struct kv_item *item)
{
    return (struct kv_span){(const uint8_t *)(item + 1) + item->key_length, item->value_length};
}

#endif
