#include "ports/redis/views.h"

#include "ports/redis/reading.h"
#include "ports/redis/state.h"

/* How often the member checks, for blocked readers, that silence does not mean it is cut off. */
#define RECHECK_MS 1000

void views_close(struct views *views)
{
    upstream_close(&views->upstream);
    eras_restart(&views->eras, (struct lineage){0});
}

void views_hear_of(struct views *views, uint64_t commit, struct lineage lineage)
{
    if (lineage_equals(lineage, views->latest.lineage))
        views->latest.commit = max_u64(views->latest.commit, commit);
    else
        views->latest = (struct view){0};
}

void views_await(struct connection *connection,
                 void (*viewed)(struct connection *connection, struct view view))
{
    struct views *views = &connection->redis->views;
    connection->task.viewed = viewed;
    /* A round that is under way may have noted the commit before this command arrived. */
    connection->task.round = views->round + 1;
    connection_wait_in(connection, &views->waiting);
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

static void take_era(struct views *views, const struct reply *outcome)
{
    if (outcome->status == REPLY_OK && lineage_equals(outcome->lineage, views->eras.lineage))
        eras_learn(&views->eras, (struct era_span){outcome->value, outcome->era});
}

/* If not, the next round asks for one more. */
static bool knows_eras(struct views *views, struct lineage lineage)
{
    if (!lineage_equals(lineage, views->eras.lineage)) {
        eras_restart(&views->eras, lineage);
        views->latest = (struct view){0};
    }
    uint64_t index = 0;
    return !eras_lack(&views->eras, &index);
}

static void take_commit(struct redis *redis, const struct reply *outcome)
{
    struct views *views = &redis->views;
    const struct reply *oldest = &views->oldest.outcome;
    views->asking = false;
    if (outcome->status != REPLY_OK || oldest->status != REPLY_OK) {
        while (outcome->status != REPLY_OK && !TAILQ_EMPTY(&redis->fetching.blocked))
            task_fail_without_leader(TAILQ_FIRST(&redis->fetching.blocked), outcome->status);
        while (outcome->status == REPLY_FORKED && !TAILQ_EMPTY(&views->waiting))
            task_fail_without_leader(TAILQ_FIRST(&views->waiting), outcome->status);
        return;
    }
    if (!knows_eras(views, outcome->lineage) || !lineage_equals(oldest->lineage, outcome->lineage))
        return;
    struct view view = {min_u64(oldest->value, outcome->value + 1), outcome->value,
                        outcome->lineage};
    views->latest = view;
    /* Usually the tail is quicker. This gives a deadline to those whose entries never arrive. */
    if (redis_now_ms(redis) - views->shown_ms >= RECHECK_MS) {
        views->shown_ms = redis_now_ms(redis);
        show_to_blocked(redis, view);
    }
    struct connection *connection = NULL;
    while ((connection = TAILQ_FIRST(&views->waiting)) != NULL &&
           connection->task.round <= views->round) {
        connection_stop_waiting(connection);
        connection->task.viewed(connection, view);
    }
}

static void on_settled(struct operation *operation)
{
    struct redis *redis = operation->context;
    if (operation == &redis->views.era)
        take_era(&redis->views, &operation->outcome);
    else if (operation == &redis->views.commit)
        take_commit(redis, &operation->outcome);
}

void views_init(struct views *views, const struct upstream_host *host)
{
    struct upstream_user user = {
        .slots = views->slots, .slot_count = VIEWS_SLOTS, .settled = on_settled};
    upstream_init(&views->upstream, host, user);
    TAILQ_INIT(&views->waiting);
}

static void ask(struct redis *redis, struct operation *operation, struct barrier_body barrier)
{
    *operation = (struct operation){.request = {.kind = REQUEST_BARRIER, .barrier = barrier},
                                    .context = redis};
    session_submit(&redis->views.upstream.session, operation);
}

static void begin_round(struct redis *redis)
{
    struct views *views = &redis->views;
    ask(redis, &views->oldest, (struct barrier_body){.question = BARRIER_OLDEST});
    uint64_t index = 0;
    if (eras_lack(&views->eras, &index))
        ask(redis, &views->era, (struct barrier_body){.question = BARRIER_ERA, .index = index});
    ask(redis, &views->commit, (struct barrier_body){.question = BARRIER_COMMIT});
    views->round++;
    views->asking = true;
}

void views_send(struct redis *redis)
{
    struct views *views = &redis->views;
    bool recheck = !TAILQ_EMPTY(&redis->fetching.blocked) &&
                   redis_now_ms(redis) - views->shown_ms >= RECHECK_MS;
    if (!views->asking && (recheck || !TAILQ_EMPTY(&views->waiting)))
        begin_round(redis);
    upstream_send(&views->upstream);
}
