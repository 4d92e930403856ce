#include "member/machines/outcomes.h"

static bool follows_on(const struct kv_outcome *first, const struct kv_outcome *next,
                       uint32_t distance)
{
    return next->fate == KV_DONE && next->revision == first->revision + distance &&
           next->amount == first->amount && next->verdict.code == first->verdict.code &&
           next->verdict.flags == first->verdict.flags;
}

static void answer_done(const struct outcomes *outcomes, const struct proposal *proposal,
                        struct reply *reply)
{
    const struct kv_outcome *first = &outcomes->ring[proposal->value % OUTCOMES_KEPT];
    uint64_t most = min_u64(proposal->count, outcomes->applied - proposal->value);
    reply->value = (uint64_t)first->revision;
    reply->verdict = first->verdict;
    reply->amount = first->amount;
    while (reply->count < most &&
           follows_on(first, &outcomes->ring[(proposal->value + reply->count) % OUTCOMES_KEPT],
                      reply->count))
        reply->count++;
}

enum fate outcomes_settle(const struct outcomes *outcomes, const struct replica *replica,
                          const struct proposal *proposal, struct reply *reply)
{
    bool is_current = proposal->epoch == outcomes->epoch;
    bool is_applied = is_current && proposal->value < outcomes->applied;
    if (is_current && !is_applied && replica_leading_epoch(replica) == proposal->epoch)
        return FATE_OPEN;
    if (!is_applied || outcomes->applied - proposal->value > OUTCOMES_KEPT) {
        reply->status = REPLY_UNKNOWN;
        return FATE_KNOWN;
    }
    enum kv_fate fate = outcomes->ring[proposal->value % OUTCOMES_KEPT].fate;
    reply->count = 1;
    if (fate == KV_DONE) {
        answer_done(outcomes, proposal, reply);
    } else {
        reply->status = fate == KV_FORGOTTEN ? REPLY_FORGOTTEN : REPLY_RETRY;
        reply->value = replica_log(replica)->commit.position;
    }
    return FATE_KNOWN;
}
