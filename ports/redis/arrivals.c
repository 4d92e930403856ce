#include "ports/redis/arrivals.h"

#include "ports/redis/state.h"

/* Idle sockets are dated no further back than this many entries before the loop sleeps. */
#define MAX_LAG 64

void arrivals_learn(struct arrivals *arrivals, struct known_commit commit)
{
    if (commit.epoch == arrivals->known.epoch && commit.index > arrivals->known.index)
        arrivals->known = commit;
}

static void before_poll(uv_prepare_t *prepare)
{
    struct redis *redis = prepare->data;
    struct arrivals *arrivals = &redis->arrivals;
    struct known_commit shown = statistics_buffer_read(redis->host.statistics)->known_commit;
    /* Only a later epoch can have a lower commit, after a recovery. */
    if (shown.epoch != arrivals->known.epoch || shown.index > arrivals->known.index)
        arrivals->known = shown;
    arrivals->round++;
    arrivals->before_last_round = arrivals->before_round;
    arrivals->before_round = arrivals->known;
    if (!uv_is_active((uv_handle_t *)&redis->listener.poll))
        arrivals_watch(arrivals, &arrivals->listener);
    /* With a turn planned this poll does not sleep, so it dates the sockets that are empty now. */
    if (arrivals->hurried || arrivals->known.epoch != arrivals->before_last_round.epoch ||
        arrivals->known.index > arrivals->before_last_round.index + MAX_LAG)
        redis_plan_turn(redis);
    arrivals->hurried = false;
}

void arrivals_start(struct redis *redis)
{
    uv_prepare_init(redis->host.loop, &redis->arrivals.prepare);
    redis->arrivals.prepare.data = redis;
    uv_prepare_start(&redis->arrivals.prepare, before_poll);
}

struct known_commit arrivals_date(const struct arrivals *arrivals, struct backlog_mark *mark)
{
    if (mark->unsure_round + 1 < arrivals->round)
        mark->empty_at = arrivals->before_last_round;
    mark->unsure_round = arrivals->round;
    return mark->empty_at;
}
