#include "ports/http/routes.h"

#include <stdlib.h>
#include <string.h>

#include "ports/http/http.h"
#include "ports/http/metrics.h"

struct answer {
    unsigned status;
    const char *type;
    char *body;
    size_t length;
};

/* HAProxy checks with OPTIONS unless it is told otherwise. */
static const char allowed_methods[] = "GET, HEAD, OPTIONS";

static bool is_allowed(const char *method)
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
    if (!is_allowed(method))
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
    metrics_write(body, &health, host->place);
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
                 add_header(response, MHD_HTTP_HEADER_CONNECTION, "close");
    enum MHD_Result result =
        whole ? MHD_queue_response(connection, answer->status, response) : MHD_NO;
    MHD_destroy_response(response);
    return result;
}

/* It answers as soon as the headers are in, so a request's body is never read. */
enum MHD_Result routes_answer(void *context, struct MHD_Connection *connection, const char *path,
                              const char *method, const char *version, const char *upload,
                              size_t *upload_length, /* NOLINT(readability-non-const-parameter) */
                              void **request)
{
    (void)version;
    (void)upload;
    (void)upload_length;
    (void)request;
    struct answer answer = {.type = "text/plain; charset=utf-8"};
    FILE *body = open_memstream(&answer.body, &answer.length);
    if (body == NULL)
        return MHD_NO;
    answer.status = route(context, method, path, body, &answer.type);
    bool failed = ferror(body) != 0;
    failed |= fclose(body) != 0;
    enum MHD_Result result = failed ? MHD_NO : send_answer(connection, &answer);
    free(answer.body);
    return result;
}
