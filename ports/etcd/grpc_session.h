/* One connection's HTTP/2, between its bytes and its calls. It does no I/O. */
#ifndef BATON_PORTS_ETCD_GRPC_SESSION_H
#define BATON_PORTS_ETCD_GRPC_SESSION_H

#include "ports/etcd/call.h"

struct grpc_session;

/* `flush` is planned whenever there may be output. Both must outlast the session. */
struct grpc_session *grpc_session_open(struct client *client, struct task *flush);
void grpc_session_close(struct grpc_session *session);

/* Tells the client that no call after those that it has taken will be served. */
void grpc_session_leave(struct grpc_session *session);

/* Takes untrusted bytes. False if the connection is beyond use. */
bool grpc_session_receive(struct grpc_session *session, const uint8_t *bytes, size_t length);

/* Adds to `output` until that has `enough`, or there is no more. False as above. */
bool grpc_session_send(struct grpc_session *session, struct buffer *output, size_t enough);

/* False while a client that does not read has much waiting for it. */
bool grpc_session_wants_input(struct grpc_session *session);

/* Whether all has been said, such as after a breach of the protocol. */
bool grpc_session_is_over(struct grpc_session *session);

#endif
