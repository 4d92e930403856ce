/*
 * A TCP socket that never blocks. Every byte passes through socket_read() and socket_write().
 * libbaton links this, so it knows no event loop: net/connection.h adds one.
 */
#ifndef BATON_NET_SOCKET_H
#define BATON_NET_SOCKET_H

#include <stdbool.h>
#include <stdint.h>
#include <sys/socket.h>

struct net_socket {
    int fd;          /* -1 if there is none */
    struct tls *tls; /* NULL unless net/tls.h has started it */
};

socklen_t socket_address_length(const struct sockaddr *address);

/* Gives a descriptor that queues connections, or a negated errno value. */
int socket_listen(const struct sockaddr *address);

/*
 * Starts to connect, from the host of `from` unless that is NULL. Gives zero or an errno value.
 * The socket turns writable when socket_error() has the result.
 */
int socket_dial(struct net_socket *dialed, const struct sockaddr_storage *from,
                const struct sockaddr_storage *to);

/* Takes the errno value that has broken the socket, or gives zero. */
int socket_error(const struct net_socket *socket);

/* Zero leaves a setting as it is. */
struct socket_tuning {
    int keepalive_idle_s;
    int keepalive_interval_s;
    int keepalive_probes;
    int unanswered_ms;
    int send_buffer_bytes;
    int unsent_bytes; /* what the kernel may hold beyond what is in flight */
};

/* Also turns keep-alives on, and the delay for small writes off. */
void socket_tune(const struct net_socket *socket, const struct socket_tuning *tuning);

/* From now on it is readable only with that many bytes, or at its end. */
void socket_await_bytes(const struct net_socket *socket, size_t count);

uint64_t socket_round_trip_ns(const struct net_socket *socket);

enum socket_read_mode {
    SOCKET_TAKE = 0,
    SOCKET_PEEK = MSG_PEEK,  /* under TLS it sees no further than one record */
    SOCKET_SKIP = MSG_TRUNC, /* takes, and need not copy */
};

#define SOCKET_ENDED (-4095) /* beyond any errno value */

/* Gives how many bytes there were, zero if none for now, SOCKET_ENDED, or a negated errno value. */
ssize_t socket_read(struct net_socket *socket, void *bytes, size_t capacity,
                    enum socket_read_mode mode);

/* Whether a read would give something that the kernel no longer has, and so does not report. */
bool socket_has_input(const struct net_socket *socket);

/* Whether any bytes have left the kernel that no read has given, be it only part of a record. */
bool socket_holds_bytes(const struct net_socket *socket);

/* Throws away some of what has come. False once it has ended or broken. */
bool socket_discard_input(struct net_socket *socket);

/*
 * Gives how many bytes the socket took, which may be none, or a negated errno value. The next write
 * must begin with all those that it did not take: TLS may have sent some of them.
 */
ssize_t socket_write(struct net_socket *socket, const struct iovec *parts, size_t count);

/* The other end reads what has been written, and then the end. */
void socket_end_output(struct net_socket *socket);

/* Does nothing if there is none. */
void socket_close(struct net_socket *socket);

#endif
