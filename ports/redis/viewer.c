#include "ports/redis/viewer.h"

#include <stdlib.h>

#include "ports/redis/reading.h"
#include "ports/redis/state.h"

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

void viewer_close(struct viewer *viewer)
{
    courier_close(&viewer->courier);
    eras_restart(&viewer->eras, (struct lineage){0});
}

void viewer_hear_of(struct viewer *viewer, uint64_t commit, struct lineage lineage)
{
    if (lineage_equals(lineage, viewer->latest.lineage))
        viewer->latest.commit = max_u64(viewer->latest.commit, commit);
    else
        viewer->latest = (struct view){0};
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
        reading_unblock(connection, view);
    }
}

static void take_era(struct errand *errand, struct outcome outcome)
{
    struct viewer *viewer = &((struct barrier *)errand)->redis->viewer;
    if (outcome.status == REPLY_OK && lineage_equals(outcome.lineage, viewer->eras.lineage))
        eras_learn(&viewer->eras, (struct era_span){outcome.value, outcome.era});
}

/* If not, the next round asks for one more. */
static bool knows_eras(struct viewer *viewer, struct lineage lineage)
{
    if (!lineage_equals(lineage, viewer->eras.lineage)) {
        eras_restart(&viewer->eras, lineage);
        viewer->latest = (struct view){0};
    }
    uint64_t index = 0;
    return !eras_lack(&viewer->eras, &index);
}

static void take_commit(struct errand *errand, struct outcome outcome)
{
    struct redis *redis = ((struct barrier *)errand)->redis;
    struct viewer *viewer = &redis->viewer;
    viewer->asking = false;
    if (outcome.status != REPLY_OK || viewer->oldest.status != REPLY_OK) {
        while (outcome.status != REPLY_OK && !TAILQ_EMPTY(&redis->fetching.blocked))
            task_fail_without_leader(TAILQ_FIRST(&redis->fetching.blocked), outcome.status);
        while (outcome.status == REPLY_FORKED && !TAILQ_EMPTY(&viewer->waiting))
            task_fail_without_leader(TAILQ_FIRST(&viewer->waiting), outcome.status);
        return;
    }
    if (!knows_eras(viewer, outcome.lineage) ||
        !lineage_equals(viewer->oldest.lineage, outcome.lineage))
        return;
    struct view view = {min_u64(viewer->oldest.value, outcome.value + 1), outcome.value,
                        outcome.lineage};
    viewer->latest = view;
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

/* False without memory. */
static bool ask(struct redis *redis, uint64_t argument, uint64_t index,
                void (*done)(struct errand *errand, struct outcome outcome))
{
    struct barrier *barrier = malloc(sizeof *barrier);
    if (barrier == NULL)
        return false;
    struct request request = {.kind = REQUEST_BARRIER, .barrier = {argument, .index = index}};
    *barrier = (struct barrier){{.request = request, .done = done}, redis};
    courier_submit(&redis->viewer.courier, &barrier->errand);
    return true;
}

static void begin_round(struct redis *redis)
{
    struct viewer *viewer = &redis->viewer;
    if (!ask(redis, BARRIER_OLDEST, 0, take_oldest))
        return;
    uint64_t index = 0;
    if (eras_lack(&viewer->eras, &index))
        ask(redis, BARRIER_ERA, index, take_era);
    viewer->round++;
    viewer->asking = ask(redis, 0, 0, take_commit);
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
