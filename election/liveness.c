#include "election/liveness.h"

void liveness_init(struct liveness *liveness, int self, uint16_t members, uint64_t heartbeat_ns,
                   uint64_t timeout_ns)
{
    *liveness = (struct liveness){
        .view = {self, members, members, .alive = member_bit(self), .heard = member_bit(self)},
        .heartbeat_ns = heartbeat_ns,
        .full_score = max_u64(timeout_ns / heartbeat_ns, 2),
    };
}

void liveness_set_members(struct liveness *liveness, uint16_t members, uint16_t voters)
{
    liveness->view.members = members | member_bit(liveness->view.self);
    liveness->view.voters = voters;
}

void liveness_forget(struct liveness *liveness, int peer)
{
    liveness_lose(liveness, peer);
    liveness->view.beats[peer] = (struct beat){0};
    liveness->view.heard = without_member(liveness->view.heard, peer);
}

/*
 * A peer is dead at zero and alive again only above half, which takes two changes in a row: one
 * that barely runs does not flap. A change is worth more than a silence costs, so that jitter
 * between two members' clocks never eats into the timeout.
 */
static void raise_score(struct liveness *liveness, int peer)
{
    uint64_t full = liveness->full_score;
    uint64_t *score = &liveness->scores[peer];
    *score = min_u64(*score + full / 2, full);
    liveness->changed |= member_bit(peer);
    if (*score > full / 2) {
        liveness->view.alive |= member_bit(peer);
        liveness->view.heard |= member_bit(peer);
    }
}

void liveness_observe(struct liveness *liveness, int peer, const struct beat *beat)
{
    uint64_t last = liveness->view.beats[peer].counter;
    if (beat->counter <= last)
        return;
    liveness->view.beats[peer] = *beat;
    /* The first reading proves nothing: a frozen peer has a counter too. */
    if (last != 0)
        raise_score(liveness, peer);
}

void liveness_lose(struct liveness *liveness, int peer)
{
    liveness->scores[peer] = 0;
    liveness->view.beats[peer].counter = 0; /* its next life counts from one again */
    liveness->view.alive = without_member(liveness->view.alive, peer);
}

bool liveness_tick(struct liveness *liveness, uint64_t now_ns)
{
    if (now_ns < liveness->next_tick_ns)
        return false;
    /* However late this tick is, it counts once: our own pause is not held against the others. */
    liveness->next_tick_ns += liveness->heartbeat_ns;
    if (liveness->next_tick_ns < now_ns + liveness->heartbeat_ns / 2)
        liveness->next_tick_ns = now_ns + liveness->heartbeat_ns;

    uint16_t silent =
        without_member(liveness->view.members, liveness->view.self) & ~liveness->changed;
    liveness->changed = 0;
    FOR_MEMBERS (peer, silent) {
        if (liveness->scores[peer] > 0 && --liveness->scores[peer] == 0)
            liveness->view.alive = without_member(liveness->view.alive, peer);
    }
    return true;
}
