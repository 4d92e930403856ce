/* Moves a connection's bytes, and runs its commands as far as memory and order allow. */
#ifndef BATON_PORTS_REDIS_TRAFFIC_H
#define BATON_PORTS_REDIS_TRAFFIC_H

#include "ports/redis/connection.h"

extern const struct net_handlers traffic_handlers;

void traffic_serve(struct connection *connection);

/* Sends what the socket takes at once. */
void traffic_flush(struct connection *connection);

#endif
