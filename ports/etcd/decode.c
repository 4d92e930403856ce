/*
 * protobuf-c recurses without a limit, allocates for every field, and passes any number as an enum.
 * So the bytes are walked first, in constant space.
 */
#include "ports/etcd/decode.h"

#include <inttypes.h>
#include <stdio.h>

#define MALFORMED FAILURE(INVALID_ARGUMENT, "baton: the request is not well-formed protobuf")
#define TEXT_BYTES 128

/* A message that the walk is within. */
struct level {
    const ProtobufCMessageDescriptor *type;
    const uint8_t *end;
    uint64_t seen; /* a bit for each of its fields, by their order in the type */
};

struct walk {
    const uint8_t *at;
    struct arena *arena;
    size_t depth;
    struct level levels[ETCD_MAX_DEPTH];
};

static bool read_varint(struct walk *walk, const uint8_t *end, uint64_t *number)
{
    *number = 0;
    for (unsigned shift = 0; shift < 64 && walk->at < end; shift += 7) {
        uint8_t byte = *walk->at++;
        *number |= (uint64_t)(byte & 0x7f) << shift;
        if (byte < 0x80)
            return true;
    }
    return false;
}

static struct status check_enum(struct walk *walk, const ProtobufCFieldDescriptor *field,
                                uint64_t number)
{
    if (number <= INT_MAX && protobuf_c_enum_descriptor_get_value(field->descriptor, (int)number))
        return SUCCESS;
    char *text = arena_take(walk->arena, TEXT_BYTES);
    (void)snprintf(text, TEXT_BYTES, "baton: %s has the unknown value %" PRId64, field->name,
                   (int64_t)number);
    return FAILURE(INVALID_ARGUMENT, text);
}

static struct status check_packed_enums(struct walk *walk, const ProtobufCFieldDescriptor *field,
                                        const uint8_t *end)
{
    struct status status = SUCCESS;
    for (uint64_t number; status.code == STATUS_OK && walk->at < end;)
        status = read_varint(walk, end, &number) ? check_enum(walk, field, number) : MALFORMED;
    return status;
}

/* protobuf-c would merge the two, in time that grows with the square of their number. */
static struct status enter(struct walk *walk, const ProtobufCFieldDescriptor *field,
                           const uint8_t *end)
{
    struct level *level = &walk->levels[walk->depth - 1];
    uint64_t bit = (uint64_t)1 << (field - level->type->fields);
    if (field->label != PROTOBUF_C_LABEL_REPEATED && (level->seen & bit) != 0)
        return FAILURE(INVALID_ARGUMENT, "baton: the request has a part twice");
    level->seen |= bit;
    if (walk->depth == ETCD_MAX_DEPTH)
        return FAILURE_TOO_MANY_OPS;
    walk->levels[walk->depth++] = (struct level){.type = field->descriptor, .end = end};
    return SUCCESS;
}

static struct status check_field(struct walk *walk)
{
    const struct level *level = &walk->levels[walk->depth - 1];
    uint64_t tag = 0;
    if (!read_varint(walk, level->end, &tag) || tag > UINT32_MAX)
        return MALFORMED;
    const ProtobufCFieldDescriptor *field =
        protobuf_c_message_descriptor_get_field(level->type, (unsigned)(tag >> 3));
    bool is_enum = field != NULL && field->type == PROTOBUF_C_TYPE_ENUM;
    uint64_t wire_type = tag & 7;
    uint64_t number = wire_type == PROTOBUF_C_WIRE_TYPE_64BIT ? 8 : 4;
    if (wire_type != PROTOBUF_C_WIRE_TYPE_64BIT && wire_type != PROTOBUF_C_WIRE_TYPE_32BIT &&
        !read_varint(walk, level->end, &number))
        return MALFORMED;
    if (wire_type == PROTOBUF_C_WIRE_TYPE_VARINT)
        return is_enum ? check_enum(walk, field, number) : SUCCESS;
    if (number > (uint64_t)(level->end - walk->at))
        return MALFORMED;
    if (field != NULL && field->type == PROTOBUF_C_TYPE_MESSAGE)
        return enter(walk, field, walk->at + number);
    if (is_enum)
        return check_packed_enums(walk, field, walk->at + number);
    walk->at += number;
    return SUCCESS;
}

static struct status check(const ProtobufCMessageDescriptor *type, const uint8_t *bytes,
                           size_t length, struct arena *arena)
{
    struct walk walk; /* its levels are not cleared, since every request comes through here */
    walk.at = bytes;
    walk.arena = arena;
    walk.depth = 1;
    walk.levels[0] = (struct level){.type = type, .end = bytes + length};
    for (size_t fields = 0; walk.depth > 0;) {
        if (walk.at == walk.levels[walk.depth - 1].end) {
            walk.depth--;
            continue;
        }
        struct status status =
            fields++ < ETCD_MAX_FIELDS ? check_field(&walk) : FAILURE_TOO_MANY_OPS;
        if (status.code != STATUS_OK)
            return status;
    }
    return SUCCESS;
}

static void *take(void *arena, size_t size)
{
    return arena_take(arena, size);
}

static void keep(void *arena, void *memory)
{
    (void)arena;
    (void)memory;
}

struct status decode(const ProtobufCMessageDescriptor *type, const uint8_t *bytes, size_t length,
                     struct arena *arena, ProtobufCMessage **message)
{
    if (length > ETCD_MAX_REQUEST_BYTES)
        return FAILURE_TOO_LARGE;
    struct status status = length > 0 ? check(type, bytes, length, arena) : SUCCESS;
    if (status.code != STATUS_OK)
        return status;
    ProtobufCAllocator allocator = {.alloc = take, .free = keep, .allocator_data = arena};
    *message = protobuf_c_message_unpack(type, &allocator, length, bytes);
    return *message != NULL ? SUCCESS : MALFORMED;
}
