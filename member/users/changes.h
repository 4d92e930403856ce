/* What a leader writes for the users: a whole table for each change, and again as the log grows. */
#ifndef BATON_MEMBER_USERS_CHANGES_H
#define BATON_MEMBER_USERS_CHANGES_H

#include "consensus/proposal.h"
#include "member/handover.h"
#include "member/users/table.h"

struct user_changes {
    struct context *context;
    const struct handover *handover;
    const struct users_table *table;
    struct users draft;
};

/* A REQUEST_USER, as asked through member `via`. It is untrusted. False if it has to wait. */
bool user_changes_take(struct user_changes *changes, const struct user_body *body,
                       struct slice payload, int via, struct proposal *proposal);

/* After the table, on any member. */
void user_changes_tend(struct user_changes *changes);

#endif
