#include "ports/redis/admission.h"

#include <netinet/tcp.h>
#include <string.h>
#include <unistd.h>

#include "common/base/log.h"
#include "common/base/text.h"
#include "common/config/group.h"
#include "net/socket_owner.h"
#include "ports/redis/state.h"

/* What the kernel may hold for a client that does not read, beyond what is in flight. */
#define UNSENT_BYTES (128 * 1024)

/* A client whose host has vanished is dropped after about a minute and a half. */
#define KEEPALIVE_IDLE_S 60
#define KEEPALIVE_INTERVAL_S 10
#define KEEPALIVE_PROBES 3

#define UNLISTED_ERROR                                                                            \
    "DENIED without a secret_file, only members and the addresses in the hosts file may connect " \
    "from other hosts"
#define USER_ERROR \
    "DENIED on this host, only batond's user, root and the hosts file's group may connect"
#define GONE_ERROR                                                                                 \
    "DENIED this connection comes from this host, but its user cannot be told: it must stay open " \
    "until the first reply"

void admission_open(struct admission *admission, int listener)
{
    admission->diag = socket_owner_open(listener);
}

void admission_close(struct admission *admission)
{
    if (admission->diag >= 0)
        close(admission->diag);
}

static void log_refusal(const struct caller *caller, const char *error)
{
    log_nuisance("refused %s: %s", caller_text(caller).text, error);
}

static void refuse(struct redis *redis, int fd, const struct caller *caller, const char *error)
{
    log_refusal(caller, error);
    char reply[256] = "";
    text_append(reply, sizeof reply, "-%s\r\n", error);
    /* Closing on unread input would reset the connection, and might take the reply with it. */
    (void)recv(fd, redis->received, sizeof redis->received, 0);
    (void)send(fd, reply, strlen(reply), MSG_NOSIGNAL);
    close(fd);
}

static void give_verdict(struct connection *connection, bool in_group)
{
    connection->awaits_lookup = false;
    connection->caller.privileged = in_group;
    if (in_group) {
        connection_trust(connection);
    } else if (!connection->redis->host.place->secret.set) {
        log_refusal(&connection->caller, USER_ERROR);
        resp_error(&connection->out, USER_ERROR);
        connection_leave(connection);
    }
    task_end(connection);
}

static void look_up(uv_work_t *work)
{
    struct redis *redis = work->data;
    struct admission *admission = &redis->admission;
    admission->in_group = group_has_user(redis->host.place->config.group, admission->user);
}

static void begin_lookup(struct redis *redis, uid_t user);

static void on_looked_up(uv_work_t *work, int status)
{
    (void)status;
    struct redis *redis = work->data;
    struct admission *admission = &redis->admission;
    uid_t next = NO_USER;
    struct connection *connection = NULL;
    TAILQ_FOREACH(connection, &redis->connections, siblings)
    {
        if (connection->awaits_lookup && connection->caller.user == admission->user)
            give_verdict(connection, admission->in_group);
        else if (connection->awaits_lookup && next == NO_USER)
            next = connection->caller.user;
    }
    admission->looking = false;
    if (next != NO_USER)
        begin_lookup(redis, next);
}

static void begin_lookup(struct redis *redis, uid_t user)
{
    struct admission *admission = &redis->admission;
    if (admission->looking)
        return;
    admission->looking = true;
    admission->user = user;
    admission->lookup.data = redis;
    uv_queue_work(redis->host.loop, &admission->lookup, look_up, on_looked_up);
}

static bool may_be_in_group(const struct redis *redis, const struct caller *caller)
{
    return !caller->privileged && caller->user != NO_USER &&
           redis->host.place->config.group[0] != '\0';
}

/* Why it has no way to get in, or NULL. */
static const char *objection_to(struct redis *redis, const struct caller *caller)
{
    const struct sockaddr *from = (const struct sockaddr *)&caller->address;
    if (redis->host.place->secret.set || caller->privileged || may_be_in_group(redis, caller))
        return NULL;
    if (caller->user != NO_USER)
        return USER_ERROR;
    if (!directory_admits(redis->host.directory, from))
        return UNLISTED_ERROR;
    /* Or any user here could send commands, close, and pass for a member's host. */
    return address_may_be_own(from) ? GONE_ERROR : NULL;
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

static void open_connection(struct redis *redis, int fd, const struct caller *caller)
{
    struct connection *connection = connection_open(redis, fd, caller);
    if (connection == NULL || caller->privileged)
        return;
    connection->awaits_lookup = may_be_in_group(redis, caller);
    if (connection->awaits_lookup || redis->host.place->secret.set)
        connection_distrust(connection);
    if (connection->awaits_lookup) {
        task_begin(connection); /* which holds its commands back */
        begin_lookup(redis, caller->user);
    }
}

void admission_decide(struct redis *redis, int fd, const struct sockaddr *from)
{
    struct caller caller = caller_over_tcp(redis->admission.diag, fd, from);
    const char *objection = objection_to(redis, &caller);
    if (objection != NULL) {
        refuse(redis, fd, &caller, objection);
        return;
    }
    if (redis->stranger_count == REDIS_MAX_STRANGERS ||
        (redis->stranger_count > 0 && redis->connection_count == REDIS_MAX_CONNECTIONS))
        drop_oldest_stranger(redis);
    if (redis->connection_count == REDIS_MAX_CONNECTIONS) {
        refuse(redis, fd, &caller, "ERR max number of clients reached");
        return;
    }
    set_option(fd, IPPROTO_TCP, TCP_NODELAY, 1);
    set_option(fd, IPPROTO_TCP, TCP_NOTSENT_LOWAT, UNSENT_BYTES);
    set_option(fd, SOL_SOCKET, SO_KEEPALIVE, 1);
    set_option(fd, IPPROTO_TCP, TCP_KEEPIDLE, KEEPALIVE_IDLE_S);
    set_option(fd, IPPROTO_TCP, TCP_KEEPINTVL, KEEPALIVE_INTERVAL_S);
    set_option(fd, IPPROTO_TCP, TCP_KEEPCNT, KEEPALIVE_PROBES);
    open_connection(redis, fd, &caller);
}
