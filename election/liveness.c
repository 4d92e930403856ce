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

    uint16_t silent = without_member(liveness->view.members, liveness->view.self) &
                      ~liveness->changed & ~liveness->resting;
    liveness->lively = liveness->changed;
    liveness->changed = 0;
    FOR_MEMBERS (peer, silent) {
        if (liveness->scores[peer] > 0 && --liveness->scores[peer] == 0)
            liveness->view.alive = without_member(liveness->view.alive, peer);
    }
    return true;
}

/* In heartbeats. A leader's loss matters most, and a follower's hardly at all to another. */
static uint64_t rest_for(const struct liveness *liveness, int peer, int leader)
{
    uint64_t timeout = liveness->full_score;
    return peer == leader                  ? timeout / 2 - 1
           : liveness->view.self == leader ? timeout - 1
                                           : 4 * timeout;
}

uint16_t liveness_choose_reads(struct liveness *liveness, int quiet_leader)
{
    uint16_t peers = without_member(liveness->view.members, liveness->view.self);
    uint16_t resting = 0;
    FOR_MEMBERS (peer, quiet_leader != NO_MEMBER ? peers : 0) {
        uint64_t *rest = &liveness->rests[peer];
        if (liveness->scores[peer] < liveness->full_score)
            *rest = 0;
        else if (has_member(liveness->resting, peer))
            --*rest;
        else
            *rest = has_member(liveness->lively, peer) ? rest_for(liveness, peer, quiet_leader) : 0;
        resting |= *rest > 0 ? member_bit(peer) : 0;
    }
    liveness->resting = resting;
    return (uint16_t)~resting;
}
