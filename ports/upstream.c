#include "ports/upstream.h"

#include "common/base/log.h"
#include "common/base/secret.h"

#define REOPEN_NS (100 * MILLISECOND)

static uint64_t loop_now_ns(const struct upstream *upstream)
{
    return uv_now(upstream->host.loop) * MILLISECOND;
}

static void ring(struct link *link)
{
    port_session_ring(((struct upstream *)link)->open);
}

static void close_link(struct link *link, enum cause cause)
{
    (void)cause;
    struct upstream *upstream = (struct upstream *)link;
    port_session_close(upstream->open);
    upstream->open = NULL;
    upstream->reopen_at_ns = loop_now_ns(upstream) + REOPEN_NS;
    link_reset(link);
}

void upstream_init(struct upstream *upstream, const struct upstream_host *host,
                   struct upstream_user user)
{
    static const struct link_ops ops = {.ring = ring, .close = close_link};
    *upstream = (struct upstream){
        .link.ops = &ops,
        .session = {.timeout_ns = host->timeout_ns, .pinned = true},
        .host = *host,
        .user = user,
    };
    struct pipeline_options options = {.slots = user.slots,
                                       .slot_count = user.slot_count,
                                       .independent = true,
                                       .redate = user.redate};
    uint8_t random[SECRET_NONCE_BYTES];
    secret_draw_nonce(random);
    memcpy(&options.producer, random, sizeof options.producer);
    options.producer |= 1;
    pipeline_init(&upstream->session.pipeline, options);
    route_add(&upstream->session.route, &upstream->link);
    uv_timer_init(host->loop, &upstream->timer);
    upstream->timer.data = upstream;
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

/* The fence pairs with the member's: either it sees that we wait, or we see its replies. */
static bool ask_for_doorbell(struct link *link)
{
    atomic_store_explicit(&link->page->client_asleep, 1, memory_order_relaxed);
    atomic_thread_fence(memory_order_seq_cst);
    return queue_waiting(&link->replies) == 0;
}

static void on_news(void *context)
{
    struct upstream *upstream = context;
    if (upstream->open->ended)
        upstream->link.state = LINK_ENDED;
    do {
        session_receive(&upstream->session);
        deliver(upstream);
    } while (upstream->open != NULL && !ask_for_doorbell(&upstream->link));
    upstream->host.wake();
}

void upstream_connect(struct upstream *upstream)
{
    if (upstream->open != NULL || loop_now_ns(upstream) < upstream->reopen_at_ns)
        return;
    struct error error;
    upstream->open = port_session_open(upstream->host.sessions, NULL, on_news, upstream, &error);
    if (upstream->open == NULL) {
        log_line("cannot serve network clients for now: %s", error.text);
        upstream->reopen_at_ns = loop_now_ns(upstream) + REOPEN_NS;
        return;
    }
    link_open(&upstream->link, upstream->open->page, upstream->open->requests.ring.bytes,
              SESSION_QUEUE_BYTES);
    upstream->session.route.current = &upstream->link;
    ask_for_doorbell(&upstream->link);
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
    if (upstream->open == NULL)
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
