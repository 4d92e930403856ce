#include "tests/bench/drivers/etcd_calls.h"

#include <endian.h>

/* Field numbers in etcd's rpc.proto and kv.proto. */
enum {
    PUT_KEY = 1,
    PUT_VALUE = 2,
    TXN_SUCCESS = 2,
    OPERATION_PUT = 2,
    RANGE_KEY = 1,
    RANGE_END = 2,
    REPLY_HEADER = 1,
    HEADER_TERM = 4,
    REPLY_PAIRS = 2,
    PAIR_KEY = 1,
    PAIR_VALUE = 5,
};

enum {
    WIRE_NUMBER = 0,
    WIRE_BYTES = 2
};

static size_t field_size(size_t length)
{
    size_t size = 2 + length;
    for (; length >= 128; length >>= 7)
        size++;
    return size;
}

static void begin_field(struct bytes *message, int field, size_t length)
{
    uint8_t head[12] = {(uint8_t)(field << 3 | WIRE_BYTES)};
    size_t used = 1;
    for (; length >= 128; length >>= 7)
        head[used++] = (uint8_t)(length | 128);
    head[used++] = (uint8_t)length;
    bytes_add(message, head, used);
}

static void add_field(struct bytes *message, int field, struct span content)
{
    begin_field(message, field, content.length);
    bytes_add(message, content.data, content.length);
}

struct span etcd_key(uint64_t *room, uint64_t number)
{
    *room = htobe64(number);
    return (struct span){(const uint8_t *)room, sizeof *room};
}

void etcd_add_put(struct grpc_call *call, struct span key, struct span value)
{
    add_field(&call->request, PUT_KEY, key);
    add_field(&call->request, PUT_VALUE, value);
}

void etcd_add_to_txn(struct grpc_call *call, struct span key, struct span value)
{
    size_t put_size = field_size(key.length) + field_size(value.length);
    begin_field(&call->request, TXN_SUCCESS, field_size(put_size));
    begin_field(&call->request, OPERATION_PUT, put_size);
    etcd_add_put(call, key, value);
}

static const uint8_t *take(struct span *span, uint64_t length)
{
    if (length > span->length)
        fail("a reply is cut short");
    span->data += length;
    span->length -= length;
    return span->data - length;
}

static uint64_t take_number(struct span *span)
{
    uint64_t number = 0;
    for (unsigned shift = 0, byte = 128; byte >= 128 && shift < 64; shift += 7) {
        byte = *take(span, 1);
        number |= (uint64_t)(byte & 127) << shift;
    }
    return number;
}

/* Moves past the next field of that number. These messages hold only numbers and bytes. */
static bool find(struct span *message, unsigned wanted, struct span *field)
{
    while (message->length > 0) {
        uint64_t tag = take_number(message);
        field->length = take_number(message);
        field->data = take(message, tag % 8 == WIRE_NUMBER ? 0 : field->length);
        if (tag / 8 == wanted)
            return true;
    }
    return false;
}

static struct span reply_of(const struct grpc_call *call)
{
    struct span reply = {(const uint8_t *)call->reply.data, call->reply.length};
    take(&reply, GRPC_PREFIX_BYTES);
    return reply;
}

uint64_t etcd_term(const struct grpc_call *call)
{
    struct span reply = reply_of(call);
    struct span header;
    struct span term;
    if (!find(&reply, REPLY_HEADER, &header) || !find(&header, HEADER_TERM, &term))
        fail("a reply names no term");
    return term.length;
}

void etcd_range(struct grpc *grpc, struct span first, struct span end,
                void (*visit)(void *context, struct span key, struct span value), void *context)
{
    static struct grpc_call call;
    grpc_prepare(&call);
    add_field(&call.request, RANGE_KEY, first);
    add_field(&call.request, RANGE_END, end);
    grpc_send(grpc, &call, "/etcdserverpb.KV/Range");
    grpc_await(grpc, &call);
    struct span reply = reply_of(&call);
    for (struct span pair, key, value; find(&reply, REPLY_PAIRS, &pair);) {
        if (find(&pair, PAIR_KEY, &key) && find(&pair, PAIR_VALUE, &value))
            visit(context, key, value);
    }
}
