/* Rule 10: an operator's recovery, and following one that was made while this member was away. */
#ifndef BATON_DAEMON_NODE_GENERATION_H
#define BATON_DAEMON_NODE_GENERATION_H

#include "daemon/node/disk.h"
#include "election/beat.h"

enum generation_stage {
    GENERATION_SETTLED,
    GENERATION_PROPOSING,     /* waiting until a majority's ceilings are above a new generation */
    GENERATION_FOUNDING,      /* saving it, which this member will then lead */
    GENERATION_SETTING_ASIDE, /* leaving an old one */
    GENERATION_JOINING,       /* saving the newer one */
};

struct generation {
    enum generation_stage stage;
    uint64_t proposed;
    uint64_t propose_until_ns;
    uint64_t newest;   /* in any beat */
    bool saw_it_begin; /* its founder was seen in an older one, during this run */
    uint16_t seen;     /* the peers for which `last_seen` is set */
    uint64_t last_seen[MAX_MEMBERS];
    struct disk_job aside_job;
};

/* Some member is in that generation. If it is a newer one, this member will follow. */
void generation_hear_of(struct node *node, uint64_t number);

/* Notes a peer's generation. One of an older generation is made to look as if it had no log. */
void generation_see(struct node *node, int peer, struct beat *beat);

/* Advances a change of generation. While it gives true, the member takes no other part. */
bool generation_tend(struct node *node);

/* Says whether a recovery is needed and possible, and whose log it takes. `act` starts it. */
enum reply_status generation_request(struct node *node, bool act, int *best);
void generation_receive(struct node *node, const void *bytes, size_t length);

#endif
