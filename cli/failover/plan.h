/* What a failover test is to do, from its command line and the hosts file. */
#ifndef BATON_CLI_FAILOVER_PLAN_H
#define BATON_CLI_FAILOVER_PLAN_H

#include "cli/command.h"
#include "common/config/config.h"

enum fault {
    FAULT_KILL,
    FAULT_FREEZE,
    FAULT_TRANSFER,
    FAULT_ISOLATE,
    FAULT_KINDS
};

extern const char *const fault_names[FAULT_KINDS];

struct plan {
    struct config config;
    bool live;
    uint32_t open_flags;            /* for every handle */
    enum fault faults[FAULT_KINDS]; /* taken in turn */
    size_t fault_count;
    uint64_t rounds;
    int victim;            /* who leads when each fault strikes, or NO_MEMBER for whoever does */
    uint64_t rate;         /* entries a second */
    uint64_t pause_ns;     /* of undisturbed load before each fault */
    uint64_t request_ns;   /* how long one member may take to answer */
    uint64_t settle_ns;    /* how long the cluster may take to come back */
    const char *plot_path; /* or NULL */
};

extern const struct flag plan_flags[];

/* Has complained if it returns false. */
bool plan_read(struct plan *plan, const struct invocation *invocation);

#endif
