/*
 * The notes that a member keeps beside its ring, outside the granted region. Like the ring they
 * outlive the process but not the host, so they can be written on the failover path.
 */
#ifndef BATON_CONSENSUS_KEEP_H
#define BATON_CONSENSUS_KEEP_H

#include "consensus/history.h"

/* Where a log begins: what a member needs in order to hold it without what came before. */
struct log_base {
    uint64_t cluster_id;
    struct log_point first;
    struct span span; /* of the record before `first` */
};

struct keep {
    /* The data folder names one of these while this ring is the one that belongs to it. */
    uint64_t run;
    uint64_t previous_run;
    uint64_t promise;
    struct log_point stored; /* the segments are valid up to here, and the ring from here on */
    struct log_point commit;
    uint64_t wipe_to;   /* a cut may have left records in the ring up to this position */
    uint64_t base_owed; /* nonzero: the segments are void, and are to start again at `base` */
    struct log_base base;
    uint64_t void_commit_index; /* how far the void segments were known to be committed */
};

#define KEEP_VERSION 1

/* Two copies are written in turn, so that a kill in mid-write leaves the one before. */
struct keep_copy {
    uint64_t checksum;
    uint64_t version;
    uint64_t sequence;
    struct keep keep;
};

struct keep_area {
    struct keep_copy copies[2];
};

/* The highest version that a copy claims. Every version keeps the first copy's in this place. */
uint64_t keep_version(const struct keep_area *area);

/* False if the area holds no keep of this version. */
bool keep_load(const struct keep_area *area, struct keep *keep);
void keep_save(struct keep_area *area, const struct keep *keep);

#endif
