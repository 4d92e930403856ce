/* The faults that `baton failover-test` asks for, as the protocol thread sees them. */
#ifndef BATON_DAEMON_FAULTS_H
#define BATON_DAEMON_FAULTS_H

#include "daemon/mailbox.h"

struct faults {
    bool allowed;
    struct mailbox *outbox;
    const atomic_bool *stop_wanted;
    enum injection planned;
    uint64_t duration_ns;
    uint64_t count;
};

/* Called from inside the node. False if the request is refused. */
bool faults_plan(struct faults *faults, enum injection kind, uint64_t duration_ns);

/* Carries out what is planned, once the answer is out. A freeze returns only at its end. */
void faults_strike(struct faults *faults);

#endif
