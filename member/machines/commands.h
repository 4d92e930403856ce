/* The leader's side of the key store: clients' commands and questions, and the store's duties. */
#ifndef BATON_MEMBER_MACHINES_COMMANDS_H
#define BATON_MEMBER_MACHINES_COMMANDS_H

#include "member/handover.h"
#include "member/machines/applier.h"
#include "member/machines/registrar.h"

struct commands {
    struct context *context;
    struct applier *applier;
    const struct handover *handover;
    uint8_t *copy;         /* of the one being taken, which its client could still change */
    uint64_t pending_cost; /* at least what those that are yet to be applied will add */
    uint64_t older_cost;   /* the part of that which is of those before this number: */
    uint64_t older_end;
    uint64_t held_until_ns; /* a fenced append waits for those in the log, so no more go in */
    uint64_t due_ns;        /* for commands_tend() */
};

enum keys_state {
    KEYS_UNUSED,
    KEYS_NOT_READY,
    KEYS_READY,
    KEYS_STRANDED,
};

/* For a leader. */
enum keys_state commands_state(const struct commands *commands);

/* The requests are untrusted. False if one has to wait. */
bool commands_take(struct commands *commands, const struct request *request, struct slice payload,
                   struct proposal *proposal);
bool commands_take_question(struct commands *commands, const struct keys_body *body,
                            struct proposal *proposal);

/* After the applier, on any member: begins a leader's term, and appends its duties. */
void commands_tend(struct commands *commands);

#endif
