/* etcd's API as gRPC: each call is a stream of HTTP/2. */
#ifndef BATON_PORTS_ETCD_GRPC_H
#define BATON_PORTS_ETCD_GRPC_H

#include "ports/port.h"

#define GRPC_OPENING "PRI * HTTP/2"

void grpc_adopt(const struct newcomer *newcomer);

/* All calls have ended. Tells every client which of them to make elsewhere. */
void grpc_leave(void);

/* Closes all connections, once the last turn has passed on what it could. */
void grpc_close(void);

#endif
