/* Between the API's messages and the key store's forms. */
#ifndef BATON_PORTS_ETCD_MESSAGES_H
#define BATON_PORTS_ETCD_MESSAGES_H

#include "common/wire/kv_encode.h"
#include "ports/etcd/api.pb-c.h"

static inline struct kv_span span_of(ProtobufCBinaryData bytes)
{
    return (struct kv_span){bytes.data, bytes.len};
}

static inline ProtobufCBinaryData bytes_of(struct kv_span span)
{
    return (ProtobufCBinaryData){span.length, (uint8_t *)span.data};
}

static inline struct kv_bounds bounds_of(ProtobufCBinaryData key, ProtobufCBinaryData end)
{
    return (struct kv_bounds){span_of(key), span_of(end)};
}

/* One zero byte is the least key, and as an end it stands for none. */
#define ZERO_BYTE ((struct kv_span){"", 1})
#define ALL_KEYS ((struct kv_bounds){ZERO_BYTE, ZERO_BYTE})

static inline bool bounds_are_open(struct kv_bounds bounds)
{
    return kv_span_compare(bounds.end, ZERO_BYTE) == 0;
}

/* It points into the item. */
static inline Etcd__KeyValue key_value_of(const struct kv_item *item)
{
    Etcd__KeyValue pair = ETCD__KEY_VALUE__INIT;
    pair.key = bytes_of(kv_item_key(item));
    pair.value = bytes_of(kv_item_value(item));
    pair.create_revision = item->created;
    pair.mod_revision = item->modified;
    pair.version = item->version;
    pair.lease = item->lease;
    return pair;
}

#endif
