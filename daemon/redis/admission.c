#include "daemon/redis/admission.h"

#include <netinet/tcp.h>
#include <string.h>
#include <unistd.h>

#include "common/address.h"
#include "daemon/log.h"
#include "daemon/redis/state.h"

/* What the kernel may hold for a client that does not read, beyond what is in flight. */
#define UNSENT_BYTES (128 * 1024)

/* A client whose host has vanished is dropped after about a minute and a half. */
#define KEEPALIVE_IDLE_S 60
#define KEEPALIVE_INTERVAL_S 10
#define KEEPALIVE_PROBES 3

static void refuse(struct redis *redis, int fd, const struct sockaddr *from, const char *reply)
{
    char address[ADDRESS_TEXT_BYTES];
    address_format(from, address, sizeof address);
    log_nuisance("refused the client at %s: %.*s", address, (int)strlen(reply) - 3, reply + 1);
    /* Closing on unread input would reset the connection, and might take the reply with it. */
    (void)recv(fd, redis->received, sizeof redis->received, 0);
    (void)send(fd, reply, strlen(reply), MSG_NOSIGNAL);
    close(fd);
}

/* So that those without the secret cannot keep out those with it. */
static void drop_oldest_stranger(struct redis *redis)
{
    struct connection *connection = TAILQ_FIRST(&redis->connections);
    while (connection != NULL && !connection->stranger)
        connection = TAILQ_NEXT(connection, siblings);
    if (connection != NULL)
        connection_close(connection);
}

static void set_option(int fd, int level, int name, int value)
{
    (void)setsockopt(fd, level, name, &value, sizeof value);
}

void admission_decide(struct redis *redis, int fd, const struct sockaddr *from)
{
    if (!redis->host.place->secret.set &&
        !directory_admits(redis->host.directory, redis->host.place, from)) {
        refuse(redis, fd, from,
               "-DENIED without a secret_file, only loopback, members and the addresses in the "
               "hosts file may connect\r\n");
        return;
    }
    if (redis->stranger_count == REDIS_MAX_STRANGERS ||
        (redis->stranger_count > 0 && redis->connection_count == REDIS_MAX_CONNECTIONS))
        drop_oldest_stranger(redis);
    if (redis->connection_count == REDIS_MAX_CONNECTIONS) {
        refuse(redis, fd, from, "-ERR max number of clients reached\r\n");
        return;
    }
    set_option(fd, IPPROTO_TCP, TCP_NODELAY, 1);
    set_option(fd, IPPROTO_TCP, TCP_NOTSENT_LOWAT, UNSENT_BYTES);
    set_option(fd, SOL_SOCKET, SO_KEEPALIVE, 1);
    set_option(fd, IPPROTO_TCP, TCP_KEEPIDLE, KEEPALIVE_IDLE_S);
    set_option(fd, IPPROTO_TCP, TCP_KEEPINTVL, KEEPALIVE_INTERVAL_S);
    set_option(fd, IPPROTO_TCP, TCP_KEEPCNT, KEEPALIVE_PROBES);
    connection_open(redis, fd);
}
