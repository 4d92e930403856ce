#include "member/clients/reservations.h"

static bool has_lapsed(const struct granted_reservation *granted, uint64_t now_ns)
{
    return now_ns - granted->repeated_ns >= RESERVATION_LAPSE_NS;
}

/* Sets `lapsed` if all that stands in the way is a reservation that has lapsed. */
static enum reservation_verdict judge(struct reservations *reservations,
                                      struct reservation reservation, uint64_t now_ns, bool *lapsed)
{
    bool any_lapsed = false;
    for (size_t i = 0; i < reservations->count; i++) {
        struct granted_reservation *granted = &reservations->granted[i];
        any_lapsed |= has_lapsed(granted, now_ns);
        if (granted->reservation.command != reservation.command)
            continue;
        if (granted->reservation.host != reservation.host) {
            *lapsed = has_lapsed(granted, now_ns);
            return RESERVATION_TAKEN;
        }
        granted->repeated_ns = now_ns;
        return RESERVATION_GRANTED;
    }
    if (reservations->count == MAX_RESERVATIONS) {
        *lapsed = any_lapsed;
        return RESERVATION_TOO_MANY;
    }
    reservations->granted[reservations->count++] =
        (struct granted_reservation){reservation, now_ns};
    return RESERVATION_GRANTED;
}

/* A silent holder may only be frozen or cut off, so its reservation ends with nothing less. */
static void begin_next_epoch(struct context *context)
{
    replica_withdraw(context->replica, "a silent `baton lead` must be fenced off for another");
    replica_campaign(context->replica, view_highest_promise(context->view), true);
    context_ready(context, WORK_ROLE);
}

struct proposal reservations_take(struct reservations *reservations,
                                  const struct handover *handover, uint64_t wanted_epoch,
                                  struct slice payload)
{
    struct context *context = handover->context;
    struct reservation reservation = {0};
    if (slice_length(payload) != sizeof reservation)
        return replica_answer(context->replica, REPLY_INVALID, 0);
    slice_copy(&reservation, payload);

    uint64_t epoch = log_promise(context->log);
    if (wanted_epoch != epoch)
        return replica_answer(context->replica, REPLY_OK, RESERVATION_LATE);
    if (reservations->epoch != epoch) {
        reservations->epoch = epoch;
        reservations->count = 0;
    }
    bool lapsed = false;
    enum reservation_verdict verdict = judge(reservations, reservation, context->now_ns, &lapsed);
    if (!lapsed || !handover_leader_stays(handover))
        return replica_confirm(context->replica, REPLY_OK, verdict);
    begin_next_epoch(context);
    return replica_answer(context->replica, REPLY_RETRY, 0);
}
