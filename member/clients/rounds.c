#include "member/clients/rounds.h"

/* For each reader of the crowd: the rest, and how long all must be quiet to end that. */
#define REST_NS (50 * MICROSECOND)
#define QUIET_NS (10 * MICROSECOND)
#define LONE_QUIET_NS (2 * MICROSECOND)

/* The rest counts from when the readers are back, but a slow one cannot hold up all the others. */
#define MOST_RESTS 4

/* A round is due after this much log, since a reader takes no more than twice that at once. */
#define ROUND_BYTES (READ_REPLY_BYTES / 2)

/* So many are woken at a time. If none comes back for a while, they are busy with other things. */
#define MOST_AWAY 16
#define RETURN_NS (500 * MICROSECOND)

static size_t count_of(const struct rounds *rounds, enum session_set set)
{
    return rounds->sessions->sets[set].count;
}

static bool is_leading(const struct rounds *rounds)
{
    return replica_leading_epoch(rounds->context->replica) != 0;
}

/* A follower hears of commits only when it asks, so it cannot tell whether writers are quiet. */
static void schedule(struct rounds *rounds)
{
    if (count_of(rounds, SESSIONS_IN_ROUND) > 0)
        return;
    uint64_t quiet_ns = rounds_have_crowd(rounds) ? (rounds->crowd - 1) * QUIET_NS : LONE_QUIET_NS;
    rounds->due_ns = rounds->rested_ns;
    if (rounds->context->log->commit.position >= rounds->oldest + ROUND_BYTES)
        rounds->due_ns = 0;
    else if (is_leading(rounds))
        rounds->due_ns = min_u64(rounds->due_ns, rounds->busy_ns + quiet_ns);
}

static void note_waiting(struct rounds *rounds, const struct read_request *read, bool is_first)
{
    rounds->next_index = min_u64(is_first ? UINT64_MAX : rounds->next_index, read->from);
    rounds->oldest = min_u64(is_first ? UINT64_MAX : rounds->oldest, read->cursor.position);
}

void rounds_add(struct rounds *rounds, struct member_session *session)
{
    note_waiting(rounds, &session->read, count_of(rounds, SESSIONS_FOLLOWING) == 0);
    session_leave(session, SESSIONS_READING);
    session_join(session, SESSIONS_FOLLOWING);
    if (session->read.has_ring)
        session_stop_polling(session);
    schedule(rounds);
}

void rounds_on_return(struct rounds *rounds)
{
    uint64_t now_ns = rounds->context->now_ns;
    uint64_t rest_ns = rounds->crowd * REST_NS;
    rounds->away -= rounds->away > 0;
    rounds->rested_ns = min_u64(now_ns + rest_ns, rounds->ended_ns + MOST_RESTS * rest_ns);
    if (rounds_have_crowd(rounds))
        rounds->busy_ns = now_ns;
    if (count_of(rounds, SESSIONS_IN_ROUND) > 0)
        rounds->due_ns = rounds->away <= MOST_AWAY / 2 ? 0 : now_ns + RETURN_NS;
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
    if (log->commit.position >= rounds->ends[rounds->count % ROUND_ENDS].position + ROUND_BYTES / 4)
        rounds->ends[++rounds->count % ROUND_ENDS] = log->commit;
}

static void begin_round(struct rounds *rounds)
{
    const struct log *log = rounds->context->log;
    bool is_first = true;
    FOR_SESSIONS (session, rounds->sessions, SESSIONS_FOLLOWING) {
        if (session->read.from > log->commit.index) {
            session->read.cursor = log->commit;
            note_waiting(rounds, &session->read, is_first);
            is_first = false;
        } else {
            session_leave(session, SESSIONS_FOLLOWING);
            session_join(session, SESSIONS_IN_ROUND);
        }
    }
    /* Some may have missed this round, being busy with the last. */
    rounds->crowd = max_u64(count_of(rounds, SESSIONS_IN_ROUND), rounds->crowd * 7 / 8);
}

static void give_turns(struct rounds *rounds)
{
    struct context *context = rounds->context;
    if (rounds->away > MOST_AWAY / 2)
        rounds->away = 0; /* it has waited for them in vain */
    FOR_SESSIONS (session, rounds->sessions, SESSIONS_IN_ROUND) {
        if (rounds->away == MOST_AWAY)
            break;
        rounds->away++;
        session->read.has_turn = true;
        session_leave(session, SESSIONS_IN_ROUND);
        session_join(session, SESSIONS_READING);
    }
    rounds->ended_ns = rounds->busy_ns = context->now_ns;
    rounds->rested_ns = context->now_ns + rounds->crowd * REST_NS;
    note_end(rounds);
    context_ready(context, WORK_READS);
    if (count_of(rounds, SESSIONS_IN_ROUND) > 0)
        rounds->due_ns = context->now_ns + RETURN_NS;
    else if (count_of(rounds, SESSIONS_FOLLOWING) > 0)
        schedule(rounds);
}

void rounds_run(struct rounds *rounds)
{
    struct context *context = rounds->context;
    rounds->due_ns = UINT64_MAX;
    if (count_of(rounds, SESSIONS_IN_ROUND) == 0 && count_of(rounds, SESSIONS_FOLLOWING) > 0) {
        context_ready(context, replica_follow(context->replica) ? WORK_COPY : 0);
        if (context->log->commit.index >= rounds->next_index)
            begin_round(rounds);
    }
    if (count_of(rounds, SESSIONS_IN_ROUND) > 0)
        give_turns(rounds);
    else if (count_of(rounds, SESSIONS_FOLLOWING) > 0)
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
