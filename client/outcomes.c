/* The other half of the pipeline: what answers, lost sessions and deadlines mean for its requests.
 */
#include "client/pipeline.h"

/* No refusal speaks for an earlier attempt that got no answer. */
static void fail(struct slot *slot, enum baton_code code, struct failure failure)
{
    slot->code = slot->kind == REQUEST_APPEND && slot->maybe_done ? BATON_OUTCOME_UNKNOWN : code;
    slot->failure = failure;
}

void pipeline_fail_remaining(struct pipeline *pipeline)
{
    for (; !pipeline_is_settled(pipeline); pipeline->settled++) {
        struct slot *slot = pipeline_slot(pipeline, pipeline->settled);
        if (slot->code != BATON_AGAIN)
            continue;
        if (slot->kind != REQUEST_APPEND)
            break;
        fail(slot, BATON_NOT_APPENDED, (struct failure){CAUSE_NEIGHBOUR, NO_MEMBER});
    }
    pipeline->answered = pipeline->sent = pipeline->settled;
    pipeline->flushed = pipeline->submitted;
}

/* All answers after a setback are in. Only the oldest request can have had its final one. */
static void regroup(struct pipeline *pipeline)
{
    if (pipeline->settled < pipeline->answered &&
        pipeline_slot(pipeline, pipeline->settled)->code != BATON_AGAIN) {
        pipeline->failed_end = pipeline->settled + 1;
        pipeline_fail_remaining(pipeline);
    }
    pipeline->answered = pipeline->sent = pipeline->settled;
}

static void leave_in_doubt(struct slot *slot, struct failure doubt)
{
    if (!slot->maybe_done)
        slot->doubt = doubt;
    slot->maybe_done = true;
}

/* What a refusal of the oldest request means, or BATON_AGAIN if another attempt could succeed. */
static enum baton_code judge(const struct slot *slot, const struct reply *reply, enum cause *cause)
{
    *cause = CAUSE_REFUSED;
    switch (reply->status) {
    case REPLY_RETRY:
    case REPLY_UNKNOWN:
        return BATON_AGAIN;
    case REPLY_TOO_LARGE:
        return BATON_TOO_LARGE;
    case REPLY_UNAVAILABLE:
        return BATON_UNAVAILABLE;
    case REPLY_WRONG_EPOCH:
    case REPLY_WRONG_LAST:
        *cause = CAUSE_CONDITION;
        return reply->status == REPLY_WRONG_EPOCH ? BATON_WRONG_EPOCH : BATON_WRONG_LAST;
    case REPLY_FORGOTTEN:
        *cause = CAUSE_FORGOTTEN;
        return slot->maybe_done ? BATON_OUTCOME_UNKNOWN : BATON_AGAIN;
    case REPLY_REFUSED:
        return BATON_REFUSED;
    default:
        return BATON_INVALID;
    }
}

/* Any answer but the oldest request's success. One that comes out of turn is asked for again. */
static void take_setback(struct pipeline *pipeline, struct link *link, const struct reply *reply)
{
    bool is_oldest = pipeline->answered == pipeline->settled;
    struct slot *slot = pipeline_slot(pipeline, pipeline->answered++);
    if (reply->status == REPLY_UNKNOWN || reply->status == REPLY_OK)
        leave_in_doubt(slot, (struct failure){CAUSE_LEADER_LOST, link->member});
    /* The old one is not kept, since a recovery can lower the commit. */
    if (slot_argument_may_move(slot)) {
        slot->value = reply->status == REPLY_FORGOTTEN ? reply->value : 0;
        slot->since_epoch = (uint32_t)reply->epoch;
    }

    enum cause cause = CAUSE_REFUSED;
    enum baton_code code = is_oldest ? judge(slot, reply, &cause) : BATON_AGAIN;
    if (code == BATON_AGAIN) {
        pipeline_hold_again(pipeline, link, slot);
    } else {
        fail(slot, code, (struct failure){cause, link->member});
        slot->value = reply->value;
        slot->epoch = code == BATON_WRONG_EPOCH ? reply->value : reply->epoch;
    }
    if (code != BATON_AGAIN && (slot->kind != REQUEST_APPEND || slot->code == BATON_TOO_LARGE))
        pipeline->settled++;
    else
        link->needs_resume = true;
}

static void take_successes(struct pipeline *pipeline, const struct reply *reply)
{
    uint64_t value = reply->value;
    for (uint64_t i = 0; i < reply->count; i++) {
        struct slot *slot = pipeline_slot(pipeline, pipeline->answered++);
        slot->code = BATON_OK;
        slot->value = value;
        slot->epoch = reply->epoch;
        value += slot->entries;
    }
    pipeline->settled = pipeline->answered;
}

bool pipeline_take_reply(struct pipeline *pipeline, struct link *link, const struct reply *reply)
{
    if (reply->count == 0 || reply->count > pipeline->sent - pipeline->answered ||
        reply->status == REPLY_TRIMMED || reply->status == REPLY_DAMAGED ||
        reply->status > REPLY_REFUSED)
        return false;
    if (reply->status == REPLY_OK && pipeline->settled == pipeline->answered) {
        take_successes(pipeline, reply);
        return true;
    }
    for (uint64_t i = 0; i < reply->count; i++)
        take_setback(pipeline, link, reply);
    if (!pipeline_awaits_answers(pipeline))
        regroup(pipeline);
    return true;
}

void pipeline_lose(struct pipeline *pipeline, const struct link *link, struct failure failure)
{
    for (uint64_t number = pipeline->answered; number < pipeline->sent; number++)
        leave_in_doubt(pipeline_slot(pipeline, number), failure);
    pipeline_take_back(pipeline, link);
}

void pipeline_take_back(struct pipeline *pipeline, const struct link *link)
{
    while (pipeline_awaits_answers(pipeline))
        pipeline_hold_again(pipeline, link, pipeline_slot(pipeline, pipeline->answered++));
    regroup(pipeline);
}

void pipeline_give_up(struct pipeline *pipeline, struct failure failure)
{
    for (uint64_t number = pipeline->answered; number < pipeline->sent; number++)
        leave_in_doubt(pipeline_slot(pipeline, number), (struct failure){CAUSE_BUG, NO_MEMBER});
    struct slot *slot = pipeline_slot(pipeline, pipeline->settled);
    if (slot->kind == REQUEST_APPEND) {
        fail(slot, failure.cause == CAUSE_FORKED ? BATON_FORKED : BATON_NOT_APPENDED, failure);
        pipeline->failed_end = pipeline->settled + 1;
    } else if (slot->maybe_done && slot->kind != REQUEST_BARRIER) {
        fail(slot, BATON_OUTCOME_UNKNOWN, failure);
    } else {
        fail(slot, failure_code(failure), failure);
    }
    pipeline_fail_remaining(pipeline);
}
