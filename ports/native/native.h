/*
 * The port for libbaton over the network (common/wire/network.h). Each connection is joined to a
 * session of ports/port_session.h.
 */
#ifndef BATON_PORTS_NATIVE_NATIVE_H
#define BATON_PORTS_NATIVE_NATIVE_H

#include "member/member.h"
#include "ports/port.h"

/* The rest of the member's sessions are kept for clients on this host. */
#define NATIVE_MAX_CONNECTIONS (MEMBER_MAX_SESSIONS - 16)

extern const struct port native_port;

#endif
