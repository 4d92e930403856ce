/* It knows the types that api.proto uses. */
#include "ports/etcd/json_read.h"

#include <ctype.h>
#include <sodium.h>
#include <stdio.h>
#include <string.h>

#include "common/base/invariant.h"

#define VARINT_BYTES 10
#define NAME_BYTES 64
#define TEXT_BYTES 192

#define BASE64_SHARED "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789="
#define BASE64_IGNORED "\r\n" /* the base64 command breaks its lines */

struct reader {
    struct buffer *protobuf;
    struct arena *arena;
};

static struct status refuse(struct reader *reader, const ProtobufCFieldDescriptor *field,
                            const char *why)
{
    char *text = arena_take(reader->arena, TEXT_BYTES);
    (void)snprintf(text, TEXT_BYTES, "baton: %s %s", field->name, why);
    return FAILURE(INVALID_ARGUMENT, text);
}

/* Protobuf */

static size_t pack_varint(uint8_t *target, uint64_t number)
{
    size_t length = 0;
    for (; number >= 0x80; number >>= 7)
        target[length++] = (uint8_t)(number | 0x80);
    target[length++] = (uint8_t)number;
    return length;
}

/* Puts a tag and a number in front of all that has been added since `start`. */
static struct status add_head(struct reader *reader, size_t start,
                              const ProtobufCFieldDescriptor *field, ProtobufCWireType wire_type,
                              uint64_t number)
{
    uint8_t head[2 * VARINT_BYTES];
    size_t length = pack_varint(head, (uint64_t)field->id << 3 | wire_type);
    length += pack_varint(head + length, number);
    size_t moved = reader->protobuf->length - start;
    uint8_t *place = memory_extend(reader->protobuf, length) - moved;
    memmove(place + length, place, moved);
    memcpy(place, head, length);
    return SUCCESS;
}

static struct status add_number(struct reader *reader, const ProtobufCFieldDescriptor *field,
                                uint64_t number)
{
    return add_head(reader, reader->protobuf->length, field, PROTOBUF_C_WIRE_TYPE_VARINT, number);
}

static struct status wrap(struct reader *reader, const ProtobufCFieldDescriptor *field,
                          size_t start)
{
    return add_head(reader, start, field, PROTOBUF_C_WIRE_TYPE_LENGTH_PREFIXED,
                    reader->protobuf->length - start);
}

/* Values */

/* NULL unless it is a string without a zero byte. */
static const char *text_of(const json_t *value)
{
    const char *text = json_string_value(value);
    return text != NULL && strlen(text) == json_string_length(value) ? text : NULL;
}

static bool parse_integer(const json_t *value, bool *is_negative, uint64_t *magnitude)
{
    if (json_is_integer(value)) {
        uint64_t number = (uint64_t)json_integer_value(value);
        *is_negative = json_integer_value(value) < 0;
        *magnitude = *is_negative ? -number : number;
        return true;
    }
    if (json_string_length(value) == 0)
        return false;
    const char *at = json_string_value(value);
    const char *end = at + json_string_length(value);
    at += *at == JSON_LONG_NUMBER_MARK;
    *is_negative = *at == '-';
    at += *is_negative;
    *magnitude = 0;
    do {
        if (!isdigit((unsigned char)*at) || __builtin_mul_overflow(*magnitude, 10, magnitude) ||
            __builtin_add_overflow(*magnitude, *at - '0', magnitude))
            return false;
    } while (++at < end);
    return true;
}

static struct status read_integer(struct reader *reader, const ProtobufCFieldDescriptor *field,
                                  const json_t *value, uint64_t most_negative, uint64_t most)
{
    bool is_negative = false;
    uint64_t magnitude = 0;
    if (!parse_integer(value, &is_negative, &magnitude) ||
        magnitude > (is_negative ? most_negative : most))
        return refuse(reader, field, "must be a whole number within its range");
    return add_number(reader, field, is_negative ? -magnitude : magnitude);
}

/* decode() judges a number. */
static struct status read_enum(struct reader *reader, const ProtobufCFieldDescriptor *field,
                               const json_t *value)
{
    if (json_is_integer(value))
        return add_number(reader, field, (uint64_t)json_integer_value(value));
    const char *name = text_of(value);
    const ProtobufCEnumValue *known =
        name != NULL ? protobuf_c_enum_descriptor_get_value_by_name(field->descriptor, name) : NULL;
    return known != NULL ? add_number(reader, field, (uint64_t)known->value)
                         : refuse(reader, field, "has an unknown value");
}

static struct status read_string(struct reader *reader, const ProtobufCFieldDescriptor *field,
                                 const json_t *value)
{
    size_t start = reader->protobuf->length;
    size_t length = json_string_length(value);
    if (text_of(value) == NULL)
        return refuse(reader, field, "must be a string, with no zero byte");
    if (length > 0)
        memcpy(memory_extend(reader->protobuf, length), json_string_value(value), length);
    return wrap(reader, field, start);
}

/* One of libsodium's, or zero. Some of its releases take bytes beyond ASCII for digits. */
static int base64_variant(const char *text, size_t length)
{
    bool is_padded = strchr(text, '=') != NULL;
    if (strspn(text, BASE64_SHARED BASE64_IGNORED "+/") == length)
        return is_padded ? sodium_base64_VARIANT_ORIGINAL
                         : sodium_base64_VARIANT_ORIGINAL_NO_PADDING;
    if (strspn(text, BASE64_SHARED BASE64_IGNORED "-_") == length)
        return is_padded ? sodium_base64_VARIANT_URLSAFE : sodium_base64_VARIANT_URLSAFE_NO_PADDING;
    return 0;
}

static bool add_base64(struct buffer *protobuf, const char *text, size_t length)
{
    int variant = base64_variant(text, length);
    size_t capacity = length / 4 * 3 + 2;
    size_t decoded = 0;
    bool is_sound =
        variant != 0 && sodium_base642bin(memory_extend(protobuf, capacity), capacity, text, length,
                                          BASE64_IGNORED, &decoded, NULL, variant) == 0;
    if (is_sound)
        protobuf->length -= capacity - decoded;
    return is_sound;
}

static struct status read_bytes(struct reader *reader, const ProtobufCFieldDescriptor *field,
                                const json_t *value)
{
    size_t start = reader->protobuf->length;
    if (!json_is_string(value) ||
        !add_base64(reader->protobuf, json_string_value(value), json_string_length(value)))
        return refuse(reader, field, "must be a string in base64");
    return wrap(reader, field, start);
}

/* Messages */

/* By either spelling, such as range_end and rangeEnd. NULL if it is absent or null. */
static const json_t *find(const json_t *object, const ProtobufCFieldDescriptor *field)
{
    char camel[NAME_BYTES];
    size_t length = 0;
    for (const char *at = field->name; *at != '\0' && length < sizeof camel - 1; at++)
        camel[length++] = (char)(*at == '_' ? toupper((unsigned char)*++at) : *at);
    camel[length] = '\0';
    const json_t *value = json_object_get(object, camel);
    if (value == NULL || json_is_null(value))
        value = json_object_get(object, field->name);
    return json_is_null(value) ? NULL : value;
}

static struct status refuse_rivals(struct reader *reader, const ProtobufCFieldDescriptor *first,
                                   const ProtobufCFieldDescriptor *second)
{
    char why[NAME_BYTES + 32];
    (void)snprintf(why, sizeof why, "and %s exclude each other", second->name);
    return refuse(reader, first, why);
}

/* NOLINTBEGIN(misc-no-recursion): the tree is no deeper than JSON_MAX_DEPTH. */
static struct status read_fields(struct reader *reader, const ProtobufCMessageDescriptor *type,
                                 const json_t *object);

static struct status read_message(struct reader *reader, const ProtobufCFieldDescriptor *field,
                                  const json_t *value)
{
    size_t start = reader->protobuf->length;
    struct status status = json_is_object(value) ? read_fields(reader, field->descriptor, value)
                                                 : refuse(reader, field, "must be an object");
    return status.code == STATUS_OK ? wrap(reader, field, start) : status;
}

static struct status read_value(struct reader *reader, const ProtobufCFieldDescriptor *field,
                                const json_t *value)
{
    switch (field->type) {
    case PROTOBUF_C_TYPE_INT64:
        return read_integer(reader, field, value, (uint64_t)INT64_MAX + 1, INT64_MAX);
    case PROTOBUF_C_TYPE_UINT64:
        return read_integer(reader, field, value, 0, UINT64_MAX);
    case PROTOBUF_C_TYPE_UINT32:
        return read_integer(reader, field, value, 0, UINT32_MAX);
    case PROTOBUF_C_TYPE_BOOL:
        return json_is_boolean(value) ? add_number(reader, field, json_is_true(value))
                                      : refuse(reader, field, "must be true or false");
    case PROTOBUF_C_TYPE_ENUM:
        return read_enum(reader, field, value);
    case PROTOBUF_C_TYPE_STRING:
        return read_string(reader, field, value);
    case PROTOBUF_C_TYPE_BYTES:
        return read_bytes(reader, field, value);
    default:
        assert(field->type == PROTOBUF_C_TYPE_MESSAGE);
        return read_message(reader, field, value);
    }
}

static struct status read_field(struct reader *reader, const ProtobufCFieldDescriptor *field,
                                const json_t *value)
{
    if (field->label != PROTOBUF_C_LABEL_REPEATED)
        return read_value(reader, field, value);
    struct status status =
        json_is_array(value) ? SUCCESS : refuse(reader, field, "must be an array");
    for (size_t i = 0; status.code == STATUS_OK && i < json_array_size(value); i++)
        status = read_value(reader, field, json_array_get(value, i));
    return status;
}

/* No message has more than one oneof. */
static struct status read_fields(struct reader *reader, const ProtobufCMessageDescriptor *type,
                                 const json_t *object)
{
    const ProtobufCFieldDescriptor *chosen = NULL;
    struct status status = SUCCESS;
    for (size_t i = 0; status.code == STATUS_OK && i < type->n_fields; i++) {
        const ProtobufCFieldDescriptor *field = &type->fields[i];
        const json_t *value = find(object, field);
        if (value == NULL)
            continue;
        if ((field->flags & PROTOBUF_C_FIELD_FLAG_ONEOF) != 0) {
            if (chosen != NULL)
                return refuse_rivals(reader, chosen, field);
            chosen = field;
        }
        status = read_field(reader, field, value);
    }
    return status;
}
/* NOLINTEND(misc-no-recursion) */

struct status json_read(const ProtobufCMessageDescriptor *type, const char *text, size_t length,
                        size_t *used, struct arena *arena, struct buffer *protobuf)
{
    json_t *tree = NULL;
    struct status status = json_parse(text, length, used, arena, &tree);
    if (status.code == STATUS_OK && json_is_object(tree))
        status = read_fields(&(struct reader){protobuf, arena}, type, tree);
    json_decref(tree);
    return status;
}
