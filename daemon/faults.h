/* The faults that `baton failover-test` asks for. */
#ifndef BATON_DAEMON_FAULTS_H
#define BATON_DAEMON_FAULTS_H

#include <uv.h>

#include "daemon/mailbox.h"

/* The protocol thread's. */
struct faults {
    bool allowed;
    struct mailbox *outbox;
    const atomic_bool *stop_wanted;
    enum injection planned;
    uint64_t duration_ns;
    uint64_t count;
};

/* Called from inside the member. False if the request is refused. */
bool faults_plan(struct faults *faults, enum injection kind, uint64_t duration_ns);

/* Carries out what is planned, once the answer is out. A freeze returns only at its end. */
void faults_strike(struct faults *faults);

/*
 * On the main thread, for a MAIL_CRASH. Once the loop has had a turn to pass the answer on, the
 * daemon runs its own program again in place: the kernel ends the other threads wherever they are,
 * leaves the crash marks and closes every socket and device, as after SIGKILL. The pid stays, so it
 * comes back with a supervisor or without one.
 */
void faults_crash_soon(uv_loop_t *loop, uint64_t down_ns);

/* The first thing in main(). After such a crash, it keeps the member down for the time asked. */
void faults_stay_down(char **argv);

#endif
