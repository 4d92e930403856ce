#include "ports/http/callers.h"

#include <microhttpd.h>
#include <string.h>

#include "net/relay.h"

static void resume(struct http_caller *caller)
{
    caller->resume_ms = 0;
    MHD_resume_connection(caller->connection);
    caller->all->wake(caller->all->context);
}

/* The library owns its descriptor. It sees the end of the stream, and closes it. */
static void hang_up(void *owner)
{
    struct http_caller *caller = owner;
    gate_log_out(&caller->login);
    tls_accept_withdraw(&caller->tls);
    if (caller->net != NULL)
        net_close(caller->net);
    if (caller->relay != NULL)
        relay_close(caller->relay);
    if (caller->connection != NULL)
        (void)shutdown(caller->fd, SHUT_RDWR);
    if (caller->resume_ms != 0)
        resume(caller);
    *caller = (struct http_caller){.standing = HTTP_VACANT};
}

static void on_revoked(void *owner, const char *why)
{
    (void)why;
    hang_up(owner);
}

static void on_broken(void *owner, int cause)
{
    (void)cause;
    hang_up(owner);
}

/* It closes `fd` if it fails. */
static void give_to_library(struct http_caller *caller, int fd)
{
    struct http_callers *callers = caller->all;
    const struct sockaddr *from = (const struct sockaddr *)&caller->caller.address;
    caller->fd = fd;
    if (MHD_add_connection(callers->library, fd, from, socket_address_length(from)) != MHD_YES)
        hang_up(caller);
    callers->wake(callers->context);
}

static void start_relay(struct http_caller *caller)
{
    int fd = -1;
    caller->relay = relay_open(caller->all->loop, caller->net, &fd, hang_up, caller);
    caller->net = NULL;
    if (caller->relay != NULL)
        give_to_library(caller, fd);
    else
        hang_up(caller);
}

static void on_handshake(void *owner, bool is_open)
{
    struct http_caller *caller = owner;
    if (!is_open) {
        hang_up(caller);
        return;
    }
    caller->is_encrypted = true;
    caller->has_certificate = tls_client_name(&caller->net->socket, &caller->certified);
    start_relay(caller);
}

static void on_first_byte(void *owner, int events)
{
    (void)events;
    struct http_caller *caller = owner;
    uint8_t first = 0;
    ssize_t length = socket_read(&caller->net->socket, &first, sizeof first, SOCKET_PEEK);
    if (length < 0) {
        hang_up(caller);
    } else if (length > 0 && first != TLS_FIRST_BYTE) {
        start_relay(caller);
    } else if (length > 0) {
        caller->tls = (struct tls_acceptance){.connection = caller->net,
                                              .caller = &caller->caller,
                                              .ended = on_handshake,
                                              .owner = caller};
        tls_accept(&caller->tls);
    }
}

static void await_first_byte(struct http_caller *caller, int fd)
{
    static const struct net_handlers handlers = {.ready = on_first_byte, .broken = on_broken};
    caller->net = net_adopt(caller->all->loop, (struct net_socket){.fd = fd}, &handlers, caller);
    if (caller->net == NULL) {
        hang_up(caller);
        return;
    }
    socket_tune(&caller->net->socket, &(struct socket_tuning){0});
    net_watch(caller->net, UV_READABLE);
}

/* How many of its standing have come from its host. */
static size_t count_fellows(const struct http_callers *callers, const struct http_caller *caller)
{
    size_t count = 0;
    for (size_t i = 0; i < HTTP_MAX_CONNECTIONS; i++) {
        const struct http_caller *other = &callers->at[i];
        count +=
            other->standing == caller->standing && IN6_ARE_ADDR_EQUAL(&other->host, &caller->host);
    }
    return count;
}

/* A vacant place; or of those that stand lowest, the oldest from the host that has the most. */
static struct http_caller *weakest(struct http_callers *callers)
{
    struct http_caller *found = callers->at;
    for (size_t i = 0; i < HTTP_MAX_CONNECTIONS; i++) {
        struct http_caller *caller = &callers->at[i];
        if (caller->standing < found->standing)
            found = caller;
    }
    if (found->standing == HTTP_VACANT)
        return found;
    size_t most = 0;
    for (size_t i = 0; i < HTTP_MAX_CONNECTIONS; i++) {
        struct http_caller *caller = &callers->at[i];
        size_t count = caller->standing == found->standing ? count_fellows(callers, caller) : 0;
        if (count > most || (count > 0 && count == most && caller->number < found->number)) {
            most = count;
            found = caller;
        }
    }
    return found;
}

bool callers_add(struct http_callers *callers, int fd, const struct sockaddr *from,
                 enum http_standing standing)
{
    struct http_caller *caller = weakest(callers);
    if (caller->standing > standing)
        return false;
    if (caller->standing != HTTP_VACANT)
        hang_up(caller);
    *caller = (struct http_caller){
        .all = callers,
        .standing = standing,
        .caller.user = NO_USER,
        .number = callers->arrivals++,
        .deadline_ms = uv_now(callers->loop) + HTTP_LIFE_SECONDS * SECOND / MILLISECOND,
        .fd = -1,
        .login = {.caller = &caller->caller,
                  .kind = LOGIN_REQUEST,
                  .revoked = on_revoked,
                  .owner = caller},
    };
    memcpy(&caller->caller.address, from, socket_address_length(from));
    caller->host = caller_source(&caller->caller).host;
    if (tls_accept_is_on())
        await_first_byte(caller, fd);
    else
        give_to_library(caller, fd);
    return true;
}

void callers_note_start(struct http_callers *callers, struct MHD_Connection *connection)
{
    int fd = MHD_get_connection_info(connection, MHD_CONNECTION_INFO_CONNECTION_FD)->connect_fd;
    for (size_t i = 0; i < HTTP_MAX_CONNECTIONS; i++) {
        struct http_caller *caller = &callers->at[i];
        if (caller->standing != HTTP_VACANT && caller->fd == fd)
            caller->connection = connection;
    }
}

struct http_caller *callers_find(struct http_callers *callers,
                                 const struct MHD_Connection *connection)
{
    for (size_t i = 0; i < HTTP_MAX_CONNECTIONS; i++) {
        struct http_caller *caller = &callers->at[i];
        if (caller->connection == connection)
            return caller;
    }
    return NULL;
}

/* A relay has yet to pass the reply on. */
void callers_note_end(struct http_callers *callers, struct MHD_Connection *connection)
{
    struct http_caller *caller = callers_find(callers, connection);
    if (caller == NULL)
        return;
    caller->connection = NULL;
    caller->fd = -1;
    caller->resume_ms = 0;
    if (caller->relay == NULL)
        hang_up(caller);
}

size_t callers_free_places(const struct http_callers *callers)
{
    size_t count = 0;
    for (size_t i = 0; i < HTTP_MAX_CONNECTIONS; i++)
        count += callers->at[i].standing < HTTP_USER;
    return count;
}

void caller_pause(struct http_caller *caller, uint64_t pause_ms)
{
    caller->resume_ms = uv_now(caller->all->loop) + pause_ms;
    MHD_suspend_connection(caller->connection);
}

uint64_t callers_tick(struct http_callers *callers)
{
    uint64_t now_ms = uv_now(callers->loop);
    uint64_t wait_ms = UINT64_MAX;
    for (size_t i = 0; i < HTTP_MAX_CONNECTIONS; i++) {
        struct http_caller *caller = &callers->at[i];
        if (caller->standing != HTTP_VACANT && caller->deadline_ms <= now_ms)
            hang_up(caller);
        if (caller->resume_ms != 0 && caller->resume_ms <= now_ms)
            resume(caller);
        if (caller->standing != HTTP_VACANT)
            wait_ms = min_u64(wait_ms, caller->deadline_ms - now_ms);
        if (caller->resume_ms != 0)
            wait_ms = min_u64(wait_ms, caller->resume_ms - now_ms);
    }
    return wait_ms;
}

void callers_hang_up(struct http_callers *callers)
{
    for (size_t i = 0; i < HTTP_MAX_CONNECTIONS; i++) {
        struct http_caller *caller = &callers->at[i];
        if (caller->standing != HTTP_VACANT)
            hang_up(caller);
    }
}
