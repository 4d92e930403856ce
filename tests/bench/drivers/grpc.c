#include "tests/bench/drivers/grpc.h"

#include <arpa/inet.h>
#include <stdio.h>

#define WINDOW_BYTES (1 << 30)
#define FRAME_BYTES (1 << 20)

static int take_header(nghttp2_session *session, const nghttp2_frame *frame, const uint8_t *name,
                       size_t name_length, const uint8_t *value, size_t value_length, uint8_t flags,
                       void *context)
{
    (void)name_length, (void)value_length, (void)flags, (void)context;
    struct grpc_call *call = nghttp2_session_get_stream_user_data(session, frame->hd.stream_id);
    if (strcmp((const char *)name, "grpc-status") == 0)
        call->succeeded = strcmp((const char *)value, "0") == 0;
    else if (strcmp((const char *)name, "grpc-message") == 0)
        (void)snprintf(call->complaint, sizeof call->complaint, "%s", value);
    return 0;
}

static int take_data(nghttp2_session *session, uint8_t flags, int32_t stream, const uint8_t *data,
                     size_t length, void *context)
{
    (void)flags, (void)context;
    struct grpc_call *call = nghttp2_session_get_stream_user_data(session, stream);
    bytes_add(&call->reply, data, length);
    return 0;
}

static int end_call(nghttp2_session *session, int32_t stream, uint32_t error, void *context)
{
    (void)error, (void)context;
    ((struct grpc_call *)nghttp2_session_get_stream_user_data(session, stream))->done = true;
    return 0;
}

static ssize_t give_data(nghttp2_session *session, int32_t stream, uint8_t *buffer, size_t room,
                         uint32_t *flags, nghttp2_data_source *source, void *context)
{
    (void)session, (void)stream, (void)context;
    struct grpc_call *call = source->ptr;
    size_t length = min_u64(room, call->request.length - call->sent);
    memcpy(buffer, call->request.data + call->sent, length);
    call->sent += length;
    if (call->sent == call->request.length)
        *flags |= NGHTTP2_DATA_FLAG_EOF;
    return (ssize_t)length;
}

static ssize_t checked(ssize_t result)
{
    if (result < 0)
        fail("HTTP/2: %s", nghttp2_strerror((int)result));
    return result;
}

static void flush(struct grpc *grpc)
{
    const uint8_t *data;
    for (ssize_t length; (length = checked(nghttp2_session_mem_send(grpc->session, &data))) > 0;)
        bytes_add(&grpc->wire.out, data, (size_t)length);
    wire_flush(&grpc->wire);
}

void grpc_open(struct grpc *grpc, uint64_t port)
{
    wire_open(&grpc->wire, port);
    nghttp2_session_callbacks *callbacks;
    checked(nghttp2_session_callbacks_new(&callbacks));
    nghttp2_session_callbacks_set_on_header_callback(callbacks, take_header);
    nghttp2_session_callbacks_set_on_data_chunk_recv_callback(callbacks, take_data);
    nghttp2_session_callbacks_set_on_stream_close_callback(callbacks, end_call);
    checked(nghttp2_session_client_new(&grpc->session, callbacks, NULL));
    nghttp2_session_callbacks_del(callbacks);
    nghttp2_settings_entry settings[] = {{NGHTTP2_SETTINGS_INITIAL_WINDOW_SIZE, WINDOW_BYTES},
                                         {NGHTTP2_SETTINGS_MAX_FRAME_SIZE, FRAME_BYTES}};
    checked(nghttp2_submit_settings(grpc->session, 0, settings, 2));
    checked(nghttp2_session_set_local_window_size(grpc->session, 0, 0, WINDOW_BYTES));
    flush(grpc);
    grpc_progress(grpc, WORKLOAD_FOREVER);
}

void grpc_prepare(struct grpc_call *call)
{
    *call = (struct grpc_call){.request = call->request, .reply = call->reply};
    call->request.length = call->reply.length = 0;
    bytes_add(&call->request, (char[GRPC_PREFIX_BYTES]){0}, GRPC_PREFIX_BYTES);
}

static nghttp2_nv header(const char *name, const char *value)
{
    return (nghttp2_nv){(uint8_t *)name, (uint8_t *)value, strlen(name), strlen(value), 0};
}

void grpc_send(struct grpc *grpc, struct grpc_call *call, const char *method)
{
    uint32_t length = htonl((uint32_t)(call->request.length - GRPC_PREFIX_BYTES));
    memcpy(call->request.data + 1, &length, sizeof length);
    nghttp2_nv headers[] = {header(":method", "POST"),
                            header(":scheme", "http"),
                            header(":path", method),
                            header(":authority", "127.0.0.1"),
                            header("content-type", "application/grpc"),
                            header("te", "trailers")};
    nghttp2_data_provider body = {.source.ptr = call, .read_callback = give_data};
    checked(nghttp2_submit_request(grpc->session, NULL, headers, sizeof headers / sizeof *headers,
                                   &body, call));
    flush(grpc);
}

void grpc_progress(struct grpc *grpc, uint64_t wait_ns)
{
    if (!wire_ready(&grpc->wire, wait_ns))
        return;
    size_t length = grpc->wire.in.length - grpc->wire.taken;
    const uint8_t *data = (const uint8_t *)wire_take(&grpc->wire, length);
    checked(nghttp2_session_mem_recv(grpc->session, data, length));
    flush(grpc);
}

void grpc_await(struct grpc *grpc, const struct grpc_call *call)
{
    while (!call->done)
        grpc_progress(grpc, WORKLOAD_FOREVER);
    if (!call->succeeded)
        fail("the server says: %s", call->complaint);
}
