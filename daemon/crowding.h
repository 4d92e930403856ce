/*
 * Keeps the protocol thread off a busy client's processor.
 *
 * The scheduler tends to wake a thread where its waker runs. Two that spin for each other there
 * each spin in vain and then sleep, so a commit takes two whole spins; and as they never both want
 * the processor at once, the scheduler leaves them together.
 */
#ifndef BATON_DAEMON_CROWDING_H
#define BATON_DAEMON_CROWDING_H

#include <stdbool.h>
#include <stdint.h>

struct crowding {
    uint64_t since_ns; /* the first of a run of doorbells from this thread's processor */
    unsigned rings;
    uint64_t next_move_ns;
};

/* Notes a doorbell, and whether it was rung from here. True if the thread should move. */
bool crowding_note(struct crowding *crowding, bool from_here, uint64_t now_ns);

/* Moves the calling thread to another of the processors that it may use, if there is one. */
void crowding_move(void);

#endif
