#include "ports/http/http.h"

#include <microhttpd.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "common/base/log.h"
#include "common/config/address.h"
#include "ports/http/login.h"
#include "ports/http/metrics.h"

/* Holds a request's line and headers, and the reply's headers. */
#define CONNECTION_BYTES ((size_t)16 * KIB)

#define REFUSAL(status, text) \
    "HTTP/1.1 " status "\r\nContent-Type: text/plain\r\nConnection: close\r\n\r\n" text "\n"

#define CHALLENGE "Basic realm=\"baton\""

struct answer {
    unsigned status;
    const char *type;
    char *body;
    size_t length;
};

/* HAProxy checks with OPTIONS unless it is told otherwise. */
static const char allowed_methods[] = "GET, HEAD, OPTIONS";

static bool is_allowed_method(const char *method)
{
    return strcmp(method, MHD_HTTP_METHOD_GET) == 0 || strcmp(method, MHD_HTTP_METHOD_HEAD) == 0 ||
           strcmp(method, MHD_HTTP_METHOD_OPTIONS) == 0;
}

static unsigned say(FILE *body, unsigned status, const char *line)
{
    (void)fprintf(body, "%s\n", line);
    return status;
}

static unsigned say_whether(FILE *body, bool yes, const struct health *health)
{
    return say(body, yes ? MHD_HTTP_OK : MHD_HTTP_SERVICE_UNAVAILABLE, health->summary);
}

static unsigned route(const struct port_host *host, const char *method, const char *path,
                      FILE *body, const char **type)
{
    if (!is_allowed_method(method))
        return say(body, MHD_HTTP_METHOD_NOT_ALLOWED, "this port changes nothing: use GET");
    struct health health;
    health_check(&health, host->statistics, host->place->config.timeout_ns);
    if (strcmp(path, "/leader") == 0)
        return say_whether(body, health.leads, &health);
    if (strcmp(path, "/ready") == 0)
        return say_whether(body, health.ready, &health);
    if (strcmp(path, "/metrics") != 0)
        return say(body, MHD_HTTP_NOT_FOUND, "this port has /metrics, /leader and /ready");
    *type = METRICS_CONTENT_TYPE;
    metrics_write(body, &health, host);
    return MHD_HTTP_OK;
}

static bool add_header(struct MHD_Response *response, const char *name, const char *value)
{
    return MHD_add_response_header(response, name, value) == MHD_YES;
}

static enum MHD_Result send_answer(struct MHD_Connection *connection, const struct answer *answer)
{
    struct MHD_Response *response =
        MHD_create_response_from_buffer(answer->length, answer->body, MHD_RESPMEM_MUST_COPY);
    if (response == NULL)
        return MHD_NO;
    bool whole = add_header(response, MHD_HTTP_HEADER_CONTENT_TYPE, answer->type) &&
                 add_header(response, MHD_HTTP_HEADER_CACHE_CONTROL, "no-store") &&
                 add_header(response, MHD_HTTP_HEADER_ALLOW, allowed_methods) &&
                 add_header(response, MHD_HTTP_HEADER_CONNECTION, "close") &&
                 (answer->status != MHD_HTTP_UNAUTHORIZED ||
                  add_header(response, MHD_HTTP_HEADER_WWW_AUTHENTICATE, CHALLENGE));
    enum MHD_Result result =
        whole ? MHD_queue_response(connection, answer->status, response) : MHD_NO;
    MHD_destroy_response(response);
    return result;
}

static enum MHD_Result answer_request(const struct http *http, struct MHD_Connection *connection,
                                      const char *method, const char *path,
                                      struct http_verdict verdict)
{
    struct answer answer = {.type = "text/plain; charset=utf-8"};
    FILE *body = open_memstream(&answer.body, &answer.length);
    if (body == NULL)
        return MHD_NO;
    answer.status = verdict.status != 0 ? say(body, verdict.status, verdict.text)
                                        : route(&http->host, method, path, body, &answer.type);
    bool failed = ferror(body) != 0;
    failed |= fclose(body) != 0;
    enum MHD_Result result = failed ? MHD_NO : send_answer(connection, &answer);
    free(answer.body);
    return result;
}

/* It answers as soon as the headers are in, so a request's body is never read. */
static enum MHD_Result
on_request(void *context, struct MHD_Connection *connection, const char *path, const char *method,
           const char *version, const char *upload,
           size_t *upload_length, /* NOLINT(readability-non-const-parameter) */
           void **request)
{
    (void)version;
    (void)upload;
    (void)upload_length;
    (void)request;
    struct http *http = context;
    struct http_caller *caller = callers_find(&http->callers, connection);
    if (caller == NULL)
        return MHD_NO;
    struct http_verdict verdict =
        http_log_in(caller, MHD_lookup_connection_value(connection, MHD_HEADER_KIND,
                                                        MHD_HTTP_HEADER_AUTHORIZATION));
    if (verdict.pause_ms == 0)
        return answer_request(http, connection, method, path, verdict);
    caller_pause(caller, verdict.pause_ms);
    return MHD_YES;
}

static void on_connection(void *callers, struct MHD_Connection *connection, void **place,
                          enum MHD_ConnectionNotificationCode event)
{
    (void)place;
    if (event == MHD_CONNECTION_NOTIFY_STARTED)
        callers_note_start(callers, connection);
    else
        callers_note_end(callers, connection);
}

static void on_timer(uv_timer_t *timer);

static void serve(struct http *http)
{
    http->is_wanted = false;
    (void)MHD_run(http->callers.library);
    uint64_t wait_ms = callers_tick(&http->callers);
    MHD_UNSIGNED_LONG_LONG library_ms;
    if (MHD_get_timeout(http->callers.library, &library_ms) == MHD_YES)
        wait_ms = min_u64(wait_ms, library_ms);
    /* A timer of zero, set from its own callback, would keep libuv from its other sockets. */
    if (wait_ms != UINT64_MAX || http->is_wanted)
        uv_timer_start(&http->timer, on_timer, http->is_wanted ? 1 : max_u64(wait_ms, 1), 0);
    else
        uv_timer_stop(&http->timer);
}

static void wake(void *context)
{
    struct http *http = context;
    if (!http->is_wanted)
        uv_timer_start(&http->timer, on_timer, 0, 0);
    http->is_wanted = true;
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

static void refuse(int fd, const struct sockaddr *from, const char *why, const char *reply)
{
    char address[ADDRESS_TEXT_BYTES];
    address_format(from, address, sizeof address);
    log_nuisance("refused the HTTP client at %s: %s", address, why);
    listener_refuse(fd, reply);
}

/* No byte of a caller that has no way to get in reaches a parser. */
static void on_accepted(void *context, int fd, const struct sockaddr *from)
{
    struct http *http = context;
    bool is_listed = is_allowed(&http->host, from);
    if (!is_listed && gate_figures().users == 0)
        refuse(fd, from, "http_allow does not list it",
               REFUSAL("403 Forbidden",
                       "this address is not a member's, and http_allow does not list it"));
    else if (!callers_add(&http->callers, fd, from, is_listed ? HTTP_LISTED : HTTP_STRANGER))
        refuse(fd, from, "the port is full",
               REFUSAL("503 Service Unavailable", "too many clients"));
    else
        serve(http);
}

static int start_library(struct http *http, struct error *error)
{
    /* Its own limits are a second line, and leave room for those that are being hung up on. */
    struct MHD_Daemon *library = MHD_start_daemon(
        MHD_USE_EPOLL | MHD_USE_NO_LISTEN_SOCKET | MHD_ALLOW_SUSPEND_RESUME, 0, NULL, NULL,
        on_request, http, MHD_OPTION_NOTIFY_CONNECTION, on_connection, &http->callers,
        MHD_OPTION_CONNECTION_MEMORY_LIMIT, CONNECTION_BYTES, MHD_OPTION_CONNECTION_LIMIT,
        (unsigned)(HTTP_MAX_CONNECTIONS + HTTP_MAX_CLOSING), MHD_OPTION_CONNECTION_TIMEOUT,
        2 * HTTP_LIFE_SECONDS, MHD_OPTION_END);
    if (library == NULL)
        return error_system(error, "cannot start the HTTP server");
    http->callers.library = library;
    int fd = MHD_get_daemon_info(library, MHD_DAEMON_INFO_EPOLL_FD)->epoll_fd;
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
    *http = (struct http){.host = *host,
                          .callers = {.loop = host->loop, .wake = wake, .context = http}};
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
    if (http->callers.library == NULL)
        return;
    listener_stop(&http->listener);
    close(http->listener.fd);
    callers_hang_up(&http->callers);
    (void)MHD_run(http->callers.library); /* it must not be stopped with any in their pause */
    uv_close((uv_handle_t *)&http->poll, NULL);
    uv_close((uv_handle_t *)&http->timer, NULL);
    MHD_stop_daemon(http->callers.library);
    http->callers.library = NULL;
}
