/* Which processor the protocol thread runs on. */
#ifndef BATON_DAEMON_PROTOCOL_AFFINITY_H
#define BATON_DAEMON_PROTOCOL_AFFINITY_H

#include "common/config/config.h"

/*
 * For the setting `cpu`, before any thread starts. Checks that the processor can be had, and keeps
 * the caller and its future threads off it, unless they would have no other.
 */
int affinity_reserve(const struct config *config, struct error *error);

/* Moves the calling thread there. Both do nothing if `cpu` is not set. */
int affinity_pin(const struct config *config, struct error *error);

/*
 * The scheduler tends to wake a thread where its waker runs. Two that spin for each other there
 * each spin in vain and then sleep, so a commit takes two whole spins; and as they never both want
 * the processor at once, the scheduler leaves them together. So this thread watches for it.
 */
struct contention {
    uint64_t since_ns; /* the first of a run of doorbells from this thread's processor */
    unsigned rings;
    uint64_t next_move_ns;
};

/* Notes a doorbell, and whether it was rung from here. True if the thread should move. */
bool affinity_should_move(struct contention *contention, bool from_here, uint64_t now_ns);

/* Moves the calling thread to another of the processors that it may use, if there is one. */
void affinity_move(void);

#endif
