/* Which user holds the other end of a TCP connection, if that end is on this host. */
#ifndef BATON_NET_SOCKET_OWNER_H
#define BATON_NET_SOCKET_OWNER_H

#include <stdbool.h>
#include <sys/socket.h>

/*
 * Gives a descriptor for asking the kernel's sock_diag, or -1 if that does not know `listener`,
 * a listening socket. Without one the slower tables in /proc/net are read.
 */
int socket_owner_open(int listener);

/* False if no process in this network namespace has the other end of `fd` open. */
bool socket_owner_find(int diag, int fd, uid_t *owner);

#endif
