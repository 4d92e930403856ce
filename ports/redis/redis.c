#include "ports/redis/redis.h"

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

/* Static, since its handles are still closing when the loop stops. */
static struct redis server;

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

static void wake(void *context)
{
    redis_plan_turn(context);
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

static void adopt(const struct newcomer *newcomer)
{
    connection_open(&server, newcomer, &traffic_handlers);
    if (!uv_is_active((uv_handle_t *)&server.tick))
        uv_timer_start(&server.tick, on_tick, TICK_MS, TICK_MS);
}

static void open_port(const struct port_host *host)
{
    struct redis *redis = &server;
    redis->host = *host;
    redis->on_turn = on_turn;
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
    redis->turn.data = redis->soon.data = redis->tick.data = redis;
}

static void close_port(void)
{
    struct redis *redis = &server;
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
    uv_close((uv_handle_t *)&redis->soon, NULL);
    uv_close((uv_handle_t *)&redis->turn, NULL);
    uv_close((uv_handle_t *)&redis->tick, NULL);
}

const struct port redis_port = {
    .opening = "",
    .open = open_port,
    .adopt = adopt,
    .close = close_port,
};
