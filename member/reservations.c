#include "member/reservations.h"

#include "member/intake.h"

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
static void begin_next_epoch(struct member *node)
{
    replica_withdraw(&node->replica, "a silent `baton lead` must be fenced off for another");
    replica_campaign(&node->replica, election_highest_promise(&node->election), true);
    node->stirred = true;
}

bool reservations_take(struct intake *intake)
{
    struct member *node = intake->node;
    struct reservations *reservations = &node->reservations;
    struct reservation reservation = {0};
    if (intake->request.length != sizeof reservation)
        return intake_answer_in_turn(intake, REPLY_INVALID, 0);
    slice_copy(&reservation, intake->payload);

    uint64_t epoch = replica_promise(&node->replica);
    if (intake->request.if_epoch != epoch)
        return intake_answer_in_turn(intake, REPLY_OK, RESERVATION_LATE);
    if (reservations->epoch != epoch) {
        reservations->epoch = epoch;
        reservations->count = 0;
    }
    bool lapsed = false;
    enum reservation_verdict verdict = judge(reservations, reservation, node_now(node), &lapsed);
    if (lapsed && node->steering.stop == STOP_NOT_ASKED && node->steering.successor == NO_MEMBER) {
        begin_next_epoch(node);
        return intake_answer_in_turn(intake, REPLY_RETRY, 0);
    }
    struct pending *run = intake_add_pending(intake, REQUEST_BARRIER);
    run->value = verdict;
    run->until = replica_begin_round(&node->replica);
    return true;
}
