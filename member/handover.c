#include "member/handover.h"

void handover_begin(struct handover *handover, int successor)
{
    struct context *context = handover->context;
    handover->successor = successor;
    handover->epoch = log_promise(context->log);
    handover->ends_ns = context->now_ns + context_patience_ns(context);
    context_ready(context, WORK_ROLE);
    context_note(context, "handing over to member %d", successor);
}

void handover_try(struct handover *handover, int successor)
{
    if (handover->successor == NO_MEMBER && handover->context->now_ns >= handover->next_ns)
        handover_begin(handover, successor);
}

void handover_end(struct handover *handover)
{
    handover->successor = NO_MEMBER;
    handover->is_asked = handover->is_draining = false;
    replica_end_handover(handover->context->replica);
}

/* Appends go on while the successor is far behind, and wait only for its last few bytes. */
void handover_tend(struct handover *handover)
{
    struct context *context = handover->context;
    int successor = handover->successor;
    if (successor == NO_MEMBER)
        return;
    if (replica_leading_epoch(context->replica) != handover->epoch) {
        handover_end(handover);
    } else if (context->now_ns >= handover->ends_ns ||
               !election_may_succeed(handover->election, successor)) {
        context_note(context, "member %d did not take over: going on as leader", successor);
        handover->next_ns = context->now_ns + context->settings.timeout_ns;
        handover_end(handover);
    } else if (!handover->is_asked) {
        handover->is_draining = replica_follower_is_near(context->replica, successor);
        handover->is_asked = replica_hand_over(context->replica, successor);
        if (handover->is_asked)
            handover->ends_ns = context->now_ns + 4 * context->settings.timeout_ns;
    }
}
