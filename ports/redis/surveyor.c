#include "ports/redis/surveyor.h"

#include "ports/redis/state.h"

static void take_report(void *context, const struct reply *reply, struct slice payload)
{
    struct surveyor *surveyor = context;
    struct status_report report = {0};
    surveyor->asking = false;
    if (reply->length != sizeof report)
        return;
    slice_copy(&report, payload);
    struct connection *next = TAILQ_FIRST(&surveyor->waiting);
    while (next != NULL && next->task.round <= surveyor->round) {
        struct connection *connection = next;
        next = TAILQ_NEXT(connection, waiting_siblings);
        if (report.configuration.version < connection->task.configuration_version) {
            surveyor->pause_until_ms = redis_now_ms(connection->redis) + SOON_MS;
            redis_plan_turn_soon(connection->redis);
            continue;
        }
        connection->task.surveyed(connection, &report);
        task_end(connection);
    }
}

static void take_loss(void *context, bool undone)
{
    (void)undone;
    ((struct surveyor *)context)->asking = false;
}

void surveyor_init(struct surveyor *surveyor, struct redis *redis)
{
    surveyor->channel = (struct channel){
        .redis = redis, .take = take_report, .lost = take_loss, .context = surveyor};
    TAILQ_INIT(&surveyor->waiting);
}

void surveyor_await(struct connection *connection,
                    void (*surveyed)(struct connection *connection,
                                     const struct status_report *report))
{
    struct surveyor *surveyor = &connection->redis->surveyor;
    task_begin(connection);
    connection->task.surveyed = surveyed;
    connection->task.round = surveyor->round + 1;
    connection_wait_in(connection, &surveyor->waiting);
}

void surveyor_send(struct surveyor *surveyor)
{
    if (surveyor->asking || TAILQ_EMPTY(&surveyor->waiting))
        return;
    if (redis_now_ms(surveyor->channel.redis) < surveyor->pause_until_ms) {
        redis_plan_turn_soon(surveyor->channel.redis);
        return;
    }
    surveyor->asking = channel_send(&surveyor->channel, &(struct request){.kind = REQUEST_STATUS});
    surveyor->round++;
}
