/*
 * The gateway's JSON reader, for the type of message that the first byte chooses, and its writer.
 *
 * Sources: ports/etcd/json_parse.c ports/etcd/json_read.c ports/etcd/json_write.c
 * Sources: ports/etcd/decode.c ports/etcd/memory.c ports/etcd/api.pb-c.c net/buffer.c
 * Libraries: jansson libcrypto libprotobuf-c libsodium
 */
#include <stdio.h>
#include <string.h>

#include "ports/etcd/api.pb-c.h"
#include "ports/etcd/decode.h"
#include "ports/etcd/json_read.h"
#include "ports/etcd/json_write.h"
#include "tests/fuzz/support/fuzz.h"

#define TYPE(name) (&etcd__##name##__descriptor)
#define SEED_DEPTH 4

/* Every request, and then responses that have what no request has. */
static const ProtobufCMessageDescriptor *const types[] = {
    TYPE(nothing),          TYPE(range_request),
    TYPE(put_request),      TYPE(delete_request),
    TYPE(txn_request),      TYPE(compact_request),
    TYPE(watch_request),    TYPE(lease),
    TYPE(grant_request),    TYPE(time_to_live_request),
    TYPE(lock_request),     TYPE(unlock_request),
    TYPE(campaign_request), TYPE(proclaim_request),
    TYPE(resign_request),   TYPE(leader_request),
    TYPE(members_request),  TYPE(alarm_request),
    TYPE(hash_request),     TYPE(move_leader_request),
    TYPE(login_request),    TYPE(txn_response),
    TYPE(watch_response),   TYPE(time_to_live_response),
    TYPE(members_response), TYPE(hash_response),
};

#define TYPE_COUNT (sizeof types / sizeof(void *))

static void require_printable(const char *text)
{
    for (; *text != '\0'; text++)
        fuzz_require(*text >= ' ' && *text <= '~' && *text != '%');
}

/* NULL if it is refused. */
static ProtobufCMessage *read_message(const ProtobufCMessageDescriptor *type, const char *text,
                                      size_t length, size_t *used, struct arena *arena)
{
    struct buffer protobuf = ETCD_BUFFER;
    ProtobufCMessage *message = NULL;
    struct status status = json_read(type, text, length, used, arena, &protobuf);
    if (status.code == STATUS_OK) {
        fuzz_require(*used > 0 && *used <= length);
        status = decode(type, protobuf.length > 0 ? buffer_bytes(&protobuf) : (const uint8_t *)"",
                        protobuf.length, arena, &message);
        fuzz_require(strstr(status.text, "protobuf") == NULL);
    }
    require_printable(status.text);
    buffer_clear(&protobuf);
    return status.code == STATUS_OK ? message : NULL;
}

static ProtobufCBinaryData pack(const ProtobufCMessage *message, struct arena *arena)
{
    uint8_t *bytes = arena_take(arena, protobuf_c_message_get_packed_size(message));
    return (ProtobufCBinaryData){protobuf_c_message_pack(message, bytes), bytes};
}

static void require_round_trip(const ProtobufCMessage *message, struct arena *arena)
{
    struct buffer written = ETCD_BUFFER;
    json_write(&written, "", message, "");
    const char *text = (const char *)buffer_bytes(&written);
    fuzz_require(memchr(text, '\n', written.length) == NULL);
    size_t used = 0;
    ProtobufCMessage *again = read_message(message->descriptor, text, written.length, &used, arena);
    fuzz_require(again != NULL && used == written.length);
    ProtobufCBinaryData first = pack(message, arena);
    ProtobufCBinaryData second = pack(again, arena);
    fuzz_require(first.len == second.len && memcmp(first.data, second.data, first.len) == 0);
    buffer_clear(&written);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    struct arena arena = {0};
    json_object_seed(1); /* so that a run repeats */
    for (size_t at = 1, used = 0; at < size; at += used) {
        ProtobufCMessage *message = read_message(types[data[0] % TYPE_COUNT],
                                                 (const char *)data + at, size - at, &used, &arena);
        if (message == NULL)
            break;
        require_round_trip(message, &arena);
    }
    arena_clear(&arena);
    fuzz_require(memory_of_port == 0);
    return 0;
}

/* Seeds */

static const char *sample_of(ProtobufCType type, unsigned variant)
{
    static const char *const bytes[] = {"\"YQ==\"", "\"-_8\"", "\"+/+/\\n\"", "\"\""};
    static const char *const numbers[] = {"1", "\"-5\"", "-9223372036854775808",
                                          "9223372036854775807"};
    switch (type) {
    case PROTOBUF_C_TYPE_BYTES:
        return bytes[variant % 4];
    case PROTOBUF_C_TYPE_INT64:
        return numbers[variant % 4];
    case PROTOBUF_C_TYPE_UINT64:
        return "18446744073709551615";
    case PROTOBUF_C_TYPE_STRING:
        return "\"a\\\"\\n\\u00e9\"";
    case PROTOBUF_C_TYPE_BOOL:
        return "true";
    default:
        return "1";
    }
}

/* It has every field, and of a oneof's the one that `variant` chooses. */
/* NOLINTNEXTLINE(misc-no-recursion): down to SEED_DEPTH. */
static void write_sample(FILE *file, const ProtobufCMessageDescriptor *type, unsigned variant,
                         int depth)
{
    (void)fputs("{\"unknown\": [null, 1.5e3, {}]", file);
    for (size_t i = 0, rivals = 0; i < type->n_fields && depth < SEED_DEPTH; i++) {
        const ProtobufCFieldDescriptor *field = &type->fields[i];
        bool is_array = field->label == PROTOBUF_C_LABEL_REPEATED;
        if ((field->flags & PROTOBUF_C_FIELD_FLAG_ONEOF) != 0 && rivals++ != variant)
            continue;
        (void)fprintf(file, ",\"%s\":%s", field->name, is_array ? "[" : "");
        if (field->type == PROTOBUF_C_TYPE_MESSAGE)
            write_sample(file, field->descriptor, variant, depth + 1);
        else if (field->type == PROTOBUF_C_TYPE_ENUM && variant % 2 == 0)
            (void)fprintf(file, "\"%s\"",
                          ((const ProtobufCEnumDescriptor *)field->descriptor)->values[1].name);
        else
            (void)fputs(sample_of(field->type, variant), file);
        (void)fputs(is_array ? "]" : "", file);
    }
    (void)fputs("}", file);
}

void fuzz_seeds(void)
{
    for (unsigned i = 0; i < 4 * TYPE_COUNT; i++) {
        char text[8192];
        FILE *file = fmemopen(text, sizeof text, "w");
        fuzz_require(file != NULL);
        (void)fputc((int)(i / 4), file);
        write_sample(file, types[i / 4], i % 4, 0);
        (void)fputs(i % 4 == 0 ? "\nnull {\"rangeEnd\":\"AA\"}" : "", file);
        size_t length = (size_t)ftell(file);
        fuzz_require(fclose(file) == 0);
        struct arena arena = {0};
        fuzz_require(read_message(types[i / 4], text + 1, length - 1, &(size_t){0}, &arena) !=
                     NULL);
        arena_clear(&arena);
        fuzz_seed(text, length);
    }
}
