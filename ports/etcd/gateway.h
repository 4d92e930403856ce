/* etcd's API as JSON over HTTP/1.1. */
#ifndef BATON_PORTS_ETCD_GATEWAY_H
#define BATON_PORTS_ETCD_GATEWAY_H

#include "ports/port.h"

void gateway_adopt(const struct newcomer *newcomer);

/* All calls have ended. Passes on what it can of their output, and closes all connections. */
void gateway_close(void);

#endif
