#include "ports/redis/reports.h"

#include "ports/redis/state.h"

static void take_report(void *context, const struct reply *reply)
{
    (void)reply;
    struct reports *reports = context;
    const struct status_report *report = &reports->latest;
    struct connection *next = TAILQ_FIRST(&reports->waiting);
    while (next != NULL && next->task.round <= reports->round) {
        struct connection *connection = next;
        next = TAILQ_NEXT(connection, waiting_siblings);
        if (report->configuration.version < connection->task.configuration_version) {
            reports->pause_until_ms = redis_now_ms(connection->redis) + SOON_MS;
            redis_plan_turn_soon(connection->redis);
            continue;
        }
        connection->task.reported(connection, report);
        task_end(connection);
    }
}

void reports_init(struct reports *reports, const struct upstream_host *host)
{
    upstream_init(&reports->upstream, host,
                  (struct upstream_user){.answered = take_report, .context = reports});
    TAILQ_INIT(&reports->waiting);
}

void reports_await(struct connection *connection,
                   void (*reported)(struct connection *connection,
                                    const struct status_report *report))
{
    struct reports *reports = &connection->redis->reports;
    task_begin(connection);
    connection->task.reported = reported;
    connection->task.round = reports->round + 1;
    connection_wait_in(connection, &reports->waiting);
}

void reports_send(struct redis *redis)
{
    struct reports *reports = &redis->reports;
    struct query *query = &reports->upstream.session.query;
    bool wanted = query->state == QUERY_NONE && !TAILQ_EMPTY(&reports->waiting);
    if (wanted && redis_now_ms(redis) < reports->pause_until_ms) {
        redis_plan_turn_soon(redis);
    } else if (wanted) {
        query_start(query, (struct request){.kind = REQUEST_STATUS}, NULL, &reports->latest);
        reports->round++;
    }
    upstream_send(&reports->upstream);
}
