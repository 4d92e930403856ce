#include "daemon/redis/surveyor.h"

#include "daemon/redis/state.h"

static void take_report(void *context, const struct reply *reply, struct slice payload)
{
    struct surveyor *surveyor = context;
    struct status_report report;
    surveyor->asking = false;
    if (reply->length != sizeof report)
        return;
    slice_copy(&report, payload);
    struct connection *connection = NULL;
    while ((connection = TAILQ_FIRST(&surveyor->waiting)) != NULL &&
           connection->task.round <= surveyor->round) {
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
    surveyor->asking = channel_send(&surveyor->channel, &(struct request){.kind = REQUEST_STATUS});
    surveyor->round++;
}
