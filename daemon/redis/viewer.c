#include "daemon/redis/viewer.h"

#include <stdlib.h>

#include "daemon/redis/reading.h"
#include "daemon/redis/state.h"

/* How often the member checks, for blocked readers, that silence does not mean it is cut off. */
#define RECHECK_MS 1000

struct barrier {
    struct errand errand;
    struct redis *redis;
};

void viewer_init(struct viewer *viewer, struct redis *redis)
{
    courier_init(&viewer->courier, redis);
    TAILQ_INIT(&viewer->waiting);
}

void viewer_await(struct connection *connection,
                  void (*viewed)(struct connection *connection, struct view view))
{
    struct viewer *viewer = &connection->redis->viewer;
    connection->task.viewed = viewed;
    /* A round that is under way may have noted the commit before this command arrived. */
    connection->task.round = viewer->round + 1;
    connection_wait_in(connection, &viewer->waiting);
}

static void take_oldest(struct errand *errand, struct outcome outcome)
{
    ((struct barrier *)errand)->redis->viewer.oldest = outcome;
}

static void show_to_blocked(struct redis *redis, struct view view)
{
    struct connection *next = TAILQ_FIRST(&redis->fetching.blocked);
    while (next != NULL) {
        struct connection *connection = next;
        next = TAILQ_NEXT(connection, waiting_siblings);
        reading_unblock(connection, view.commit);
    }
}

static void take_commit(struct errand *errand, struct outcome outcome)
{
    struct redis *redis = ((struct barrier *)errand)->redis;
    struct viewer *viewer = &redis->viewer;
    viewer->asking = false;
    if (outcome.status != REPLY_OK || viewer->oldest.status != REPLY_OK) {
        while (outcome.status != REPLY_OK && !TAILQ_EMPTY(&redis->fetching.blocked))
            task_fail_without_quorum(TAILQ_FIRST(&redis->fetching.blocked));
        return;
    }
    struct view view = {min_u64(viewer->oldest.value, outcome.value + 1), outcome.value};
    /* Usually the tail is quicker. This gives a deadline to those whose entries never arrive. */
    if (redis_now_ms(redis) - viewer->shown_ms >= RECHECK_MS) {
        viewer->shown_ms = redis_now_ms(redis);
        show_to_blocked(redis, view);
    }
    struct connection *connection = NULL;
    while ((connection = TAILQ_FIRST(&viewer->waiting)) != NULL &&
           connection->task.round <= viewer->round) {
        connection_stop_waiting(connection);
        connection->task.viewed(connection, view);
    }
}

static void begin_round(struct redis *redis)
{
    struct viewer *viewer = &redis->viewer;
    struct barrier *oldest = malloc(sizeof *oldest);
    struct barrier *commit = malloc(sizeof *commit);
    if (oldest == NULL || commit == NULL) {
        free(oldest);
        free(commit);
        return;
    }
    *oldest = (struct barrier){
        {.request = {.kind = REQUEST_BARRIER, .argument = BARRIER_OLDEST}, .done = take_oldest},
        redis};
    *commit = (struct barrier){{.request.kind = REQUEST_BARRIER, .done = take_commit}, redis};
    viewer->round++;
    viewer->asking = true;
    courier_submit(&viewer->courier, &oldest->errand);
    courier_submit(&viewer->courier, &commit->errand);
}

void viewer_send(struct redis *redis)
{
    struct viewer *viewer = &redis->viewer;
    bool recheck = !TAILQ_EMPTY(&redis->fetching.blocked) &&
                   redis_now_ms(redis) - viewer->shown_ms >= RECHECK_MS;
    if (!viewer->asking && (recheck || !TAILQ_EMPTY(&viewer->waiting)))
        begin_round(redis);
    courier_send(&viewer->courier);
}
