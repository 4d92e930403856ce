#include "common/wire/kv_encode.h"

#include "common/wire/request.h"

struct kv_bounds kv_prefix_bounds(struct kv_span prefix, uint8_t *room)
{
    static const struct kv_span zero_byte = {"", 1};
    const uint8_t *bytes = prefix.data;
    size_t length = prefix.length;
    while (length > 0 && bytes[length - 1] == UINT8_MAX)
        length--;
    if (length == 0)
        return (struct kv_bounds){prefix.length > 0 ? prefix : zero_byte, zero_byte};
    memcpy(room, bytes, length);
    room[length - 1]++;
    return (struct kv_bounds){prefix, {room, length}};
}

int kv_span_compare(struct kv_span a, struct kv_span b)
{
    size_t shared = min_u64(a.length, b.length);
    int order = shared > 0 ? memcmp(a.data, b.data, shared) : 0;
    return order != 0 ? order : (a.length > b.length) - (a.length < b.length);
}

const char *kv_code_text(enum kv_code code)
{
    switch (code) {
    case KV_OK:
        return "done";
    case KV_MALFORMED:
        return "the request is malformed, or its options contradict each other";
    case KV_EMPTY_KEY:
        return "a key cannot be empty";
    case KV_TOO_LARGE:
        return "a key may have 128 KiB, and all the keys and values of a command 1.5 MiB";
    case KV_TOO_MANY_OPS:
        return "a transaction may have 128 steps in each list, 1024 in all, and 16 levels";
    case KV_DUPLICATE_KEY:
        return "the transaction could put one key twice, or both put and delete it";
    case KV_FULL:
        return "it has reached kv_limit: delete keys and compact, or raise the limit";
    case KV_NO_LEASE:
        return "the lease has ended, or was never granted";
    case KV_LEASE_EXISTS:
        return "there is a lease with that id";
    case KV_BAD_TTL:
        return "a lease's time is from 10 ms to 100 years";
    case KV_NO_KEY:
        return "there is no key whose value or lease the put could keep";
    case KV_COMPACTED:
        return "the store no longer has that revision";
    case KV_FUTURE_REVISION:
        return "the store has not reached that revision";
    }
    return "the store gave a reason that this version does not know";
}

void kv_encode_delete(struct kv_encoder *encoder, struct kv_bounds bounds)
{
    kv_encode_op(encoder, (struct kv_op){.kind = KV_OP_DELETE}, bounds.key, bounds.end);
}

void kv_encode_range(struct kv_encoder *encoder, struct kv_bounds bounds, int64_t revision)
{
    kv_encode_op(encoder, (struct kv_op){.kind = KV_OP_RANGE, .number = revision}, bounds.key,
                 bounds.end);
}

void kv_encode_txn(struct kv_encoder *encoder, uint16_t comparisons, uint16_t successes,
                   uint16_t failures)
{
    struct kv_op op = {.kind = KV_OP_TXN, .txn = {comparisons, successes, failures, 0}};
    kv_encode_op(encoder, op, KV_NO_SPAN, KV_NO_SPAN);
}

void kv_encode_compare(struct kv_encoder *encoder, struct kv_bounds bounds, enum kv_target target,
                       enum kv_relation relation, int64_t number, struct kv_span value)
{
    struct kv_op op = {
        .kind = KV_OP_COMPARE,
        .target = (uint8_t)target,
        .relation = (uint8_t)relation,
        .key_length = (uint32_t)bounds.key.length,
        .other_length = (uint32_t)(bounds.end.length + value.length),
        .value_length = (uint32_t)value.length,
        .number = number,
    };
    kv_encode_parts(encoder, &op, sizeof op, bounds.key, bounds.end, value);
}

void kv_encode_query(struct kv_encoder *encoder, struct kv_query query, struct kv_bounds bounds)
{
    query.key_length = (uint32_t)bounds.key.length;
    query.end_length = (uint32_t)bounds.end.length;
    kv_encode_parts(encoder, &query, sizeof query, bounds.key, bounds.end, KV_NO_SPAN);
}

size_t kv_encode_fence(void *target, struct kv_span name, int64_t token)
{
    struct lock_fence fence = {.token = token > 0 ? token : INT64_MAX, .name_length = name.length};
    struct kv_encoder encoder = kv_encoder_of(target, sizeof fence + MAX_LOCK_NAME_BYTES);
    kv_encode_parts(&encoder, &fence, sizeof fence, name, KV_NO_SPAN, KV_NO_SPAN);
    return encoder.length;
}

static bool items_are_whole(const struct kv_answer *answer, size_t room)
{
    struct kv_items items = kv_items_of(answer);
    while (items.left > 0) {
        const struct kv_item *item = (const void *)items.next;
        if (room < sizeof *item || item->key_length > KV_MAX_KEY_BYTES || room < kv_item_size(item))
            return false;
        room -= kv_item_size(kv_items_next(&items));
    }
    return true;
}

bool kv_answer_is_whole(const void *bytes, size_t length, enum kv_query_kind kind)
{
    const struct kv_answer *answer = bytes;
    if (length < sizeof *answer)
        return false;
    size_t room = length - sizeof *answer;
    if (answer->code != KV_OK)
        return true;
    if (kind == KV_QUERY_SUMMARY)
        return room >= sizeof(struct kv_summary);
    return kind == KV_QUERY_PATH ? room >= answer->count : items_are_whole(answer, room);
}
