#include "ports/etcd/json_call.h"

#include <microhttpd.h>
#include <stdio.h>

#include "ports/etcd/json_read.h"
#include "ports/etcd/json_write.h"
#include "ports/etcd/methods.h"

#define PIECE_BYTES 96

/* Input */

static void take_request(struct call *call)
{
    struct buffer *input = &call->input;
    struct buffer protobuf = ETCD_BUFFER;
    size_t used = 0;
    struct status status = json_read(call->method->request, (char *)buffer_bytes(input),
                                     input->length, &used, &call->arena, &protobuf);
    if (status.code == STATUS_OK && !call->method->takes_stream && used < input->length)
        status = FAILURE(INVALID_ARGUMENT, "baton: this call takes one JSON object, and no more");
    buffer_consume(input, used);
    if (!call_fails(call, status))
        call_take(call, protobuf.length > 0 ? buffer_bytes(&protobuf) : (const uint8_t *)"",
                  protobuf.length);
    buffer_clear(&protobuf);
}

bool json_call_wants_request(const struct call *call)
{
    return call_wants_request(call) && !call->has_all_input &&
           call->output.length < ETCD_STREAM_OUTPUT_BYTES;
}

void json_call_take(struct call *call)
{
    struct buffer *input = &call->input;
    if (input->length > 0)
        buffer_consume(input, json_space((char *)buffer_bytes(input), input->length));
    if (input->length > 0)
        take_request(call);
    else if (!call->has_request && !call->method->takes_stream)
        call_take(call, (const uint8_t *)"", 0);
    else
        call_end_input(call);
}

/* Output */

unsigned http_status_of(enum status_code code)
{
    switch (code) {
    case STATUS_OK:
        return MHD_HTTP_OK;
    case STATUS_INVALID_ARGUMENT:
    case STATUS_OUT_OF_RANGE:
        return MHD_HTTP_BAD_REQUEST;
    case STATUS_UNAUTHENTICATED:
        return MHD_HTTP_UNAUTHORIZED;
    case STATUS_PERMISSION_DENIED:
        return MHD_HTTP_FORBIDDEN;
    case STATUS_NOT_FOUND:
        return MHD_HTTP_NOT_FOUND;
    case STATUS_FAILED_PRECONDITION:
        return MHD_HTTP_PRECONDITION_FAILED;
    case STATUS_RESOURCE_EXHAUSTED:
        return MHD_HTTP_TOO_MANY_REQUESTS;
    case STATUS_UNIMPLEMENTED:
        return MHD_HTTP_NOT_IMPLEMENTED;
    case STATUS_UNAVAILABLE:
        return MHD_HTTP_SERVICE_UNAVAILABLE;
    default:
        return MHD_HTTP_INTERNAL_SERVER_ERROR;
    }
}

unsigned json_call_http_status(const struct call *call)
{
    bool is_unhealthy = call->method == &health_probe && call->status.code != STATUS_OK;
    return is_unhealthy ? MHD_HTTP_SERVICE_UNAVAILABLE : http_status_of(call->status.code);
}

void json_call_encode(struct call *call, const ProtobufCMessage *message)
{
    if (call->method == &health_probe)
        json_write_string(&call->output, "{\"health\":\"true\",\"reason\":", "", "}");
    else if (call->method->gives_stream)
        json_write(&call->output, "{\"result\":", message, "}\n");
    else
        json_write(&call->output, "", message, "");
}

void json_write_failure(struct buffer *output, struct status status)
{
    char after[PIECE_BYTES];
    (void)snprintf(after, sizeof after, ",\"code\":%u}", status.code);
    json_write_string(output, "{\"error\":", status.text, "");
    json_write_string(output, ",\"message\":", status.text, after);
}

static void write_stream_failure(struct buffer *output, struct status status)
{
    char before[PIECE_BYTES];
    unsigned http = http_status_of(status.code);
    (void)snprintf(before, sizeof before,
                   "{\"error\":{\"grpc_code\":%u,\"http_code\":%u,\"message\":", status.code, http);
    json_write_string(output, before, status.text, "");
    json_write_string(output, ",\"http_status\":", MHD_get_reason_phrase_for(http), "}}\n");
}

void json_call_conclude(struct call *call)
{
    buffer_clear(&call->input);
    if (call->status.code == STATUS_OK)
        return;
    if (call->method->gives_stream) {
        write_stream_failure(&call->output, call->status);
        return;
    }
    buffer_clear(&call->output);
    if (call->method == &health_probe)
        json_write_string(&call->output, "{\"health\":\"false\",\"reason\":", call->status.text,
                          "}");
    else
        json_write_failure(&call->output, call->status);
}
