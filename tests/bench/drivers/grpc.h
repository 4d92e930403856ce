/* Unary gRPC calls on one connection, many at once. */
#ifndef BATON_TESTS_BENCH_DRIVERS_GRPC_H
#define BATON_TESTS_BENCH_DRIVERS_GRPC_H

#include <nghttp2/nghttp2.h>

#include "tests/bench/drivers/wire.h"

/* Before each message: a flag for compression, and its length. */
#define GRPC_PREFIX_BYTES 5

struct grpc {
    struct wire wire;
    nghttp2_session *session;
};

/* Starts zeroed, and may be used again once it is done. Both messages have the prefix. */
struct grpc_call {
    struct bytes request;
    struct bytes reply;
    size_t sent;
    bool done;
    bool succeeded;
    char complaint[128];
};

void grpc_open(struct grpc *grpc, uint64_t port);

/* Leaves only room for the prefix in `request`. Add the message, then send it. */
void grpc_prepare(struct grpc_call *call);
void grpc_send(struct grpc *grpc, struct grpc_call *call, const char *method);

/* Takes in what arrives within the time. */
void grpc_progress(struct grpc *grpc, uint64_t wait_ns);

/* Fails unless the call succeeds. */
void grpc_await(struct grpc *grpc, const struct grpc_call *call);

#endif
