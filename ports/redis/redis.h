/* The port that speaks the Redis protocol. */
#ifndef BATON_PORTS_REDIS_REDIS_H
#define BATON_PORTS_REDIS_REDIS_H

#include "ports/port.h"

extern const struct port redis_port;

#endif
