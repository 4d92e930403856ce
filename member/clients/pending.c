#include "member/clients/pending.h"

#include "consensus/lineage.h"
#include "member/machines/outcomes.h"

/* How many timeouts a deposed leader waits to learn the fate of its entries from the next one. */
#define TIMEOUTS_FOR_OUTCOME 4

static bool follows_on(const struct proposal *run, const struct proposal *next)
{
    if (next->status == REPLY_RETRY)
        return run->status == REPLY_RETRY;
    return (next->awaits == AWAIT_ENTRY || next->awaits == AWAIT_SYNCED_ENTRY ||
            next->awaits == AWAIT_OUTCOME) &&
           run->awaits == next->awaits && run->value + run->count == next->value &&
           memcmp(&run->gaps, &next->gaps, sizeof run->gaps) == 0;
}

void pending_add(struct member_session *session, const struct proposal *proposal, uint64_t origin,
                 bool may_join)
{
    struct pending_run *run = pending_newest(session);
    session->refusing |= proposal->status == REPLY_RETRY;
    if (may_join && run->origin == origin && follows_on(&run->proposal, proposal)) {
        run->proposal.count += proposal->count;
        run->proposal.until = proposal->until;
        return;
    }
    session->pending_tail++;
    *pending_newest(session) = (struct pending_run){*proposal, origin, 0};
    session_join(session, SESSIONS_PENDING);
}

static enum fate settle_transfer(const struct handover *handover, const struct proposal *proposal,
                                 struct reply *reply)
{
    const struct context *context = handover->context;
    int successor = (int)proposal->value;
    reply->status = REPLY_UNAVAILABLE;
    if (replica_leading_epoch(context->replica) == proposal->epoch)
        return handover->successor == successor ? FATE_OPEN : FATE_KNOWN;
    if (context->leader_epoch <= proposal->epoch)
        return FATE_IN_DOUBT;
    reply->value = context->leader_epoch;
    if (epoch_owner(context->leader_epoch) == successor)
        reply->status = REPLY_OK;
    return FATE_KNOWN;
}

/* A peer's session is many clients', whose appends must not wait behind one long command. */
static bool settle_command(const struct context *context, const struct member_session *session,
                           const struct proposal *proposal, struct reply *reply)
{
    if (outcomes_settle(context->outcomes, context->replica, proposal, reply) == FATE_KNOWN)
        return true;
    reply->status = REPLY_UNKNOWN;
    return context->outcomes->is_late && session->page == NULL &&
           session->pending_tail - session->pending_head > 1;
}

static bool settle(const struct handover *handover, const struct member_session *session,
                   struct pending_run *run, struct reply *reply)
{
    const struct context *context = handover->context;
    if (run->proposal.awaits == AWAIT_OUTCOME)
        return settle_command(context, session, &run->proposal, reply);
    bool is_transfer = run->proposal.awaits == AWAIT_SUCCESSOR;
    enum fate fate = is_transfer ? settle_transfer(handover, &run->proposal, reply)
                                 : replica_settle(context->replica, &run->proposal, reply);
    if (fate != FATE_IN_DOUBT)
        return fate == FATE_KNOWN;
    if (run->deadline_ns == 0)
        run->deadline_ns = context->now_ns + TIMEOUTS_FOR_OUTCOME * context->settings.timeout_ns;
    reply->status = is_transfer ? REPLY_UNAVAILABLE : REPLY_UNKNOWN;
    return context->now_ns >= run->deadline_ns;
}

/* Retries can make one run of entries from both sides of a recovery. Those are answered singly. */
static void name_era(const struct log *log, const struct proposal *proposal, struct reply *reply)
{
    reply->lineage = lineage_of(log);
    if (reply->lineage.era == 0 || proposal->has_verdict)
        return;
    reply->era = lineage_era_of(log, reply->value);
    if (reply->status == REPLY_OK &&
        reply->era != lineage_era_of(log, reply->value + reply->count - 1))
        reply->count = 1;
}

void pending_settle(const struct handover *handover, struct member_session *session)
{
    while (session_has_pending(session)) {
        struct pending_run *run = &session->pending[session->pending_head % SESSION_PENDING];
        struct proposal *proposal = &run->proposal;
        struct reply reply = {
            .kind = REPLY_LEADER,
            .status = (uint16_t)proposal->status,
            .count = proposal->count,
            .gaps = proposal->gaps,
            .value = proposal->value,
            .epoch = proposal->epoch,
            .tag = run->origin,
            .amount = proposal->amount,
        };
        if (!settle(handover, session, run, &reply) ||
            !queue_has_room(&session->replies, sizeof reply))
            return;
        name_era(handover->context->log, proposal, &reply);
        session_answer(session, &reply);
        proposal->value += reply.count;
        proposal->count -= reply.count;
        if (proposal->count > 0)
            continue;
        /* The runs behind it have waited as long, so they share its deadline. */
        struct pending_run *next = &session->pending[++session->pending_head % SESSION_PENDING];
        if (session_has_pending(session) && next->proposal.epoch == proposal->epoch)
            next->deadline_ns = run->deadline_ns;
    }
    session_leave(session, SESSIONS_PENDING);
}
