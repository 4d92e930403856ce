#include "net/socket.h"

#include <errno.h>
#include <netinet/tcp.h>
#include <unistd.h>

#include "common/base/bounds.h"
#include "common/config/address.h"
#include "net/tls.h"

socklen_t socket_address_length(const struct sockaddr *address)
{
    return address->sa_family == AF_INET6 ? sizeof(struct sockaddr_in6)
                                          : sizeof(struct sockaddr_in);
}

static int make_socket(int family)
{
    return socket(family, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0);
}

static void set_option(int fd, int level, int name, int value)
{
    (void)setsockopt(fd, level, name, &value, sizeof value);
}

/* A member that starts must get its ports, though old connections or others' calls have them. */
static int bind_shared(int fd, const struct sockaddr *address)
{
    set_option(fd, SOL_SOCKET, SO_REUSEADDR, 1);
    return bind(fd, address, socket_address_length(address));
}

int socket_listen(const struct sockaddr *address)
{
    int fd = make_socket(address->sa_family);
    if (fd < 0)
        return -errno;
    /* So that the wildcard address takes IPv4 too, whatever the host's default is. */
    if (address->sa_family == AF_INET6)
        set_option(fd, IPPROTO_IPV6, IPV6_V6ONLY, 0);
    if (bind_shared(fd, address) == 0 && listen(fd, SOMAXCONN) == 0)
        return fd;
    int cause = errno;
    close(fd);
    return -cause;
}

static int start_connecting(int fd, const struct sockaddr_storage *from, const struct sockaddr *to)
{
    if (from != NULL) {
        struct sockaddr_storage any_port = address_with_port(from, 0);
        if (bind_shared(fd, (const struct sockaddr *)&any_port) != 0)
            return errno;
    }
    return connect(fd, to, socket_address_length(to)) == 0 || errno == EINPROGRESS ? 0 : errno;
}

int socket_dial(struct net_socket *dialed, const struct sockaddr_storage *from,
                const struct sockaddr_storage *to)
{
    *dialed = (struct net_socket){.fd = make_socket(to->ss_family)};
    if (dialed->fd < 0)
        return errno;
    int cause = start_connecting(dialed->fd, from, (const struct sockaddr *)to);
    if (cause != 0)
        socket_close(dialed);
    return cause;
}

int socket_error(const struct net_socket *socket)
{
    int cause = 0;
    (void)getsockopt(socket->fd, SOL_SOCKET, SO_ERROR, &cause, &(socklen_t){sizeof cause});
    return cause;
}

void socket_tune(const struct net_socket *socket, const struct socket_tuning *tuning)
{
    const struct {
        int level, name, value;
    } options[] = {
        {IPPROTO_TCP, TCP_NODELAY, 1},
        {SOL_SOCKET, SO_KEEPALIVE, 1},
        {IPPROTO_TCP, TCP_KEEPIDLE, tuning->keepalive_idle_s},
        {IPPROTO_TCP, TCP_KEEPINTVL, tuning->keepalive_interval_s},
        {IPPROTO_TCP, TCP_KEEPCNT, tuning->keepalive_probes},
        {IPPROTO_TCP, TCP_USER_TIMEOUT, tuning->unanswered_ms},
        {SOL_SOCKET, SO_SNDBUF, tuning->send_buffer_bytes},
        {IPPROTO_TCP, TCP_NOTSENT_LOWAT, tuning->unsent_bytes},
    };
    for (size_t i = 0; i < sizeof options / sizeof *options; i++) {
        if (options[i].value != 0)
            set_option(socket->fd, options[i].level, options[i].name, options[i].value);
    }
}

void socket_await_bytes(const struct net_socket *socket, size_t count)
{
    set_option(socket->fd, SOL_SOCKET, SO_RCVLOWAT, (int)count);
}

uint64_t socket_round_trip_ns(const struct net_socket *socket)
{
    struct tcp_info info = {0};
    (void)getsockopt(socket->fd, IPPROTO_TCP, TCP_INFO, &info, &(socklen_t){sizeof info});
    return info.tcpi_rtt * MICROSECOND;
}

static ssize_t failure_or_nothing(void)
{
    return errno == EAGAIN || errno == EINTR ? 0 : -errno;
}

ssize_t socket_read(struct net_socket *socket, void *bytes, size_t capacity,
                    enum socket_read_mode mode)
{
    if (socket->tls != NULL)
        return tls_read(socket->tls, bytes, capacity, mode);
    ssize_t length = recv(socket->fd, bytes, capacity, (int)mode);
    if (length < 0)
        return failure_or_nothing();
    return length > 0 ? length : SOCKET_ENDED;
}

bool socket_has_input(const struct net_socket *socket)
{
    return socket->tls != NULL && tls_has_input(socket->tls);
}

bool socket_holds_bytes(const struct net_socket *socket)
{
    return socket->tls != NULL && tls_holds_bytes(socket->tls);
}

bool socket_discard_input(struct net_socket *socket)
{
    char unread[64 * KIB];
    return socket_read(socket, unread, sizeof unread, SOCKET_SKIP) >= 0;
}

ssize_t socket_write(struct net_socket *socket, const struct iovec *parts, size_t count)
{
    if (socket->tls != NULL)
        return tls_write(socket->tls, parts, count);
    struct msghdr message = {.msg_iov = (struct iovec *)parts, .msg_iovlen = count};
    ssize_t length = count == 1 ? send(socket->fd, parts->iov_base, parts->iov_len, MSG_NOSIGNAL)
                                : sendmsg(socket->fd, &message, MSG_NOSIGNAL);
    return length >= 0 ? length : failure_or_nothing();
}

void socket_end_output(struct net_socket *socket)
{
    if (socket->tls != NULL)
        tls_end_output(socket->tls);
    (void)shutdown(socket->fd, SHUT_WR);
}

void socket_close(struct net_socket *socket)
{
    if (socket->tls != NULL)
        tls_free(socket->tls);
    if (socket->fd >= 0)
        close(socket->fd);
    *socket = (struct net_socket){.fd = -1};
}
