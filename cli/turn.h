/*
 * Keeps apart the runs of one command that different `baton lead` processes start, as when one is
 * restarted while its command is still stopping. Both runs would have the same epoch, so no fence
 * could tell them apart. On one host they take turns, and among hosts the leader's reservations
 * decide.
 */
#ifndef BATON_CLI_TURN_H
#define BATON_CLI_TURN_H

#include <sys/types.h>

#include "common/wire/reservation.h"

struct turn {
    int locks; /* a descriptor */
    off_t place;
};

/* Its host is as much of this one as can take turns: a container counts as another. */
struct reservation turn_reservation(char *const *words);

/* Here the same command is the same words, user, working folder and $BATON_HOSTS. */
void turn_open(struct turn *turn, char *const *words);

/* Gives zero if the turn to run for `member` is now the caller's, or else who has it. */
pid_t turn_take(const struct turn *turn, int member);

/* The caller's death does this too. */
void turn_give_back(const struct turn *turn);

#endif
