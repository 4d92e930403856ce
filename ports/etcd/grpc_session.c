#include "ports/etcd/grpc_session.h"

#include <endian.h>
#include <nghttp2/nghttp2.h>
#include <stdio.h>
#include <stdlib.h>

#include "ports/etcd/methods.h"

/* Before each message: whether it is compressed, and its length. */
#define PREFIX_BYTES 5

#define STREAM_WINDOW_BYTES (256 * KIB)
#define CONNECTION_WINDOW_BYTES (16 * MIB)
#define MAX_QUEUED_FRAMES (2 * ETCD_MAX_CONNECTION_CALLS)
#define STRANGER_QUEUED_FRAMES 64

#define CONTENT_TYPE "application/grpc"

struct stream {
    struct grpc_session *session;
    int32_t id;
    struct call *call;
    size_t unconsumed; /* of its window, which stays shut while the method takes no request */
    bool has_all_input;
    bool has_responded;
    bool is_deferred;
    bool is_reset;
    bool is_awake;
    LIST_ENTRY(stream) siblings;
    TAILQ_ENTRY(stream) awake_siblings;
};

struct grpc_session {
    nghttp2_session *http2;
    struct client *client;
    struct task *flush;
    bool is_leaving;
    int32_t last_closed; /* the highest id of a stream that has closed */
    LIST_HEAD(, stream) streams;
    TAILQ_HEAD(, stream) awake;

    /* Of the headers that are being read. No other frame can come between them. */
    struct call_opening opening;
    char token[TOKEN_BYTES + 1];
    bool is_grpc;
};

/* Output */

static void wake(struct call *call)
{
    struct stream *stream = call->stream;
    if (!stream->is_awake)
        TAILQ_INSERT_TAIL(&stream->session->awake, stream, awake_siblings);
    stream->is_awake = true;
    task_plan(stream->session->flush);
}

static void encode(struct call *call, const ProtobufCMessage *message)
{
    size_t length = protobuf_c_message_get_packed_size(message);
    uint8_t *target = memory_extend(&call->output, PREFIX_BYTES + length);
    uint32_t prefix = htobe32((uint32_t)length);
    target[0] = 0;
    memcpy(target + 1, &prefix, sizeof prefix);
    protobuf_c_message_pack(message, target + PREFIX_BYTES);
}

static nghttp2_nv field(const char *name, const char *value)
{
    return (nghttp2_nv){(uint8_t *)name, (uint8_t *)value, strlen(name), strlen(value),
                        NGHTTP2_NV_FLAG_NO_COPY_NAME};
}

/* A call that gives no message has its status among its headers. */
static void submit_status(struct stream *stream)
{
    struct status status = stream->call->status;
    char code[] = {(char)('0' + status.code / 10), (char)('0' + status.code % 10), '\0'};
    nghttp2_nv fields[] = {field(":status", "200"), field("content-type", CONTENT_TYPE),
                           field("grpc-status", code + (status.code < 10)),
                           field("grpc-message", status.text)};
    size_t count = status.code == STATUS_OK ? 3 : 4;
    if (stream->has_responded)
        (void)nghttp2_submit_trailer(stream->session->http2, stream->id, fields + 2, count - 2);
    else
        (void)nghttp2_submit_response(stream->session->http2, stream->id, fields, count, NULL);
}

static ssize_t on_data_wanted(nghttp2_session *http2, int32_t id, uint8_t *target, size_t capacity,
                              uint32_t *flags, nghttp2_data_source *source, void *session)
{
    (void)http2;
    (void)id;
    (void)session;
    struct stream *stream = source->ptr;
    struct call *call = stream->call;
    size_t length = min_u64(capacity, call->output.length);
    if (length > 0) {
        memcpy(target, buffer_bytes(&call->output), length);
        call_consume_output(call, length);
    }
    if (call->has_ended && !call->is_cut && call->output.length == 0) {
        *flags |= NGHTTP2_DATA_FLAG_EOF | NGHTTP2_DATA_FLAG_NO_END_STREAM;
        submit_status(stream);
    } else if (length == 0) {
        stream->is_deferred = true;
        return NGHTTP2_ERR_DEFERRED;
    }
    return (ssize_t)length;
}

static void reset(struct stream *stream, nghttp2_error_code code)
{
    if (!stream->is_reset)
        (void)nghttp2_submit_rst_stream(stream->session->http2, NGHTTP2_FLAG_NONE, stream->id,
                                        code);
    stream->is_reset = true;
}

/* gRPC's libraries send such a call again by themselves, to another member. */
static bool may_go_elsewhere(const struct stream *stream)
{
    const struct call *call = stream->call;
    return stream->session->is_leaving && call->has_ended &&
           call->status.code == STATUS_UNAVAILABLE && call->changes == 0 &&
           !stream->has_responded && call->output.length == 0;
}

static void respond(struct stream *stream)
{
    nghttp2_session *http2 = stream->session->http2;
    const struct call *call = stream->call;
    if (call->is_cut) {
        reset(stream, NGHTTP2_ENHANCE_YOUR_CALM); /* gRPC calls that RESOURCE_EXHAUSTED */
    } else if (may_go_elsewhere(stream)) {
        reset(stream, NGHTTP2_REFUSED_STREAM);
    } else if (stream->is_deferred) {
        stream->is_deferred = false;
        (void)nghttp2_session_resume_data(http2, stream->id);
    } else if (!stream->has_responded && call->output.length > 0) {
        nghttp2_nv fields[] = {field(":status", "200"), field("content-type", CONTENT_TYPE)};
        nghttp2_data_provider provider = {.source.ptr = stream, .read_callback = on_data_wanted};
        (void)nghttp2_submit_response(http2, stream->id, fields, 2, &provider);
        stream->has_responded = true;
    } else if (!stream->has_responded && call->has_ended) {
        submit_status(stream);
        stream->has_responded = true;
    }
}

/* Input */

static void refuse_length(struct call *call, size_t length)
{
    static const size_t capacity = 96;
    char *text = arena_take(&call->arena, capacity);
    (void)snprintf(text, capacity, "grpc: received message larger than max (%zu vs. %zu)", length,
                   call_message_limit(call));
    call_finish(call, FAILURE(RESOURCE_EXHAUSTED, text));
}

/* Gives how many of the bytes were whole messages that the call took. */
static size_t take_messages(struct call *call, const uint8_t *bytes, size_t length)
{
    size_t taken = 0;
    while (call_wants_request(call) && length - taken >= PREFIX_BYTES) {
        const uint8_t *prefix = bytes + taken;
        uint32_t size = 0;
        memcpy(&size, prefix + 1, sizeof size);
        size = be32toh(size);
        if (prefix[0] != 0) {
            call_finish(call, FAILURE(UNIMPLEMENTED, "baton: compressed requests are not served"));
        } else if (size > call_message_limit(call)) {
            refuse_length(call, size);
        } else if (size <= length - taken - PREFIX_BYTES) {
            call_take(call, prefix + PREFIX_BYTES, size);
            taken += PREFIX_BYTES + size;
        } else {
            break;
        }
    }
    return taken;
}

static void take_input(struct stream *stream)
{
    struct call *call = stream->call;
    struct buffer *input = &call->input;
    if (input->length > 0)
        buffer_consume(input, take_messages(call, buffer_bytes(input), input->length));
    if (call->has_ended)
        buffer_clear(input);
    if (!call_wants_request(call))
        return;
    if (stream->has_all_input && input->length > 0)
        call_finish(call, FAILURE(INTERNAL, "baton: the call ends within a message"));
    else if (stream->has_all_input)
        call_end_input(call);
    else if (stream->unconsumed > 0)
        (void)nghttp2_session_consume_stream(stream->session->http2, stream->id,
                                             stream->unconsumed);
    stream->unconsumed = 0;
}

static int on_data(nghttp2_session *http2, uint8_t flags, int32_t id, const uint8_t *bytes,
                   size_t length, void *session)
{
    (void)flags;
    (void)session;
    (void)nghttp2_session_consume_connection(http2, length);
    struct stream *stream = nghttp2_session_get_stream_user_data(http2, id);
    if (stream == NULL)
        return 0;
    struct call *call = stream->call;
    size_t taken = call->input.length == 0 ? take_messages(call, bytes, length) : 0;
    if (taken < length)
        call_add_input(call, bytes + taken, length - taken);
    stream->unconsumed += length;
    return 0;
}

static int on_headers_begun(nghttp2_session *http2, const nghttp2_frame *frame, void *context)
{
    (void)http2;
    (void)frame;
    struct grpc_session *session = context;
    session->opening = (struct call_opening){.token = session->token};
    session->token[0] = '\0';
    session->is_grpc = false;
    return 0;
}

/* The library ends both with a zero byte. Whatever follows an earlier one is ignored. */
static int on_header(nghttp2_session *http2, const nghttp2_frame *frame, const uint8_t *name_bytes,
                     size_t name_length, const uint8_t *value_bytes, size_t value_length,
                     uint8_t flags, void *context)
{
    (void)http2;
    (void)frame;
    (void)name_length;
    (void)value_length;
    (void)flags;
    struct grpc_session *session = context;
    const char *name = (const char *)name_bytes;
    const char *value = (const char *)value_bytes;
    if (strcmp(name, ":path") == 0)
        session->opening.method = method_at_grpc_path(value);
    else if (strcmp(name, "content-type") == 0)
        session->is_grpc =
            strcmp(value, CONTENT_TYPE) == 0 || strcmp(value, CONTENT_TYPE "+proto") == 0;
    else if (strcmp(name, "token") == 0 || strcmp(name, "authorization") == 0)
        (void)snprintf(session->token, sizeof session->token, "%s", value);
    else if (strcmp(name, "hasleader") == 0)
        session->opening.needs_leader = strcmp(value, "true") == 0;
    else if (strcmp(name, "origin") == 0)
        session->opening.is_from_browser = true;
    return 0;
}

static void open_stream(struct grpc_session *session, int32_t id)
{
    static const struct transport transport = {encode, wake};
    /* The library takes streams until it has sent the frame that disowns them. */
    if (session->is_leaving) {
        (void)nghttp2_submit_rst_stream(session->http2, NGHTTP2_FLAG_NONE, id,
                                        NGHTTP2_REFUSED_STREAM);
        return;
    }
    if (!session->is_grpc) {
        nghttp2_nv fields[] = {field(":status", "415"),
                               field("grpc-message", "baton: JSON is served over HTTP/1.1")};
        (void)nghttp2_submit_response(session->http2, id, fields, 2, NULL);
        return;
    }
    struct stream *stream = memory_take(sizeof *stream);
    stream->session = session;
    stream->id = id;
    LIST_INSERT_HEAD(&session->streams, stream, siblings);
    (void)nghttp2_session_set_stream_user_data(session->http2, id, stream);
    stream->call = call_open(session->client, &session->opening, &transport, stream);
}

static int on_frame(nghttp2_session *http2, const nghttp2_frame *frame, void *session)
{
    if (frame->hd.type != NGHTTP2_HEADERS && frame->hd.type != NGHTTP2_DATA)
        return 0;
    if (frame->hd.type == NGHTTP2_HEADERS && frame->headers.cat == NGHTTP2_HCAT_REQUEST)
        open_stream(session, frame->hd.stream_id);
    struct stream *stream = nghttp2_session_get_stream_user_data(http2, frame->hd.stream_id);
    if (stream == NULL)
        return 0;
    stream->has_all_input = (frame->hd.flags & NGHTTP2_FLAG_END_STREAM) != 0;
    take_input(stream);
    return 0;
}

/* The client need not send the rest of a request that has been answered. */
static int on_frame_sent(nghttp2_session *http2, const nghttp2_frame *frame, void *session)
{
    (void)session;
    int32_t id = frame->hd.stream_id;
    if (frame->hd.type == NGHTTP2_HEADERS && (frame->hd.flags & NGHTTP2_FLAG_END_STREAM) != 0 &&
        nghttp2_session_get_stream_remote_close(http2, id) == 0)
        (void)nghttp2_submit_rst_stream(http2, NGHTTP2_FLAG_NONE, id, NGHTTP2_NO_ERROR);
    return 0;
}

static void leave_awake(struct stream *stream)
{
    if (stream->is_awake)
        TAILQ_REMOVE(&stream->session->awake, stream, awake_siblings);
    stream->is_awake = false;
}

static void close_stream(struct stream *stream)
{
    if (stream->id > stream->session->last_closed)
        stream->session->last_closed = stream->id;
    call_detach(stream->call);
    leave_awake(stream);
    LIST_REMOVE(stream, siblings);
    memory_give(stream, sizeof *stream);
}

static int on_stream_closed(nghttp2_session *http2, int32_t id, uint32_t code, void *session)
{
    (void)code;
    (void)session;
    struct stream *stream = nghttp2_session_get_stream_user_data(http2, id);
    if (stream != NULL)
        close_stream(stream);
    return 0;
}

/* The session */

static void start_library(struct grpc_session *session)
{
    nghttp2_session_callbacks *callbacks = NULL;
    nghttp2_option *options = NULL;
    if (nghttp2_session_callbacks_new(&callbacks) != 0 || nghttp2_option_new(&options) != 0)
        abort();
    nghttp2_session_callbacks_set_on_begin_headers_callback(callbacks, on_headers_begun);
    nghttp2_session_callbacks_set_on_header_callback(callbacks, on_header);
    nghttp2_session_callbacks_set_on_data_chunk_recv_callback(callbacks, on_data);
    nghttp2_session_callbacks_set_on_frame_recv_callback(callbacks, on_frame);
    nghttp2_session_callbacks_set_on_frame_send_callback(callbacks, on_frame_sent);
    nghttp2_session_callbacks_set_on_stream_close_callback(callbacks, on_stream_closed);
    nghttp2_option_set_no_auto_window_update(options, 1);
    nghttp2_option_set_no_closed_streams(options, 1);
    /* etcd's Go client 3.4 sends a whole URL as :authority, which HTTP's rules would refuse. */
    nghttp2_option_set_no_http_messaging(options, 1);
    nghttp2_option_set_stream_reset_rate_limit(options, ETCD_RESET_BURST, ETCD_RESETS_PER_SECOND);
    if (nghttp2_session_server_new2(&session->http2, callbacks, session, options) != 0)
        abort();
    nghttp2_session_callbacks_del(callbacks);
    nghttp2_option_del(options);
}

struct grpc_session *grpc_session_open(struct client *client, struct task *flush)
{
    static const nghttp2_settings_entry settings[] = {
        {NGHTTP2_SETTINGS_MAX_CONCURRENT_STREAMS, ETCD_MAX_CONNECTION_CALLS},
        {NGHTTP2_SETTINGS_INITIAL_WINDOW_SIZE, STREAM_WINDOW_BYTES},
        {NGHTTP2_SETTINGS_NO_RFC7540_PRIORITIES, 1},
    };
    struct grpc_session *session = memory_take(sizeof *session);
    session->client = client;
    session->flush = flush;
    TAILQ_INIT(&session->awake);
    start_library(session);
    (void)nghttp2_submit_settings(session->http2, NGHTTP2_FLAG_NONE, settings,
                                  sizeof settings / sizeof *settings);
    (void)nghttp2_session_set_local_window_size(session->http2, NGHTTP2_FLAG_NONE, 0,
                                                CONNECTION_WINDOW_BYTES);
    task_plan(flush);
    return session;
}

void grpc_session_close(struct grpc_session *session)
{
    nghttp2_session_del(session->http2);
    struct stream *next = LIST_FIRST(&session->streams);
    while (next != NULL) {
        struct stream *stream = next;
        next = LIST_NEXT(stream, siblings);
        close_stream(stream);
    }
    memory_give(session, sizeof *session);
}

/* Some libraries send a call again only if it lies beyond the last that this names. */
void grpc_session_leave(struct grpc_session *session)
{
    if (session->is_leaving)
        return;
    session->is_leaving = true;
    int32_t last = session->last_closed;
    for (const struct stream *stream = LIST_FIRST(&session->streams); stream != NULL;
         stream = LIST_NEXT(stream, siblings)) {
        if (stream->id > last && !may_go_elsewhere(stream))
            last = stream->id;
    }
    (void)nghttp2_submit_goaway(session->http2, NGHTTP2_FLAG_NONE, last, NGHTTP2_NO_ERROR, NULL, 0);
    task_plan(session->flush);
}

bool grpc_session_receive(struct grpc_session *session, const uint8_t *bytes, size_t length)
{
    bool is_sound = nghttp2_session_mem_recv(session->http2, bytes, length) >= 0;
    if (nghttp2_session_want_write(session->http2) || grpc_session_is_over(session))
        task_plan(session->flush);
    return is_sound;
}

bool grpc_session_send(struct grpc_session *session, struct buffer *output, size_t enough)
{
    for (struct stream *stream; (stream = TAILQ_FIRST(&session->awake)) != NULL;) {
        leave_awake(stream);
        take_input(stream);
        respond(stream);
    }
    while (output->length < enough) {
        const uint8_t *bytes = NULL;
        ssize_t length = nghttp2_session_mem_send(session->http2, &bytes);
        if (length <= 0)
            return length == 0;
        memcpy(memory_extend(output, (size_t)length), bytes, (size_t)length);
    }
    return true;
}

bool grpc_session_wants_input(struct grpc_session *session)
{
    return nghttp2_session_get_outbound_queue_size(session->http2) <
           (session->client->net->stranger ? STRANGER_QUEUED_FRAMES : MAX_QUEUED_FRAMES);
}

bool grpc_session_is_over(struct grpc_session *session)
{
    return !nghttp2_session_want_read(session->http2) &&
           !nghttp2_session_want_write(session->http2);
}
