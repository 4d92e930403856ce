#include "ports/arrivals.h"

/* Idle sockets are dated no further back than this many entries before the loop sleeps. */
#define MAX_LAG 64

void arrivals_learn(struct arrivals *arrivals, struct known_commit commit)
{
    if (commit.epoch == arrivals->known.epoch && commit.index > arrivals->known.index)
        arrivals->known = commit;
}

static void on_awake(uv_idle_t *awake)
{
    uv_idle_stop(awake);
}

static void before_poll(uv_prepare_t *prepare)
{
    struct arrivals *arrivals = prepare->data;
    struct known_commit shown = statistics_buffer_read(arrivals->statistics)->known_commit;
    /* Only a later epoch can have a lower commit, after a recovery. */
    if (shown.epoch != arrivals->known.epoch || shown.index > arrivals->known.index)
        arrivals->known = shown;
    arrivals->round++;
    arrivals->before_last_round = arrivals->before_round;
    arrivals->before_round = arrivals->known;
    if (!uv_is_active((const uv_handle_t *)&arrivals->listener->poll))
        arrivals_watch(arrivals, &arrivals->listener_mark);
    /* A poll that does not sleep dates the sockets that are empty now. */
    if (arrivals->hurried || arrivals->known.epoch != arrivals->before_last_round.epoch ||
        arrivals->known.index > arrivals->before_last_round.index + MAX_LAG)
        uv_idle_start(&arrivals->awake, on_awake);
    arrivals->hurried = false;
}

void arrivals_start(struct arrivals *arrivals, const struct listener *listener,
                    struct statistics_buffer *statistics)
{
    arrivals->statistics = statistics;
    arrivals->listener = listener;
    uv_idle_init(listener->poll.loop, &arrivals->awake);
    uv_prepare_init(listener->poll.loop, &arrivals->prepare);
    arrivals->prepare.data = arrivals;
    uv_prepare_start(&arrivals->prepare, before_poll);
}

void arrivals_stop(struct arrivals *arrivals)
{
    uv_close((uv_handle_t *)&arrivals->prepare, NULL);
    uv_close((uv_handle_t *)&arrivals->awake, NULL);
}

struct known_commit arrivals_date(const struct arrivals *arrivals, struct backlog_mark *mark)
{
    if (!mark->is_held && mark->unsure_round + 1 < arrivals->round)
        mark->empty_at = arrivals->before_last_round;
    mark->unsure_round = arrivals->round;
    return mark->empty_at;
}
