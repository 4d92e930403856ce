/* What a leader does with a REQUEST_MACHINE: for applications' machines, and for operators. */
#ifndef BATON_MEMBER_MACHINES_STEPS_H
#define BATON_MEMBER_MACHINES_STEPS_H

#include "member/machines/applier.h"
#include "member/machines/registrar.h"

struct machine_steps {
    struct context *context;
    const struct applier *applier;
    struct draft_snapshot turns[MAX_MACHINES];
};

/* The request is untrusted. False if it has to wait. */
bool steps_take(struct machine_steps *steps, const struct machine_body *body, struct slice payload,
                struct proposal *proposal);

#endif
