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
#define LEAST_PATIENCE_NS (5 * SECOND)
#define PATIENCE_TIMEOUTS 10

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
    courier_send(&redis->writer);
    viewer_send(redis);
    fetch_send(&redis->fetching);
    surveyor_send(&redis->surveyor);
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
    courier_expire(&redis->writer, redis_now_ms(redis));
    courier_expire(&redis->viewer.courier, redis_now_ms(redis));
    struct connection *connection = NULL;
    TAILQ_FOREACH(connection, &redis->connections, siblings)
    {
        task_tick(connection);
        audit_flush_requests(&connection->caller, &connection->trims, false);
    }
    fetch_tick(&redis->fetching);
    budget_tick(redis);
    redis_plan_turn(redis);
    if (redis->connection_count == 0 && redis->writer.bytes + redis->viewer.courier.bytes == 0)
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
    redis->patience_ms =
        max_u64(LEAST_PATIENCE_NS, PATIENCE_TIMEOUTS * host->place->config.timeout_ns) /
        MILLISECOND;
    courier_init(&redis->writer, redis);
    viewer_init(&redis->viewer, redis);
    surveyor_init(&redis->surveyor, redis);
    fetch_init(&redis->fetching, redis);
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
    viewer_close(&redis->viewer);
    courier_close(&redis->writer);
    fetch_close(&redis->fetching);
    channel_close(&redis->surveyor.channel);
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
