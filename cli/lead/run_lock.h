/*
 * Keeps apart the runs of one command that different `baton lead` processes start, as when one is
 * restarted while its command is still stopping. Both runs would have the same epoch, so no fence
 * could tell them apart. Among hosts the leader's reservations decide, and on one host this lock.
 *
 * The lock is an abstract socket's name. So it ends with its holder, there is no file that could be
 * deleted or replaced, and the kernel says who has it.
 */
#ifndef BATON_CLI_LEAD_RUN_LOCK_H
#define BATON_CLI_LEAD_RUN_LOCK_H

#include <sys/types.h>

#include "common/wire/reservation.h"

#define RUN_LOCK_AGAIN (-1)

struct run_lock {
    uint64_t command; /* a hash */
    int fd;           /* listens if the lock is ours, or is connected to its holder; or -1 */
    pid_t holder;     /* that holder, or zero */
    int member;       /* for whom it has the lock */
    int unanswered;   /* tries in a row */
};

/* Its host is as much of this one as shares the lock: a container counts as another. */
struct reservation run_reservation(char *const *words);

/* Here the same command is the same words, user, working folder and $BATON_HOSTS. */
void run_lock_init(struct run_lock *lock, char *const *words);

/*
 * Gives zero if the caller may now run the command for `member`, or else the process that is
 * running it, or RUN_LOCK_AGAIN if that is not known yet. Never blocks.
 */
pid_t run_lock_take(struct run_lock *lock, int member);

void run_lock_release(struct run_lock *lock);

#endif
