#include "ports/etcd/exchange.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>

#include "common/base/log.h"
#include "ports/etcd/browser.h"
#include "ports/etcd/json_call.h"
#include "ports/etcd/methods.h"

#define BLOCK_BYTES (32 * KIB)
#define LEAVING_MS 2000

#define VERSION_BODY \
    "{\"etcdserver\":\"" ETCD_VERSION "\",\"etcdcluster\":\"" ETCD_CLUSTER_VERSION "\"}"

#define FAILURE_NO_PATH                                                                       \
    FAILURE(NOT_FOUND, "baton: this port has /version, /health, and etcd's calls under /v3. " \
                       "It has no /v2, and /metrics is on the member's HTTP port")

/* Waiting */

static void resume(struct exchange *exchange)
{
    if (!exchange->is_suspended)
        return;
    exchange->is_suspended = false;
    MHD_resume_connection(exchange->http);
    task_plan(exchange->run);
}

static void wake(struct call *call)
{
    struct exchange *exchange = call->stream;
    if (call->is_cut)
        net_break_soon(exchange->client->net, ENOBUFS);
    else
        resume(exchange);
}

/*
 * As in etcd, a call ends with its client's output, so that no lock waits for nobody. The
 * deadline is there since the library misses an end that comes together with the last bytes.
 */
static void mind_leaving(struct exchange *exchange)
{
    if (!exchange->has_left)
        return;
    if (exchange->is_suspended)
        net_break_soon(exchange->client->net, ECONNRESET);
    else
        net_set_deadline(exchange->client->net, LEAVING_MS);
}

/* Until the call wakes it. */
static void suspend(struct exchange *exchange)
{
    exchange->is_suspended = true;
    MHD_suspend_connection(exchange->http);
    mind_leaving(exchange);
}

static void plan_parsing(struct exchange *exchange)
{
    if (json_call_wants_request(exchange->call))
        task_plan(&exchange->parse);
}

static void parse(void *context)
{
    struct exchange *exchange = context;
    if (json_call_wants_request(exchange->call))
        json_call_take(exchange->call);
    plan_parsing(exchange);
}

/* Responses */

static void advance(struct exchange *exchange)
{
    struct call *call = exchange->call;
    plan_parsing(exchange);
    if (call->has_ended && !exchange->is_concluded) {
        exchange->is_concluded = true;
        json_call_conclude(call);
    }
}

static bool is_lost(const struct exchange *exchange)
{
    return exchange->call == NULL || exchange->call->is_cut || exchange->client->is_revoked;
}

/* A line gets a chunk of its own, since some clients parse each chunk as one message. */
static ssize_t on_output_wanted(void *context, uint64_t position, char *target, size_t capacity)
{
    (void)position;
    struct exchange *exchange = context;
    if (is_lost(exchange))
        return MHD_CONTENT_READER_END_WITH_ERROR;
    struct call *call = exchange->call;
    advance(exchange);
    if (call->output.length == 0 && call->has_ended)
        return MHD_CONTENT_READER_END_OF_STREAM;
    if (call->output.length == 0) {
        suspend(exchange);
        return 0;
    }
    size_t length = min_u64(capacity, call->output.length);
    const char *line_end = memccpy(target, buffer_bytes(&call->output), '\n', length);
    if (line_end != NULL)
        length = (size_t)(line_end - target);
    call_consume_output(call, length);
    return (ssize_t)length;
}

static bool add_header(struct MHD_Response *response, const char *name, const char *value)
{
    return MHD_add_response_header(response, name, value) == MHD_YES;
}

/* A stranger's connection would be closed under a later request, when its time is up. */
static enum MHD_Result queue(struct exchange *exchange, unsigned status,
                             struct MHD_Response *response)
{
    if (response == NULL)
        return MHD_NO;
    bool closes = exchange->client->net->stranger || exchange->refusal.code != STATUS_OK;
    bool is_whole = add_header(response, MHD_HTTP_HEADER_CONTENT_TYPE, "application/json") &&
                    (!closes || add_header(response, MHD_HTTP_HEADER_CONNECTION, "close")) &&
                    (exchange->allowed_verbs == NULL ||
                     add_header(response, MHD_HTTP_HEADER_ALLOW, exchange->allowed_verbs));
    enum MHD_Result result =
        is_whole ? MHD_queue_response(exchange->http, status, response) : MHD_NO;
    MHD_destroy_response(response);
    return result;
}

static struct MHD_Response *response_of(const void *body, size_t length)
{
    return MHD_create_response_from_buffer(length, (void *)body, MHD_RESPMEM_MUST_COPY);
}

static enum MHD_Result send_refusal(struct exchange *exchange)
{
    struct buffer body = ETCD_BUFFER;
    json_write_failure(&body, exchange->refusal);
    struct MHD_Response *response = response_of(buffer_bytes(&body), body.length);
    buffer_clear(&body);
    return queue(exchange,
                 exchange->allowed_verbs != NULL ? MHD_HTTP_METHOD_NOT_ALLOWED
                                                 : http_status_of(exchange->refusal.code),
                 response);
}

/* The headers wait for a stream's first message, so that a failure before that sets the status. */
static enum MHD_Result send_output(struct exchange *exchange)
{
    struct call *call = exchange->call;
    bool is_stream = call->method->gives_stream;
    plan_parsing(exchange);
    bool has_message = is_stream && call->output.length > 0;
    if (!has_message && !call->has_ended) {
        suspend(exchange);
        return MHD_YES;
    }
    unsigned status = has_message ? MHD_HTTP_OK : json_call_http_status(call);
    advance(exchange);
    size_t length = call->output.length;
    if (!is_stream && length <= BLOCK_BYTES) /* which then shares a write with its headers */
        return length > 0
                   ? queue(exchange, status, response_of(buffer_bytes(&call->output), length))
                   : MHD_NO;
    return queue(exchange, status,
                 MHD_create_response_from_callback(is_stream ? MHD_SIZE_UNKNOWN : length,
                                                   BLOCK_BYTES, on_output_wanted, exchange, NULL));
}

static enum MHD_Result respond(struct exchange *exchange)
{
    if (exchange->refusal.code != STATUS_OK)
        return send_refusal(exchange);
    if (exchange->call == NULL)
        return queue(exchange, MHD_HTTP_OK, response_of(VERSION_BODY, strlen(VERSION_BODY)));
    return is_lost(exchange) ? MHD_NO : send_output(exchange);
}

/* Requests */

static const char *header(const struct exchange *exchange, const char *name)
{
    const char *value = MHD_lookup_connection_value(exchange->http, MHD_HEADER_KIND, name);
    return value != NULL ? value : "";
}

/* Three of the calls on leases also have older paths. */
static const struct method *method_behind_prefix(const char *path)
{
    static const char *const old[] = {"/kv/lease/revoke", "/kv/lease/timetolive",
                                      "/kv/lease/leases"};
    for (size_t i = 0; i < sizeof old / sizeof *old; i++) {
        if (strcmp(path, old[i]) == 0)
            return method_at_json_path(path + strlen("/kv"));
    }
    return method_at_json_path(path);
}

static const struct method *method_at(const char *path)
{
    static const char *const prefixes[] = {"/v3/", "/v3beta/", "/v3alpha/"};
    for (size_t i = 0; i < sizeof prefixes / sizeof *prefixes; i++) {
        size_t length = strlen(prefixes[i]);
        if (strncmp(path, prefixes[i], length) == 0)
            return method_behind_prefix(path + length - 1);
    }
    return strcmp(path, "/health") == 0 ? &health_probe : NULL;
}

static struct status check_verb(struct exchange *exchange, const char *verb, bool is_post)
{
    if (is_post ? strcmp(verb, MHD_HTTP_METHOD_POST) == 0
                : strcmp(verb, MHD_HTTP_METHOD_GET) == 0 || strcmp(verb, MHD_HTTP_METHOD_HEAD) == 0)
        return SUCCESS;
    exchange->allowed_verbs = is_post ? "POST" : "GET, HEAD";
    return is_post ? FAILURE(UNIMPLEMENTED, "baton: this path takes only POST")
                   : FAILURE(UNIMPLEMENTED, "baton: this path takes only GET and HEAD");
}

static struct status admit(struct exchange *exchange, const char *verb, const char *path,
                           const struct call_opening *opening)
{
    struct client *client = exchange->client;
    struct status status = browser_check(exchange->http, client, *opening->token != '\0');
    if (status.code != STATUS_OK) {
        log_nuisance("refused %s: its request may be a web page's",
                     caller_text(&client->own.caller).text);
        return status;
    }
    if (opening->method == NULL && strcmp(path, "/version") != 0)
        return FAILURE_NO_PATH;
    return check_verb(exchange, verb, opening->method != NULL && opening->method != &health_probe);
}

/* An answer that comes before the body makes the library close the connection, and parse no more.
 */
static enum MHD_Result begin(struct exchange *exchange, const char *verb, const char *path)
{
    static const struct transport transport = {json_call_encode, wake};
    struct call_opening opening = {
        .method = method_at(path),
        .token = header(exchange, MHD_HTTP_HEADER_AUTHORIZATION),
        .needs_leader = strcmp(header(exchange, "Grpc-Metadata-Hasleader"), "true") == 0,
    };
    exchange->has_begun = true;
    exchange->refusal = admit(exchange, verb, path, &opening);
    if (exchange->refusal.code != STATUS_OK)
        return respond(exchange);
    if (opening.method == NULL)
        return MHD_YES;
    struct call *call = exchange->call =
        call_open(exchange->client, &opening, &transport, exchange);
    exchange->parse = (struct task){parse, exchange, .whose = call_whose(call)};
    mind_leaving(exchange); /* a login has ended any deadline */
    bool is_too_large = strtoull(header(exchange, MHD_HTTP_HEADER_CONTENT_LENGTH), NULL, 10) >
                        json_call_input_limit(call);
    if (is_too_large)
        call_finish(call, FAILURE_TOO_LARGE);
    bool is_unwanted = exchange->client->net->stranger || is_too_large ||
                       *header(exchange, MHD_HTTP_HEADER_EXPECT) != '\0';
    return call->has_ended && is_unwanted ? respond(exchange) : MHD_YES;
}

static void add_piece(struct call *call, const char *piece, size_t length)
{
    if (call->input.length + length > json_call_input_limit(call))
        call_finish(call, FAILURE_TOO_LARGE);
    call_add_input(call, piece, length);
    if (call->has_ended)
        buffer_clear(&call->input);
}

enum MHD_Result exchange_serve(struct exchange *exchange, const char *verb, const char *path,
                               const char *piece, size_t *piece_length)
{
    if (!exchange->has_begun)
        return begin(exchange, verb, path);
    if (*piece_length == 0)
        return respond(exchange);
    if (exchange->call != NULL)
        add_piece(exchange->call, piece, *piece_length);
    *piece_length = 0;
    return MHD_YES;
}

void exchange_note_leaving(struct exchange *exchange)
{
    exchange->has_left = true;
    mind_leaving(exchange);
}

void exchange_end(struct exchange *exchange)
{
    resume(exchange);
    task_cancel(&exchange->parse);
    if (exchange->call != NULL)
        call_detach(exchange->call);
    *exchange = (struct exchange){.client = exchange->client,
                                  .run = exchange->run,
                                  .http = exchange->http,
                                  .has_left = exchange->has_left};
}
