/* The cluster under test, scratch or live, as each of its members sees it. */
#ifndef BATON_CLI_FAILOVER_SUBJECT_H
#define BATON_CLI_FAILOVER_SUBJECT_H

#include "cli/failover/plan.h"
#include "cli/failover/scratch.h"

struct subject {
    const struct plan *plan;
    struct scratch *scratch; /* NULL if the cluster is live */
    const struct config *config;
    struct baton *members[MAX_MEMBERS]; /* by index: a pinned handle, once it has answered */
};

struct reign {
    int leader;
    uint64_t epoch;
    uint64_t commit;
};

/* For a handle that is pinned to `member`, or that takes any if that is NO_MEMBER. */
struct baton_options subject_options(const struct subject *subject, int member);

/* Asks every member whether it takes faults. On a failure it has complained. */
enum exit_status subject_ask_leave(struct subject *subject);

/* Fails if a daemon of a scratch cluster has ended by itself. */
int subject_check(struct subject *subject, struct error *error);

/*
 * Waits until the cluster could take another fault: every member hears every other, follows one
 * leader, and has what was committed when that first was so.
 */
int subject_settle(struct subject *subject, struct reign *reign, struct error *error);

void subject_close(struct subject *subject);

#endif
