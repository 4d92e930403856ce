/* Sockets that carry no data: they ask who listens, try a port, or hold a name. */
#ifndef BATON_CLI_SOCKETS_H
#define BATON_CLI_SOCKETS_H

#include <sys/socket.h>
#include <sys/un.h>

/* A name in the abstract namespace. It is no file, and like a port is the network namespace's. */
struct sockaddr_un socket_abstract_name(const char *format, ...)
    __attribute__((format(printf, 1, 2)));

/* Gives a listening socket, which keeps the name from others until it is closed; or -1. */
int socket_hold_name(const struct sockaddr_un *name);

/* Gives a connection and the process that listens, even if that is frozen; or -1. Never blocks. */
int socket_find_listener(const struct sockaddr_un *name, struct ucred *listener);

/* Gives 0, or why the port cannot be bound. It never listens, so a member can still bind it too. */
int socket_try_port(const struct sockaddr_storage *address, int port);

#endif
