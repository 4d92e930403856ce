/* A call's messages as JSON, in the shapes that etcd's gateway gives them. It knows no HTTP. */
#ifndef BATON_PORTS_ETCD_JSON_CALL_H
#define BATON_PORTS_ETCD_JSON_CALL_H

#include "ports/etcd/call.h"

/* Of all its requests together. Base64 takes a third more than protobuf. */
static inline size_t json_call_input_limit(const struct call *call)
{
    return 2 * call_message_limit(call);
}

/* Both are for once all its input is there. The second takes one request, or their end. */
bool json_call_wants_request(const struct call *call);
void json_call_take(struct call *call);

/* A transport's `encode`. Each message of a stream is a line. */
void json_call_encode(struct call *call, const ProtobufCMessage *message);

/* Once, for one that has ended: adds its failure, if any, to its output. */
void json_call_conclude(struct call *call);

/* What goes with that, unless it follows other output. */
unsigned json_call_http_status(const struct call *call);

/* The same two for a request that has no call. */
void json_write_failure(struct buffer *output, struct status status);
unsigned http_status_of(enum status_code code);

#endif
