/*
 * Asks the leader on a call's behalf, through any failover, and each command once. A failure
 * finishes the call. `done` comes only with an answer, and even if the call has ended by then.
 */
#ifndef BATON_PORTS_ETCD_LEADER_H
#define BATON_PORTS_ETCD_LEADER_H

#include "common/wire/kv_encode.h"
#include "ports/etcd/call.h"
#include "session/pipeline.h"

typedef void leader_done(struct call *call, const struct operation *operation);

void leader_open(void);
void leader_close(void);

/* The command lies in the call's arena. One that is not valid is not sent. */
void leader_command(struct call *call, struct kv_span command, leader_done *done);
void leader_order(struct call *call, struct kv_order order, leader_done *done);

void leader_question(struct call *call, enum keys_question question, int64_t lease,
                     leader_done *done);
void leader_transfer(struct call *call, int member, leader_done *done);

/* Whether a command's verdict is a failure, which has then finished the call. */
static inline bool leader_refused(struct call *call, const struct operation *operation)
{
    return call_fails(call, status_of_code(operation->outcome.verdict.code));
}

static inline int64_t leader_revision(const struct operation *operation)
{
    return (int64_t)operation->outcome.value;
}

/* Answers with a Done, or the verdict's failure. */
void leader_conclude(struct call *call, const struct operation *operation);

#endif
