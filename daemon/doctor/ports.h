/* Binding a member's address with another port. */
#ifndef BATON_DAEMON_DOCTOR_PORTS_H
#define BATON_DAEMON_DOCTOR_PORTS_H

#include <sys/socket.h>

/* As bind(). */
int ports_bind(int fd, const struct sockaddr_storage *address, int port);

#endif
