/* The pipeline's way back: what answers, lost links and deadlines mean for its operations. */
#include "session/pipeline.h"

/* A question changes nothing, so there is nothing to doubt. */
static void leave_in_doubt(struct operation *operation, struct failure doubt)
{
    const struct request *request = &operation->request;
    if (operation->maybe_done || request->kind == REQUEST_BARRIER ||
        request->kind == REQUEST_KEYS ||
        (request->kind == REQUEST_MACHINE && request->machine.step == MACHINE_SYNC))
        return;
    operation->maybe_done = true;
    operation->doubt = doubt;
}

static void fail_unanswered(struct operation *operation, struct failure failure)
{
    uint16_t not_done = failure.cause == CAUSE_FORKED     ? REPLY_FORKED
                        : failure.cause == CAUSE_SHUT_OUT ? REPLY_DENIED
                                                          : REPLY_RETRY;
    operation->outcome = (struct reply){.status = operation->maybe_done ? REPLY_UNKNOWN : not_done};
    operation->failure = failure;
}

static void settle_oldest(struct pipeline *pipeline)
{
    pipeline->settled++;
    pipeline->answered = max_u64(pipeline->answered, pipeline->settled);
    pipeline->sent = max_u64(pipeline->sent, pipeline->settled);
    pipeline->flushed = max_u64(pipeline->flushed, pipeline->settled);
}

void pipeline_fail_appends(struct pipeline *pipeline)
{
    while (!pipeline_is_settled(pipeline)) {
        struct operation *operation = pipeline_at(pipeline, pipeline->settled);
        if (!is_write(operation))
            break;
        fail_unanswered(operation, (struct failure){CAUSE_NEIGHBOUR, NO_MEMBER});
        settle_oldest(pipeline);
    }
}

/* For one that has failed. An entry's size says nothing about the next one, and a role that is
 * too low gets each its own answer. */
static bool fails_those_behind(const struct pipeline *pipeline, const struct operation *operation)
{
    return !pipeline->options.independent && is_write(operation) &&
           operation->outcome.status != REPLY_TOO_LARGE &&
           operation->outcome.status != REPLY_DENIED && !MUTATED("failure-spares-those-behind");
}

static void settle_with_those_behind(struct pipeline *pipeline)
{
    settle_oldest(pipeline);
    pipeline->failed_end = pipeline->settled;
    pipeline_fail_appends(pipeline);
}

/* No answer is owed any more, so all that is unsettled waits for its next attempt. */
static void regroup(struct pipeline *pipeline)
{
    if (pipeline->oldest_failed)
        settle_with_those_behind(pipeline);
    pipeline->answered = pipeline->sent = pipeline->settled;
    pipeline->oldest_failed = pipeline->gap_in_flight = false;
}

static void widen_window(struct pipeline *pipeline, uint32_t answers)
{
    pipeline->window = (uint32_t)min_u64(pipeline->window + answers, pipeline->options.max_owed);
}

static enum cause cause_of(const struct reply *refusal)
{
    if (refusal->status == REPLY_WRONG_EPOCH || refusal->status == REPLY_WRONG_LAST ||
        refusal->status == REPLY_FENCED)
        return CAUSE_CONDITION;
    if (refusal->status == REPLY_DENIED)
        return cause_of_denial(refusal);
    return refusal->status == REPLY_FORGOTTEN ? CAUSE_FORGOTTEN : CAUSE_REFUSED;
}

static void refuse(struct operation *operation, const struct reply *refusal, int member)
{
    const struct request *request = &operation->request;
    struct reply *outcome = &operation->outcome;
    *outcome = *refusal;
    operation->failure = (struct failure){cause_of(refusal), member};
    if (refusal->status == REPLY_FORGOTTEN)
        leave_in_doubt(operation, operation->failure);
    if (!operation->maybe_done)
        return;
    if (is_write(operation) || operation->failure.cause == CAUSE_USER_GONE) {
        outcome->status = REPLY_UNKNOWN;
    } else if (refusal->status == REPLY_REFUSED && refusal->value == CHANGE_NOT_LISTED) {
        /* That attempt may be why there is nobody left to remove. */
        outcome->status = REPLY_OK;
        outcome->value = request->change.member;
    }
}

/* The oldest operation's final answer. */
static void take_refusal(struct pipeline *pipeline, struct link *link, const struct reply *reply)
{
    struct operation *operation = pipeline_at(pipeline, pipeline->answered++);
    pipeline_land(pipeline, operation);
    refuse(operation, reply, link->member);
    if (fails_those_behind(pipeline, operation))
        pipeline->oldest_failed = link->needs_resume = true;
    else
        settle_oldest(pipeline);

    /* It turns back all sequenced appends behind it, so a run of refusals is sent in small steps.
     */
    bool leaves_gap = is_sequenced(operation) || is_command(operation);
    pipeline->gap_in_flight |= leaves_gap;
    if (leaves_gap && pipeline->options.independent)
        pipeline->window = 1;
    else
        widen_window(pipeline, 1);
}

/* The attempt came to nothing, or its answer came out of turn and is asked for again. */
static void take_setback(struct pipeline *pipeline, struct link *link, const struct reply *reply)
{
    struct operation *operation = pipeline_at(pipeline, pipeline->answered++);
    if (reply->status == REPLY_UNKNOWN || reply->status == REPLY_OK)
        leave_in_doubt(operation, (struct failure){CAUSE_LEADER_LOST, link->member});
    /* The old date is not kept, since a recovery can lower the commit. */
    if (!is_opaque(operation) && date_may_move(operation)) {
        operation->request.append.since = reply->status == REPLY_FORGOTTEN ? reply->value : 0;
        operation->request.append.since_epoch = (uint32_t)reply->epoch;
    }
    pipeline_recall(pipeline, link, operation);
    link->needs_resume = true;
}

static bool says_try_again(const struct reply *reply)
{
    return reply->status == REPLY_RETRY || reply->status == REPLY_UNKNOWN;
}

/* Whether it ends the next operation in flight. A new date gets one past REPLY_FORGOTTEN. */
static bool is_final(const struct pipeline *pipeline, const struct reply *reply)
{
    const struct operation *operation = pipeline_at(pipeline, pipeline->answered);
    if (pipeline->answered != pipeline->settled || says_try_again(reply))
        return false;
    return reply->status != REPLY_FORGOTTEN || is_opaque(operation) || !date_may_move(operation);
}

static inline void take_successes(struct pipeline *pipeline, const struct reply *reply,
                                  uint32_t count, uint64_t value)
{
    for (uint32_t i = 0; i < count; i++) {
        struct operation *operation = pipeline_at(pipeline, pipeline->answered++);
        pipeline_land(pipeline, operation);
        operation->outcome = *reply;
        operation->outcome.value = value;
        value += operation->entries;
    }
    pipeline->settled = pipeline->answered;
    widen_window(pipeline, count);
}

/* Out of line, so that an append that goes well pays nothing for it. */
__attribute__((noinline)) static bool take_any_reply(struct pipeline *pipeline, struct link *link,
                                                     const struct reply *reply)
{
    if (reply->status == REPLY_TRIMMED || reply->status == REPLY_DAMAGED ||
        (reply->status > REPLY_REFUSED && reply->status != REPLY_FENCED &&
         reply->status != REPLY_DENIED))
        return false;
    if (says_try_again(reply)) {
        link->needs_resume = true;
        pipeline->turned_back |= !pipeline->gap_in_flight;
    }
    uint32_t late = (uint32_t)min_u64(reply->count, pipeline->abandoned);
    pipeline->abandoned -= late;
    if (reply->status == REPLY_OK && pipeline->settled == pipeline->answered) {
        take_successes(pipeline, reply, reply->count - late, reply->value + late);
    } else {
        for (uint32_t i = late; i < reply->count; i++) {
            if (is_final(pipeline, reply))
                take_refusal(pipeline, link, reply);
            else
                take_setback(pipeline, link, reply);
        }
    }
    if (!pipeline_awaits_answers(pipeline))
        regroup(pipeline);
    return true;
}

bool pipeline_take_reply(struct pipeline *pipeline, struct link *link, const struct reply *reply)
{
    if (reply->count == 0 || reply->count > pipeline_answers_owed(pipeline))
        return false;
    if (reply->status != REPLY_OK || pipeline->settled != pipeline->answered ||
        pipeline->abandoned > 0 || pipeline->gap_in_flight)
        return take_any_reply(pipeline, link, reply);
    take_successes(pipeline, reply, reply->count, reply->value);
    return true;
}

void pipeline_lose(struct pipeline *pipeline, const struct link *link, struct failure failure)
{
    for (uint64_t number = pipeline->answered; number < pipeline->sent; number++) {
        if (!MUTATED("lost-link-leaves-no-doubt"))
            leave_in_doubt(pipeline_at(pipeline, number), failure);
    }
    pipeline_take_back(pipeline, link);
}

void pipeline_take_back(struct pipeline *pipeline, const struct link *link)
{
    while (pipeline->answered < pipeline->sent)
        pipeline_recall(pipeline, link, pipeline_at(pipeline, pipeline->answered++));
    pipeline->abandoned = 0;
    regroup(pipeline);
}

void pipeline_give_up(struct pipeline *pipeline, struct failure failure)
{
    struct operation *operation = pipeline_at(pipeline, pipeline->settled);
    if (pipeline->settled == pipeline->answered && pipeline->answered < pipeline->sent) {
        if (!MUTATED("timeout-in-flight-leaves-no-doubt"))
            leave_in_doubt(operation, failure);
        pipeline_land(pipeline, operation);
        pipeline->abandoned++;
    }
    fail_unanswered(operation, failure);
    if (fails_those_behind(pipeline, operation))
        settle_with_those_behind(pipeline);
    else
        settle_oldest(pipeline);
}

/* Where a refusal spares those behind it, a deposed writer's would each cost all a round trip. */
bool pipeline_refuse_fenced(struct pipeline *pipeline, const struct link *link)
{
    struct operation *operation = pipeline_at(pipeline, pipeline->sent);
    if (!pipeline->options.independent || pipeline_awaits_answers(pipeline) ||
        !is_sequenced(operation) || operation->maybe_done)
        return false;
    uint64_t if_epoch = append_epoch(&operation->request.append);
    if (if_epoch == 0 || if_epoch >= link->epoch)
        return false;
    struct reply refusal = {
        .status = REPLY_WRONG_EPOCH, .value = link->epoch, .epoch = link->epoch};
    refuse(operation, &refusal, link->member);
    settle_oldest(pipeline);
    return true;
}
