#include "ports/http/http.h"

#include <microhttpd.h>
#include <unistd.h>

#include "common/base/log.h"
#include "common/config/address.h"
#include "ports/http/routes.h"

/* For a connection's whole life, which is one request: a trickle of bytes does not extend it. */
#define LIFE_SECONDS 5U

/* Holds a request's line and headers, and the reply's headers. */
#define CONNECTION_BYTES ((size_t)16 * KIB)

static const char refusal[] = "HTTP/1.1 403 Forbidden\r\n"
                              "Content-Type: text/plain\r\n"
                              "Connection: close\r\n"
                              "\r\n"
                              "this address is not a member's, and http_allow does not list it\n";

/* The library owns the descriptor. It sees the end of the stream, and closes it. */
static void hang_up(struct http_caller *caller)
{
    (void)shutdown(caller->fd, SHUT_RDWR);
    caller->connection = NULL;
}

/* The oldest makes way, so that idle connections never keep out a health check. */
static struct http_caller *make_room(struct http *http)
{
    struct http_caller *oldest = &http->callers[0];
    for (size_t i = 0; i < HTTP_MAX_CONNECTIONS; i++) {
        struct http_caller *caller = &http->callers[i];
        if (caller->connection == NULL)
            return caller;
        if (caller->number < oldest->number)
            oldest = caller;
    }
    hang_up(oldest);
    return oldest;
}

static void on_connection(void *context, struct MHD_Connection *connection, void **place,
                          enum MHD_ConnectionNotificationCode event)
{
    struct http *http = context;
    struct http_caller *caller = *place;
    if (event == MHD_CONNECTION_NOTIFY_STARTED) {
        *place = caller = make_room(http);
        *caller = (struct http_caller){
            .connection = connection,
            .fd =
                MHD_get_connection_info(connection, MHD_CONNECTION_INFO_CONNECTION_FD)->connect_fd,
            .number = http->arrivals++,
            .deadline_ms = uv_now(http->host.loop) + LIFE_SECONDS * SECOND / MILLISECOND,
        };
    } else if (caller != NULL && caller->connection == connection) {
        caller->connection = NULL;
    }
}

/* Gives the time until the next deadline. */
static uint64_t hang_up_on_the_late(struct http *http)
{
    uint64_t now_ms = uv_now(http->host.loop);
    uint64_t wait_ms = UINT64_MAX;
    for (size_t i = 0; i < HTTP_MAX_CONNECTIONS; i++) {
        struct http_caller *caller = &http->callers[i];
        if (caller->connection != NULL && caller->deadline_ms <= now_ms)
            hang_up(caller);
        if (caller->connection != NULL)
            wait_ms = min_u64(wait_ms, caller->deadline_ms - now_ms);
    }
    return wait_ms;
}

static void on_timer(uv_timer_t *timer);

static void serve(struct http *http)
{
    (void)MHD_run(http->library);
    uint64_t wait_ms = hang_up_on_the_late(http);
    MHD_UNSIGNED_LONG_LONG library_ms;
    if (MHD_get_timeout(http->library, &library_ms) == MHD_YES)
        wait_ms = min_u64(wait_ms, library_ms);
    /* A timer of zero, set from its own callback, would keep libuv from its other sockets. */
    if (wait_ms != UINT64_MAX)
        uv_timer_start(&http->timer, on_timer, max_u64(wait_ms, 1), 0);
    else
        uv_timer_stop(&http->timer);
}

static void on_timer(uv_timer_t *timer)
{
    serve(timer->data);
}

static void on_readable(uv_poll_t *poll, int status, int events)
{
    (void)status;
    (void)events;
    serve(poll->data);
}

static bool is_allowed(const struct port_host *host, const struct sockaddr *from)
{
    const struct config_http *settings = &host->place->config.http;
    for (size_t i = 0; i < settings->allowed_count; i++) {
        if (address_is_in(from, &settings->allowed[i]))
            return true;
    }
    return directory_admits(host->directory, from);
}

/* No byte of a caller that is refused reaches the parser. */
static void on_accepted(void *context, int fd, const struct sockaddr *from)
{
    struct http *http = context;
    if (!is_allowed(&http->host, from)) {
        char address[ADDRESS_TEXT_BYTES];
        address_format(from, address, sizeof address);
        log_nuisance("refused the HTTP client at %s: http_allow does not list it", address);
        listener_refuse(fd, refusal);
        return;
    }
    (void)MHD_add_connection(http->library, fd, from, socket_address_length(from));
    serve(http);
}

static int start_library(struct http *http, struct error *error)
{
    /* Its own limits are a second line, and leave room for those that are being hung up on. */
    http->library = MHD_start_daemon(
        MHD_USE_EPOLL | MHD_USE_NO_LISTEN_SOCKET, 0, NULL, NULL, routes_answer, &http->host,
        MHD_OPTION_NOTIFY_CONNECTION, on_connection, http, MHD_OPTION_CONNECTION_MEMORY_LIMIT,
        CONNECTION_BYTES, MHD_OPTION_CONNECTION_LIMIT, 2U * HTTP_MAX_CONNECTIONS,
        MHD_OPTION_CONNECTION_TIMEOUT, 2 * LIFE_SECONDS, MHD_OPTION_END);
    if (http->library == NULL)
        return error_system(error, "cannot start the HTTP server");
    int fd = MHD_get_daemon_info(http->library, MHD_DAEMON_INFO_EPOLL_FD)->epoll_fd;
    int result = uv_poll_init(http->host.loop, &http->poll, fd);
    if (result != 0)
        return error_set(error, "cannot start the HTTP server: %s", uv_strerror(result));
    uv_timer_init(http->host.loop, &http->timer);
    http->poll.data = http->timer.data = http;
    uv_poll_start(&http->poll, UV_READABLE, on_readable);
    return 0;
}

static int bind_port(const struct place *place, struct error *error)
{
    struct sockaddr_storage host = address_for_http(&place->config, &place->address);
    struct sockaddr_storage address = address_with_port(
        &host, config_member(&place->config, place->self)->port + HTTP_PORT_OFFSET);
    return listener_bind_tcp("HTTP clients", &address, error);
}

int http_open(struct http *http, const struct port_host *host, struct error *error)
{
    *http = (struct http){.host = *host};
    if (host->place->config.http.listen == HTTP_LISTEN_NONE)
        return 0;
    int fd = bind_port(host->place, error);
    if (fd < 0)
        return -1;
    http->listener = (struct listener){
        .fd = fd, .whom = "HTTP clients", .accepted = on_accepted, .context = http};
    if (start_library(http, error) != 0)
        return -1;
    return listener_start(&http->listener, host->loop, error);
}

void http_close(struct http *http)
{
    if (http->library == NULL)
        return;
    listener_stop(&http->listener);
    close(http->listener.fd);
    uv_close((uv_handle_t *)&http->poll, NULL);
    uv_close((uv_handle_t *)&http->timer, NULL);
    MHD_stop_daemon(http->library);
    http->library = NULL;
}
