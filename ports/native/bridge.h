/*
 * Serves libbaton on other hosts: each connection that has said BATON.SESSION on the client port is
 * joined to a session of ports/port_session.h. Everything here runs on the libuv thread.
 */
#ifndef BATON_PORTS_NATIVE_BRIDGE_H
#define BATON_PORTS_NATIVE_BRIDGE_H

#include <uv.h>

#include "common/config/place.h"
#include "net/caller.h"
#include "net/directory.h"
#include "ports/session_queue.h"

struct bridge;

struct bridge *bridge_open(uv_loop_t *loop, const struct place *place,
                           const struct directory *directory, struct session_queue *sessions,
                           struct error *error);

/* Call it before session_queue_close(). Passes on the sessions' last replies, and ends them. */
void bridge_close(struct bridge *bridge);

/*
 * Takes over `fd`, which does not block and which libuv no longer watches. The command has been
 * read and not answered, and the client sends no more until it is. The bridge asks for the secret
 * if there is one and the client is not privileged. If there is none, it has been admitted.
 */
void bridge_adopt(struct bridge *bridge, int fd, const struct caller *caller);

#endif
