/*
 * Keeps apart the runs of one command that different `baton lead` processes start, as when one is
 * restarted while its command is still stopping. Both runs would have the same epoch, so no fence
 * could tell them apart.
 *
 * Processes that have the same lock file open take turns by it. Any others, as after that file was
 * deleted, count as being on different hosts, and among those the leader's reservations decide.
 */
#ifndef BATON_CLI_LEAD_RUN_LOCK_H
#define BATON_CLI_LEAD_RUN_LOCK_H

#include <sys/types.h>

#include "common/wire/reservation.h"

#define RUN_LOCK_FOLDER "/dev/shm"
#define RUN_LOCK_AGAIN (-1)

struct run_lock {
    int fd;      /* -1 if this user has no lock file, and then the process is a host of its own */
    off_t place; /* the command's bytes in it, one for each member */
    struct reservation reservation;
};

/* For the lock, the same command is the same words, working folder and $BATON_HOSTS. */
struct run_lock run_lock_open(const char *folder, char *const *words);

/*
 * Gives zero if the caller may now run the command for `member`, or else the process that is
 * running it, or RUN_LOCK_AGAIN if that cannot be told. Never blocks.
 */
pid_t run_lock_take(const struct run_lock *lock, int member);

/* The caller's death does this too. */
void run_lock_release(const struct run_lock *lock);

#endif
