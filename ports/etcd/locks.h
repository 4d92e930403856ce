/* What the Lock and Election services share. docs/coding/locks.md has the layout of the keys. */
#ifndef BATON_PORTS_ETCD_LOCKS_H
#define BATON_PORTS_ETCD_LOCKS_H

#include "kv/store.h"
#include "ports/etcd/leader.h"
#include "ports/etcd/messages.h"

#define FAILURE_NOT_LEADER FAILURE(UNKNOWN, "election: not leader")

/* In etcd these services are clients of the others, whose codes they lose. */
static inline bool lock_fails(struct call *call, enum kv_code code)
{
    return code != KV_OK && call_fails(call, FAILURE(UNKNOWN, status_of_code(code).text));
}

static inline bool lock_refused(struct call *call, const struct operation *operation)
{
    return lock_fails(call, operation->outcome.verdict.code);
}

static inline bool lock_succeeded(const struct operation *operation)
{
    return (operation->outcome.verdict.flags & KV_SUCCEEDED) != 0;
}

static inline struct kv_bounds lock_contenders(struct call *call, struct kv_span name)
{
    uint8_t *prefix = arena_take(&call->arena, 2 * (name.length + 1));
    memcpy(prefix, name.data, name.length);
    prefix[name.length] = '/';
    return kv_prefix_bounds((struct kv_span){prefix, name.length + 1}, prefix + name.length + 1);
}

/* For a transaction of at most four more ops, with so many bytes of keys and values in all. */
static inline struct kv_encoder lock_begin_txn(struct call *call, size_t data_bytes,
                                               uint16_t comparisons, uint16_t failures)
{
    size_t capacity = sizeof(struct kv_command) + 5 * (sizeof(struct kv_op) + 8) + data_bytes;
    struct kv_encoder encoder = kv_encode_change(arena_take(&call->arena, capacity), capacity);
    kv_encode_txn(&encoder, comparisons, 1, failures);
    return encoder;
}

static inline void lock_require(struct kv_encoder *encoder, struct kv_span key,
                                enum kv_target target, int64_t revision)
{
    kv_encode_compare(encoder, (struct kv_bounds){.key = key}, target, KV_EQUAL, revision,
                      KV_NO_SPAN);
}

static inline void lock_commit(struct call *call, const struct kv_encoder *encoder,
                               leader_done *done)
{
    if (!lock_fails(call, kv_check(encoder->bytes, encoder->length)))
        leader_command(call, (struct kv_span){encoder->bytes, encoder->length}, done);
}

#endif
