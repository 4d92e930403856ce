/* Decides who may connect to the client port. */
#ifndef BATON_DAEMON_REDIS_ADMISSION_H
#define BATON_DAEMON_REDIS_ADMISSION_H

#include "daemon/redis/connection.h"

/* Takes over `fd`: makes it a connection, or says why not and closes it. */
void admission_decide(struct redis *redis, int fd, const struct sockaddr *from);

#endif
