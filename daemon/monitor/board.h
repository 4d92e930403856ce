/*
 * Carries the latest statistics from the protocol thread to the main one. Of three sheets, each
 * thread owns one, and swaps it for the spare: neither waits, retries or sees one half written.
 */
#ifndef BATON_DAEMON_MONITOR_BOARD_H
#define BATON_DAEMON_MONITOR_BOARD_H

#include <stdatomic.h>

#include "member/statistics.h"

#define BOARD_FRESH 4U /* beside the spare's number: the reader has not had it */

struct board {
    struct statistics sheets[3];
    unsigned writing;
    unsigned reading;
    atomic_uint spare;
};

/* The board must be all zeros. */
static inline void board_init(struct board *board)
{
    board->reading = 1;
    atomic_init(&board->spare, 2);
}

static inline struct statistics *board_draft(struct board *board)
{
    return &board->sheets[board->writing];
}

static inline void board_publish(struct board *board)
{
    board->writing = atomic_exchange(&board->spare, board->writing | BOARD_FRESH) & ~BOARD_FRESH;
}

/* Good until the next call. */
static inline const struct statistics *board_read(struct board *board)
{
    if ((atomic_load(&board->spare) & BOARD_FRESH) != 0)
        board->reading = atomic_exchange(&board->spare, board->reading) & ~BOARD_FRESH;
    return &board->sheets[board->reading];
}

#endif
