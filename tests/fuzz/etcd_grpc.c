/*
 * A gRPC connection from its first byte, and requests down to the key store's commands. The first
 * byte of an input says which of the two it is. The methods answer with what they were sent.
 *
 * Sources: ports/etcd/grpc_session.c ports/etcd/call.c ports/etcd/decode.c ports/etcd/translate.c
 * Sources: ports/etcd/memory.c ports/etcd/status.c ports/etcd/turn.c ports/etcd/api.pb-c.c
 * Sources: kv/plan.c kv/overlap.c common/wire/kv_encode.c net/buffer.c
 * Libraries: libnghttp2 libprotobuf-c libuv
 */
#include <string.h>

#include "ports/etcd/decode.h"
#include "ports/etcd/grpc_session.h"
#include "ports/etcd/methods.h"
#include "ports/etcd/outlook.h"
#include "ports/etcd/translate.h"
#include "tests/fuzz/support/fuzz.h"

#define PREFACE "PRI * HTTP/2.0\r\n\r\nSM\r\n\r\n\0\0\0\4\0\0\0\0\0"

/* The member leaves just before a read that begins with this byte. It is not passed on. */
#define LEAVE 0xee

static const ProtobufCMessageDescriptor *const types[] = {
    &etcd__txn_request__descriptor,   &etcd__watch_request__descriptor,
    &etcd__range_request__descriptor, &etcd__proclaim_request__descriptor,
    &etcd__login_request__descriptor, &etcd__alarm_request__descriptor,
};

#define TYPE_COUNT (sizeof types / sizeof(void *))

/* With a well-formed request, only the client can be at fault. */
static void try_txn(const ProtobufCMessage *request, struct arena *arena)
{
    Etcd__Op root = {.kind_case = ETCD__OP__KIND_REQUEST_TXN, .request_txn = (void *)request};
    struct translation translation;
    struct status status = translate(&root, arena, &translation);
    fuzz_require(strcmp(status.text, status_of_code(KV_MALFORMED).text) != 0);
    if (status.code != STATUS_OK)
        return;
    const uint8_t *command = translation.command.data;
    size_t at = sizeof(struct kv_command);
    for (size_t i = 0; i < translation.count; i++) {
        const struct kv_op *op = (const void *)(command + at);
        fuzz_require((op->kind == KV_OP_COMPARE) == (translation.sources[i].op == NULL));
        fuzz_require(i == 0 || translation.sources[i].parent < i);
        at += kv_op_bytes(op);
    }
    fuzz_require(at == translation.command.length);
}

static void try_request(const ProtobufCMessageDescriptor *type, const uint8_t *data, size_t size)
{
    struct arena arena = {0};
    ProtobufCMessage *request = NULL;
    if (decode(type, data, size, &arena, &request).code == STATUS_OK) {
        fuzz_require(protobuf_c_message_check(request));
        if (type == &etcd__txn_request__descriptor)
            try_txn(request, &arena);
    }
    arena_clear(&arena);
}

static void answer_once(struct call *call, const ProtobufCMessage *request)
{
    try_txn(request, &call->arena);
    call_respond(call, request);
}

static void answer_each(struct call *call, const ProtobufCMessage *request)
{
    call->state = call;
    call_send(call, request);
    call_pause(call, true);
    call_resume_soon(call);
}

static void resume(struct call *call)
{
    call_pause(call, false);
    if (call->has_all_input)
        call_finish(call, SUCCESS);
}

static bool has_left;

/* These four stand for the rest of the port. */

const struct method *method_at_grpc_path(const char *path)
{
    static const struct method once = {
        .request = &etcd__txn_request__descriptor, .take = answer_once, .needs = REQUEST_STATUS};
    static const struct method each = {.request = &etcd__watch_request__descriptor,
                                       .take = answer_each,
                                       .takes_stream = true,
                                       .resume = resume};
    return strcmp(path, "/a") == 0 ? &once : strcmp(path, "/b") == 0 ? &each : NULL;
}

struct status client_identify(struct client *client, const char *token, struct identity **identity)
{
    fuzz_require(!has_left); /* its client would make the call again elsewhere */
    *identity = *token != '\0' ? &client->bearer : &client->own;
    return strlen(token) < TOKEN_BYTES ? SUCCESS : FAILURE_BAD_TOKEN;
}

bool gate_allows(const struct caller *caller, const struct request *request)
{
    (void)caller;
    (void)request;
    return true;
}

bool outlook_is_leaderless(void)
{
    return false;
}

static struct grpc_session *session;
static bool is_sound;

static void flush(void *context)
{
    (void)context;
    struct buffer output = ETCD_BUFFER;
    is_sound = is_sound && grpc_session_send(session, &output, MIB);
    buffer_clear(&output);
}

static void try_connection(const uint8_t *data, size_t size, size_t step)
{
    struct net_connection net = {0};
    struct client client = {.net = &net};
    struct task task = {.run = flush};
    has_left = false;
    session = grpc_session_open(&client, &task);
    is_sound = grpc_session_receive(session, (const uint8_t *)PREFACE, sizeof PREFACE - 1);
    for (size_t at = 0; at < size && is_sound; at += step) {
        bool leaves = data[at] == LEAVE;
        has_left |= leaves;
        if (leaves)
            grpc_session_leave(session);
        is_sound =
            grpc_session_receive(session, data + at + leaves, min_u64(step, size - at) - leaves);
        turns_drain();
    }
    grpc_session_close(session);
    task_cancel(&task);
    turns_drain();
    fuzz_require(client.calls == 0 && client.bearer_calls == 0);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    if (etcd_host.loop == NULL)
        turns_open(&(struct port_host){.loop = uv_default_loop()});
    if (size > 0 && data[0] < TYPE_COUNT)
        try_request(types[data[0]], data + 1, size - 1);
    else if (size > 0)
        try_connection(data + 1, size - 1, data[0] < 128 ? data[0] : size);
    fuzz_require(memory_of_port == 0 && *memory_account(0) == 0);
    return 0;
}

#define SEED(text) fuzz_seed(text, sizeof(text) - 1)

/* A comparison, a put and a range, and else a transaction with a delete. It has 41 bytes. */
#define TXN                                     \
    "\x0a\x09\x08\x01\x10\x02\x1a\x01k\x30\x05" \
    "\x12\x08\x12\x06\x0a\x01k\x12\x01v"        \
    "\x12\x07\x0a\x05\x0a\x01k\x28\x02"         \
    "\x1a\x09\x22\x07\x12\x05\x1a\x03\x0a\x01k"
#define WATCH "\x0a\x09\x0a\x01k\x2a\x02\0\x01\x30\x01"

#define HEADERS(stream, path)                                                   \
    "\0\0\x25\1\4\0\0\0" stream "\x83\x86\x01\x01h\x04\x02" path "\x0f\x10\x10" \
    "application/grpc\0\x05token\x01t"

void fuzz_seeds(void)
{
    SEED("\0" TXN);
    SEED("\1" WATCH);
    SEED("\2\x0a\x01k\x12\x01z\x18\x05\x28\x01\x30\x04");
    SEED("\3\x0a\x05\x12\x01k\x18\x02\x12\x01v");
    SEED("\4\x0a\x01n\x12\x01p");
    SEED("\5\x08\x02\x18\x01");
    SEED("\xff" HEADERS("\1", "/a") "\0\0\x2e\0\1\0\0\0\1\0\0\0\0\x29" TXN);
    SEED("\xff\xee" HEADERS("\1", "/a"));
    SEED("\x07" HEADERS("\1", "/b") "\0\0\x20\0\0\0\0\0\1\0\0\0\0\x0b" WATCH "\0\0\0\0\x0b" WATCH
                                    "\0\0\4\3\0\0\0\0\1\0\0\0\x08" HEADERS("\3", "/c"));
}
