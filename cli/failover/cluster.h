/* The cluster under test, scratch or live, as each of its members sees it. */
#ifndef BATON_CLI_FAILOVER_CLUSTER_H
#define BATON_CLI_FAILOVER_CLUSTER_H

#include "cli/command.h"
#include "cli/failover/scratch.h"
#include "common/config/config.h"

enum fault {
    FAULT_KILL,
    FAULT_FREEZE,
    FAULT_TRANSFER,
    FAULT_ISOLATE,
    FAULT_KINDS
};

/* What the test is to do, from its command line and the hosts file. */
struct plan {
    struct config config;
    bool live;
    uint32_t open_flags; /* for every handle, as is the next */
    const char *user;
    enum fault faults[FAULT_KINDS]; /* taken in turn */
    size_t fault_count;             /* zero if only the lock drill runs */
    uint64_t rounds;
    int victim;            /* who leads when each fault strikes, or NO_MEMBER for whoever does */
    uint64_t rate;         /* entries a second */
    uint64_t surge;        /* entries that go at full speed from just before each fault */
    uint64_t pause_ns;     /* of undisturbed load before each fault */
    uint64_t request_ns;   /* how long one member may take to answer */
    uint64_t settle_ns;    /* how long the cluster may take to come back */
    const char *plot_path; /* or NULL */
    uint64_t contenders;   /* in the lock drill, or zero for none */
    uint64_t ttl_ns;       /* of their leases */
};

struct cluster {
    const struct plan *plan;
    struct scratch *scratch; /* NULL if the cluster is live */
    const struct config *config;
    struct baton *members[MAX_MEMBERS]; /* by index: a pinned handle, once it has answered */
};

struct leadership {
    int leader;
    uint64_t epoch;
    uint64_t commit;
};

/* For a handle that is pinned to `member`, or that takes any if that is NO_MEMBER. */
struct baton_options cluster_options(const struct cluster *cluster, int member);

/* Asks every member whether it takes faults. On a failure it has complained. */
enum exit_status cluster_check_faults_allowed(struct cluster *cluster);

/* Fails if a daemon of a scratch cluster has ended by itself. */
int cluster_check(struct cluster *cluster, struct error *error);

/*
 * Waits until the cluster could take another fault: every member hears every other, follows one
 * leader, and has what was committed when that first was so.
 */
int cluster_settle(struct cluster *cluster, struct leadership *leadership, struct error *error);

void cluster_close(struct cluster *cluster);

#endif
