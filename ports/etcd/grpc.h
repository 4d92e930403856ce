/* etcd's API as gRPC: each call is a stream of HTTP/2. */
#ifndef BATON_PORTS_ETCD_GRPC_H
#define BATON_PORTS_ETCD_GRPC_H

#include "ports/port.h"

#define GRPC_OPENING "PRI * HTTP/2"

void grpc_adopt(const struct newcomer *newcomer);

/* All calls have ended. Passes on what it can of their output, and closes all connections. */
void grpc_close(void);

#endif
