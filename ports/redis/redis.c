#include "ports/redis/redis.h"

#include <unistd.h>

#include "ports/redis/admission.h"
#include "ports/redis/budget.h"
#include "ports/redis/sentinel.h"
#include "ports/redis/state.h"
#include "ports/redis/traffic.h"

#define TICK_MS 100

/* Peers' handshakes share this thread, and need several rounds of its loop within their time. */
#define TURN_NS (2 * MILLISECOND)

/* A request outlasts several elections before it fails. */
#define LEAST_REQUEST_TIMEOUT_NS (5 * SECOND)
#define TIMEOUTS_PER_REQUEST 10

static void on_turn(uv_idle_t *turn)
{
    struct redis *redis = turn->data;
    uint64_t end_ns = uv_hrtime() + TURN_NS;
    /* One that is woken again goes to the back, and the sockets are polled before long. */
    for (size_t left = redis->connection_count; left > 0 && !TAILQ_EMPTY(&redis->ready); left--) {
        struct connection *connection = TAILQ_FIRST(&redis->ready);
        TAILQ_REMOVE(&redis->ready, connection, ready_siblings);
        connection->ready = false;
        traffic_serve(connection);
        if (uv_hrtime() >= end_ns)
            break;
    }
    upstream_send(&redis->writes.upstream);
    views_send(redis);
    fetch_send(&redis->fetching);
    reports_send(redis);
    sentinel_announce(redis);
    writes_share(redis);
    budget_share(redis);
    if (TAILQ_EMPTY(&redis->ready))
        uv_idle_stop(turn);
}

void redis_plan_turn(struct redis *redis)
{
    uv_idle_start(&redis->turn, on_turn);
}

static void wake(void *context)
{
    redis_plan_turn(context);
}

static void on_soon(uv_timer_t *soon)
{
    redis_plan_turn(soon->data);
}

void redis_plan_turn_soon(struct redis *redis)
{
    if (!uv_is_active((uv_handle_t *)&redis->soon))
        uv_timer_start(&redis->soon, on_soon, SOON_MS, 0);
}

static void on_tick(uv_timer_t *tick)
{
    struct redis *redis = tick->data;
    struct connection *connection = NULL;
    TAILQ_FOREACH(connection, &redis->connections, siblings)
    {
        task_tick(connection);
        audit_flush_requests(&connection->caller, &connection->trims, false);
    }
    fetch_tick(&redis->fetching);
    budget_tick(redis);
    redis_plan_turn(redis);
    if (redis->connection_count == 0)
        uv_timer_stop(tick);
}

static void on_accepted(void *context, int fd, const struct sockaddr *from)
{
    struct redis *redis = context;
    arrivals_date(&redis->arrivals, &redis->arrivals.listener);
    admission_decide(redis, fd, from);
    if (!uv_is_active((uv_handle_t *)&redis->tick))
        uv_timer_start(&redis->tick, on_tick, TICK_MS, TICK_MS);
}

int redis_bind(const struct place *place, struct error *error)
{
    int port = config_member(&place->config, place->self)->port + CLIENT_PORT_OFFSET;
    struct sockaddr_storage address = address_with_port(&place->address, port);
    return listener_bind_tcp("clients", &address, error);
}

struct redis *redis_open(const struct redis_host *host, int fd, struct error *error)
{
    /* Static, since its handles are still closing when the loop stops. */
    static struct redis port;
    struct redis *redis = &port;
    redis->host = *host;
    redis->listener = (struct listener){
        .fd = fd, .whom = "network clients", .accepted = on_accepted, .context = redis};
    if (listener_start(&redis->listener, host->loop, error) != 0)
        return NULL;
    admission_open(&redis->admission, fd);
    TAILQ_INIT(&redis->connections);
    TAILQ_INIT(&redis->ready);
    TAILQ_INIT(&redis->line);
    TAILQ_INIT(&redis->held_back);
    redis->request_timeout_ms =
        max_u64(LEAST_REQUEST_TIMEOUT_NS, TIMEOUTS_PER_REQUEST * host->place->config.timeout_ns) /
        MILLISECOND;
    struct upstream_host upstreams = {host->loop, host->sessions,
                                      redis->request_timeout_ms * MILLISECOND, wake, redis};
    writes_init(&redis->writes, &upstreams);
    views_init(&redis->views, &upstreams);
    reports_init(&redis->reports, &upstreams);
    fetch_init(&redis->fetching, redis, &upstreams);
    uv_timer_init(host->loop, &redis->soon);
    uv_idle_init(host->loop, &redis->turn);
    uv_timer_init(host->loop, &redis->tick);
    arrivals_start(redis);
    redis->turn.data = redis->soon.data = redis->tick.data = redis;
    return redis;
}

void redis_close(struct redis *redis)
{
    /* Blocked readers just lose their connections, which makes clients go to another member. */
    while (!TAILQ_EMPTY(&redis->fetching.blocked))
        connection_stop_waiting(TAILQ_FIRST(&redis->fetching.blocked));
    views_close(&redis->views);
    upstream_close(&redis->writes.upstream);
    fetch_close(&redis->fetching);
    upstream_close(&redis->reports.upstream);
    while (!TAILQ_EMPTY(&redis->connections)) {
        struct connection *connection = TAILQ_FIRST(&redis->connections);
        traffic_flush(connection);
        connection_close(connection);
    }
    uv_close((uv_handle_t *)&redis->arrivals.prepare, NULL);
    uv_close((uv_handle_t *)&redis->soon, NULL);
    uv_close((uv_handle_t *)&redis->turn, NULL);
    uv_close((uv_handle_t *)&redis->tick, NULL);
    listener_stop(&redis->listener);
    close(redis->listener.fd);
    admission_close(&redis->admission);
}

bool redis_is_busy(const struct redis *redis)
{
    return redis != NULL && redis->admission.looking;
}
