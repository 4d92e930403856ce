/* The table of visitors, and the two timers that look after them. */
#include <stdlib.h>
#include <unistd.h>

#include "common/base/clock.h"
#include "common/base/log.h"
#include "ports/native/state.h"

#define TICK_MS 2
#define SWEEP_MS 100
#define GREETING_NS (5 * SECOND)

struct bridge *bridge_open(uv_loop_t *loop, const struct place *place,
                           const struct directory *directory, struct session_queue *sessions,
                           struct error *error)
{
    struct bridge *bridge = calloc(1, sizeof *bridge);
    if (bridge == NULL) {
        error_system(error, "cannot serve clients on other hosts");
        return NULL;
    }
    bridge->loop = loop;
    bridge->place = place;
    bridge->directory = directory;
    bridge->sessions = sessions;
    TAILQ_INIT(&bridge->pending);
    uv_timer_init(loop, &bridge->sweep);
    uv_timer_init(loop, &bridge->tick);
    bridge->sweep.data = bridge->tick.data = bridge;
    bridge->open_handles = 2;
    return bridge;
}

void bridge_handle_closed(uv_handle_t *handle)
{
    struct bridge *bridge = handle->data;
    if (--bridge->open_handles == 0)
        free(bridge);
}

void bridge_close(struct bridge *bridge)
{
    for (size_t i = 0; i < BRIDGE_MAX_VISITORS; i++) {
        struct visitor *visitor = bridge->visitors[i];
        if (visitor == NULL)
            continue;
        if (visitor->session != NULL) {
            visitor->session->ended = true;
            (void)visitor_write(visitor);
        }
        visitor_close(visitor);
    }
    datagrams_close(bridge);
    uv_close((uv_handle_t *)&bridge->sweep, bridge_handle_closed);
    uv_close((uv_handle_t *)&bridge->tick, bridge_handle_closed);
}

/*
 * A client that will stall cannot be told from another before it has had its room. So the line is
 * served from both ends, and a newcomer does not wait for a crowd of them to be found out.
 */
static void on_tick(uv_timer_t *timer)
{
    struct bridge *bridge = timer->data;
    bridge->short_of_room = bridge->short_of_reply_room = false;
    struct visitor *line[BRIDGE_MAX_VISITORS];
    size_t end = 0;
    struct visitor *visitor = NULL;
    TAILQ_FOREACH(visitor, &bridge->pending, pending_next)
    line[end++] = visitor;
    bool newest = bridge->newest_first = !bridge->newest_first;
    for (size_t start = 0; start < end; newest = !newest)
        visitor_serve(newest ? line[--end] : line[start++], false);
    if (bridge->pending_count == 0)
        uv_timer_stop(timer);
}

void bridge_set_pending(struct visitor *visitor, bool pending)
{
    struct bridge *bridge = visitor->bridge;
    if (visitor->pending == pending)
        return;
    visitor->pending = pending;
    if (!pending) {
        TAILQ_REMOVE(&bridge->pending, visitor, pending_next);
        bridge->pending_count--;
        return;
    }
    TAILQ_INSERT_TAIL(&bridge->pending, visitor, pending_next);
    bridge->pending_count++;
    if (!uv_is_active((uv_handle_t *)&bridge->tick))
        uv_timer_start(&bridge->tick, on_tick, TICK_MS, TICK_MS);
}

static void on_sweep(uv_timer_t *timer)
{
    struct bridge *bridge = timer->data;
    uint64_t now_ns = clock_now_ns();
    for (size_t i = 0; i < BRIDGE_MAX_VISITORS; i++) {
        struct visitor *visitor = bridge->visitors[i];
        if (visitor == NULL)
            continue;
        if (visitor->session == NULL) {
            /* No line in the log: a client has no thread, and may have left a spare link be. */
            if (now_ns >= visitor->arrived_ns + GREETING_NS)
                visitor_close(visitor);
            continue;
        }
        memory_settle(visitor, true);
        const char *objection = memory_objection(visitor, now_ns);
        if (objection != NULL)
            visitor_expel(visitor, objection);
        else if (visitor->awaits_loan)
            bridge_set_pending(visitor, true);
    }
    datagrams_inspect(bridge);
    if (bridge->visitor_count == 0 && bridge->port == NULL)
        uv_timer_stop(timer);
}

/* Strangers cannot keep anybody out: the one that has dawdled longest gives up its place. */
static bool find_place(struct bridge *bridge, uint32_t *number)
{
    struct visitor *oldest = NULL;
    for (*number = 0; *number < BRIDGE_MAX_VISITORS; ++*number) {
        struct visitor *visitor = bridge->visitors[*number];
        if (visitor == NULL)
            return true;
        if (visitor->session == NULL &&
            (oldest == NULL || visitor->arrived_ns < oldest->arrived_ns))
            oldest = visitor;
    }
    if (oldest == NULL)
        return false;
    *number = oldest->number;
    visitor_close(oldest);
    return true;
}

void bridge_adopt(struct bridge *bridge, int fd, const struct caller *caller)
{
    uint32_t number;
    if (!find_place(bridge, &number)) {
        log_nuisance("turned away a client: %d are connected over the network",
                     BRIDGE_MAX_VISITORS);
        visitor_refuse(fd, false, "it has all the clients it can take");
        close(fd);
        return;
    }
    visitor_open(bridge, number, fd, caller);
    if (!uv_is_active((uv_handle_t *)&bridge->sweep))
        uv_timer_start(&bridge->sweep, on_sweep, SWEEP_MS, SWEEP_MS);
}
