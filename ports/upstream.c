#include "ports/upstream.h"

#include "common/base/log.h"
#include "common/base/secret.h"

#define REOPEN_NS (100 * MILLISECOND)

static uint64_t loop_now_ns(const struct upstream *upstream)
{
    return uv_now(upstream->host.loop) * MILLISECOND;
}

static void close_link(struct link *link, enum cause cause)
{
    (void)cause;
    struct upstream *upstream = (struct upstream *)link;
    port_session_close(&upstream->port);
    upstream->reopen_at_ns = loop_now_ns(upstream) + REOPEN_NS;
}

static void deliver(struct upstream *upstream)
{
    struct session *session = &upstream->session;
    struct operation *operation = NULL;
    while ((operation = pipeline_collect(&session->pipeline)) != NULL)
        upstream->user.settled(operation);
    if (session->query.state == QUERY_ANSWERED) {
        session->query.state = QUERY_NONE;
        upstream->user.answered(upstream->user.context, &session->query.reply);
    }
}

void upstream_close(struct upstream *upstream)
{
    do {
        session_give_up(&upstream->session);
        deliver(upstream);
    } while (pipeline_uncollected(&upstream->session.pipeline) > 0);
    uv_close((uv_handle_t *)&upstream->timer, NULL);
}

static void on_news(void *context)
{
    struct upstream *upstream = context;
    do {
        session_receive(&upstream->session);
        deliver(upstream);
    } while (upstream->port.queued != NULL && !port_session_listen(&upstream->port));
    upstream->host.wake();
}

void upstream_init(struct upstream *upstream, const struct upstream_host *host,
                   struct upstream_user user)
{
    static const struct link_ops ops = {.ring = port_session_ring, .close = close_link};
    *upstream = (struct upstream){
        .port = {.link.ops = &ops, .news = on_news, .context = upstream},
        .session = {.timeout_ns = host->timeout_ns, .pinned = true},
        .host = *host,
        .user = user,
    };
    struct pipeline_options options = {.slots = user.slots,
                                       .slot_count = user.slot_count,
                                       .independent = true,
                                       .redate = user.redate};
    memcpy(&options.producer, secret_draw().key, sizeof options.producer);
    options.producer |= 1;
    pipeline_init(&upstream->session.pipeline, options);
    route_add(&upstream->session.route, &upstream->port.link);
    uv_timer_init(host->loop, &upstream->timer);
    upstream->timer.data = upstream;
}

void upstream_connect(struct upstream *upstream)
{
    if (upstream->port.queued != NULL || loop_now_ns(upstream) < upstream->reopen_at_ns)
        return;
    struct error error;
    if (port_session_open(&upstream->port, upstream->host.sessions, NULL, &error) != 0) {
        log_line("cannot serve network clients for now: %s", error.text);
        upstream->reopen_at_ns = loop_now_ns(upstream) + REOPEN_NS;
        return;
    }
    upstream->session.route.current = &upstream->port.link;
    port_session_listen(&upstream->port);
}

static void on_timer(uv_timer_t *timer)
{
    struct upstream *upstream = timer->data;
    upstream->host.wake();
}

static bool has_work(const struct session *session)
{
    return !pipeline_is_settled(&session->pipeline) || session->query.state == QUERY_WANTED;
}

/* A timer that fires early costs less than setting it anew for each request. */
static void set_timer(struct upstream *upstream, uint64_t now_ns)
{
    uint64_t due_ns = session_due_ns(&upstream->session, now_ns);
    if (upstream->port.queued == NULL)
        due_ns = min_u64(due_ns, max_u64(upstream->reopen_at_ns, now_ns));
    if (uv_is_active((uv_handle_t *)&upstream->timer) && upstream->timer_at_ns <= due_ns)
        return;
    upstream->timer_at_ns = due_ns;
    uv_timer_start(&upstream->timer, on_timer, (due_ns - now_ns) / MILLISECOND + 1, 0);
}

void upstream_send(struct upstream *upstream)
{
    struct session *session = &upstream->session;
    if (!has_work(session))
        return;
    uint64_t now_ns = loop_now_ns(upstream);
    upstream_connect(upstream);
    do {
        session_advance(session, now_ns);
        deliver(upstream);
    } while (pipeline_has_unflushed(&session->pipeline));
    if (has_work(session))
        set_timer(upstream, now_ns);
}
