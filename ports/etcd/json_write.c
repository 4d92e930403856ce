/*
 * A response can have hundreds of megabytes. So there is no tree, and all is measured before it is
 * written, so that the buffer grows once. It knows the types that api.proto uses.
 */
#include "ports/etcd/json_write.h"

#include <openssl/evp.h>
#include <stdio.h>
#include <string.h>

#include "common/base/invariant.h"

struct writer {
    uint8_t *target; /* NULL while it measures */
    size_t length;
};

static void put_bytes(struct writer *writer, const char *bytes, size_t length)
{
    if (writer->target != NULL)
        memcpy(writer->target + writer->length, bytes, length);
    writer->length += length;
}

static void put(struct writer *writer, const char *text)
{
    put_bytes(writer, text, strlen(text));
}

static void put_digits(struct writer *writer, uint64_t number)
{
    char digits[20];
    size_t first = sizeof digits;
    do {
        digits[--first] = (char)('0' + number % 10);
        number /= 10;
    } while (number > 0);
    put_bytes(writer, digits + first, sizeof digits - first);
}

static void put_signed(struct writer *writer, int64_t number)
{
    put(writer, number < 0 ? "-" : "");
    put_digits(writer, number < 0 ? -(uint64_t)number : (uint64_t)number);
}

static void put_escaped(struct writer *writer, const char *text)
{
    for (; *text != '\0'; text++) {
        char escape[8];
        if ((unsigned char)*text < ' ') {
            (void)snprintf(escape, sizeof escape, "\\u%04x", (unsigned char)*text);
            put(writer, escape);
            continue;
        }
        put(writer, *text == '"' || *text == '\\' ? "\\" : "");
        put_bytes(writer, text, 1);
    }
}

/* OpenSSL adds a zero byte, where the closing quote will go. */
static void put_base64(struct writer *writer, const ProtobufCBinaryData *bytes)
{
    if (writer->target != NULL && bytes->len > 0)
        (void)EVP_EncodeBlock(writer->target + writer->length, bytes->data, (int)bytes->len);
    writer->length += (bytes->len + 2) / 3 * 4;
}

/* JavaScript would round a number of 64 bits, so those are among these. */
static void put_quoted(struct writer *writer, ProtobufCType type, const void *value)
{
    put(writer, "\"");
    if (type == PROTOBUF_C_TYPE_INT64)
        put_signed(writer, *(const int64_t *)value);
    else if (type == PROTOBUF_C_TYPE_UINT64)
        put_digits(writer, *(const uint64_t *)value);
    else if (type == PROTOBUF_C_TYPE_BYTES)
        put_base64(writer, value);
    else
        put_escaped(writer, *(const char *const *)value);
    put(writer, "\"");
}

static void put_enum(struct writer *writer, const ProtobufCEnumDescriptor *type, int number)
{
    const ProtobufCEnumValue *known = protobuf_c_enum_descriptor_get_value(type, number);
    if (known != NULL)
        put_quoted(writer, PROTOBUF_C_TYPE_STRING, (const void *)&known->name);
    else
        put_signed(writer, number);
}

static size_t size_of(ProtobufCType type)
{
    switch (type) {
    case PROTOBUF_C_TYPE_INT64:
    case PROTOBUF_C_TYPE_UINT64:
        return sizeof(uint64_t);
    case PROTOBUF_C_TYPE_UINT32:
    case PROTOBUF_C_TYPE_BOOL:
    case PROTOBUF_C_TYPE_ENUM:
        return sizeof(uint32_t);
    case PROTOBUF_C_TYPE_BYTES:
        return sizeof(ProtobufCBinaryData);
    default:
        assert(type == PROTOBUF_C_TYPE_STRING || type == PROTOBUF_C_TYPE_MESSAGE);
        return sizeof(void *);
    }
}

static bool is_default(ProtobufCType type, const void *value)
{
    static const uint64_t zero = 0;
    if (type == PROTOBUF_C_TYPE_BYTES)
        return ((const ProtobufCBinaryData *)value)->len == 0;
    if (memcmp(value, &zero, size_of(type)) == 0)
        return true;
    return type == PROTOBUF_C_TYPE_STRING && **(const char *const *)value == '\0';
}

static const void *member_at(const ProtobufCMessage *message, size_t offset)
{
    return (const uint8_t *)message + offset;
}

static size_t count_values(const ProtobufCMessage *message, const ProtobufCFieldDescriptor *field)
{
    const void *quantifier = member_at(message, field->quantifier_offset);
    if (field->label == PROTOBUF_C_LABEL_REPEATED)
        return *(const size_t *)quantifier;
    if ((field->flags & PROTOBUF_C_FIELD_FLAG_ONEOF) != 0)
        return *(const uint32_t *)quantifier == field->id;
    return !is_default(field->type, member_at(message, field->offset));
}

/* NOLINTBEGIN(misc-no-recursion): a response is no deeper than its request. */
static void put_message(struct writer *writer, const ProtobufCMessage *message);

static void put_value(struct writer *writer, const ProtobufCFieldDescriptor *field,
                      const void *value)
{
    if (field->type == PROTOBUF_C_TYPE_MESSAGE)
        put_message(writer, *(const ProtobufCMessage *const *)value);
    else if (field->type == PROTOBUF_C_TYPE_BOOL)
        put(writer, *(const protobuf_c_boolean *)value ? "true" : "false");
    else if (field->type == PROTOBUF_C_TYPE_UINT32)
        put_digits(writer, *(const uint32_t *)value);
    else if (field->type == PROTOBUF_C_TYPE_ENUM)
        put_enum(writer, field->descriptor, *(const int *)value);
    else
        put_quoted(writer, field->type, value);
}

static void put_array(struct writer *writer, const ProtobufCFieldDescriptor *field,
                      const uint8_t *values, size_t count)
{
    for (size_t i = 0; i < count; i++) {
        put(writer, i == 0 ? "[" : ",");
        put_value(writer, field, values + i * size_of(field->type));
    }
    put(writer, "]");
}

static void put_message(struct writer *writer, const ProtobufCMessage *message)
{
    const ProtobufCMessageDescriptor *type = message->descriptor;
    const char *opening = "\"";
    put(writer, "{");
    for (size_t i = 0; i < type->n_fields; i++) {
        const ProtobufCFieldDescriptor *field = &type->fields[i];
        const void *value = member_at(message, field->offset);
        size_t count = count_values(message, field);
        if (count == 0)
            continue;
        put(writer, opening);
        put(writer, field->name);
        put(writer, "\":");
        if (field->label == PROTOBUF_C_LABEL_REPEATED)
            put_array(writer, field, *(const void *const *)value, count);
        else
            put_value(writer, field, value);
        opening = ",\"";
    }
    put(writer, "}");
}
/* NOLINTEND(misc-no-recursion) */

/* A message, or else a string. */
struct content {
    const char *before;
    const ProtobufCMessage *message;
    const char *text;
    const char *after;
};

static void put_content(struct writer *writer, const struct content *content)
{
    put(writer, content->before);
    if (content->message != NULL)
        put_message(writer, content->message);
    else if (content->text != NULL)
        put_quoted(writer, PROTOBUF_C_TYPE_STRING, (const void *)&content->text);
    put(writer, content->after);
}

static void write_content(struct buffer *output, struct content content)
{
    struct writer measure = {0};
    put_content(&measure, &content);
    put_content(&(struct writer){.target = memory_extend(output, measure.length)}, &content);
}

void json_write(struct buffer *output, const char *before, const ProtobufCMessage *message,
                const char *after)
{
    write_content(output, (struct content){.before = before, .message = message, .after = after});
}

void json_write_string(struct buffer *output, const char *before, const char *text,
                       const char *after)
{
    write_content(output, (struct content){.before = before, .text = text, .after = after});
}
