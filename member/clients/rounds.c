#include "member/clients/rounds.h"

/* For each reader of the crowd: the rest, and how long all must be quiet to end that. */
#define REST_NS (50 * MICROSECOND)
#define QUIET_NS (10 * MICROSECOND)
#define LONE_QUIET_NS (2 * MICROSECOND)

/* The rest counts from when the readers are back, but a slow one cannot hold up all the others. */
#define MOST_RESTS 4

/* A round is due after this much log, since a reader takes no more than twice that at once. */
#define ROUND_BYTES (READ_REPLY_BYTES / 2)

static bool is_leading(const struct rounds *rounds)
{
    return replica_leading_epoch(rounds->context->replica) != 0;
}

/* A follower hears of commits only when it asks, so it cannot tell whether writers are quiet. */
static void schedule(struct rounds *rounds)
{
    uint64_t commit = rounds->context->log->commit.position;
    rounds->due_ns = rounds->rested_ns;
    if (commit >= rounds->ends[rounds->count % ROUND_ENDS].position + ROUND_BYTES)
        rounds->due_ns = 0;
    else if (is_leading(rounds))
        rounds->due_ns =
            min_u64(rounds->due_ns,
                    rounds->busy_ns + (rounds_have_crowd(rounds) ? (rounds->crowd - 1) * QUIET_NS
                                                                 : LONE_QUIET_NS));
}

void rounds_add(struct rounds *rounds, struct member_session *session)
{
    uint64_t now_ns = rounds->context->now_ns;
    uint64_t rest_ns = rounds->crowd * REST_NS;
    bool is_first = rounds->sessions->sets[SESSIONS_FOLLOWING].count == 0;
    session_leave(session, SESSIONS_READING);
    session_join(session, SESSIONS_FOLLOWING);
    if (session->read.has_ring)
        session_stop_polling(session);
    rounds->next_index = min_u64(is_first ? UINT64_MAX : rounds->next_index, session->read.from);
    rounds->rested_ns = min_u64(now_ns + rest_ns, rounds->began_ns + MOST_RESTS * rest_ns);
    if (rounds_have_crowd(rounds))
        rounds->busy_ns = now_ns;
    schedule(rounds);
}

void rounds_on_news(struct rounds *rounds)
{
    rounds->busy_ns = rounds->context->now_ns;
    if (rounds->context->log->commit.index >= rounds->next_index || !is_leading(rounds))
        schedule(rounds);
}

static void note_end(struct rounds *rounds)
{
    const struct log *log = rounds->context->log;
    if (rounds->retractions != log->retractions)
        memset(rounds->ends, 0, sizeof rounds->ends);
    rounds->retractions = log->retractions;
    rounds->ends[++rounds->count % ROUND_ENDS] = log->commit;
}

static void serve(struct rounds *rounds)
{
    struct context *context = rounds->context;
    uint64_t served = 0;
    rounds->next_index = UINT64_MAX;
    FOR_SESSIONS (session, rounds->sessions, SESSIONS_FOLLOWING) {
        if (session->read.from > context->log->commit.index) {
            rounds->next_index = min_u64(rounds->next_index, session->read.from);
            continue;
        }
        session->read.has_turn = true;
        session_leave(session, SESSIONS_FOLLOWING);
        session_join(session, SESSIONS_READING);
        served++;
    }
    /* Some may have missed this round, being busy with the last. */
    rounds->crowd = max_u64(served, rounds->crowd * 7 / 8);
    rounds->began_ns = context->now_ns;
    rounds->rested_ns = context->now_ns + rounds->crowd * REST_NS;
    note_end(rounds);
    context_ready(context, WORK_READS);
}

void rounds_run(struct rounds *rounds)
{
    struct context *context = rounds->context;
    const size_t *waiting = &rounds->sessions->sets[SESSIONS_FOLLOWING].count;
    rounds->due_ns = UINT64_MAX;
    if (*waiting > 0 && replica_follow(context->replica))
        context_ready(context, WORK_COPY);
    if (*waiting > 0 && context->log->commit.index >= rounds->next_index)
        serve(rounds);
    if (*waiting > 0)
        replica_await_commit(context->replica);
}

struct log_point rounds_point_before(const struct rounds *rounds, uint64_t limit)
{
    const struct log *log = rounds->context->log;
    struct log_point best = {0};
    if (log->commit.position <= limit)
        return log->commit;
    for (size_t i = 0; i < ROUND_ENDS && rounds->retractions == log->retractions; i++) {
        if (rounds->ends[i].position <= limit && rounds->ends[i].position > best.position)
            best = rounds->ends[i];
    }
    return best;
}
