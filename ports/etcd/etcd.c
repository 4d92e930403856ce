/* The port for etcd's API: opens and closes its parts, and gives each client its transport. */
#include <string.h>

#include "ports/etcd/gateway.h"
#include "ports/etcd/grpc.h"
#include "ports/etcd/leader.h"
#include "ports/etcd/outlook.h"
#include "ports/etcd/watchers.h"

#define TICK_MS 100

static uv_timer_t tick;

static void on_tick(uv_timer_t *timer)
{
    (void)timer;
    outlook_refresh();
    searches_tick();
    calls_tick();
}

/* A member that no such client uses has no session and no timer for them. */
static void adopt(const struct newcomer *newcomer)
{
    if (!uv_is_active((uv_handle_t *)&tick)) {
        uv_timer_start(&tick, on_tick, TICK_MS, TICK_MS);
        outlook_refresh();
    }
    if (strcmp(newcomer->opening, GRPC_OPENING) == 0)
        grpc_adopt(newcomer);
    else
        gateway_adopt(newcomer);
}

struct etcd_figures etcd_port_figures(void)
{
    return (struct etcd_figures){calls_count(), watchers_count(), memory_in_use()};
}

static void open_port(const struct port_host *host)
{
    turns_open(host);
    leader_open();
    searches_open();
    watchers_open_feed();
    uv_timer_init(host->loop, &tick);
}

static void close_port(void)
{
    leader_close();
    calls_finish_all(FAILURE_STOPPED);
    grpc_leave();
    searches_close();
    watchers_close_feed();
    turns_drain();
    gateway_close();
    grpc_close();
    turns_close();
    uv_close((uv_handle_t *)&tick, NULL);
}

/* Redis has a command GET too, but Baton does not serve it. */
static const char *const openings[] = {GRPC_OPENING, "POST /",  "GET /",     "HEAD /", "PUT /",
                                       "DELETE /",   "PATCH /", "OPTIONS /", NULL};

const struct port etcd_port = {
    .openings = openings,
    .takes_tls = true,
    .open = open_port,
    .adopt = adopt,
    .close = close_port,
};
