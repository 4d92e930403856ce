/* All that a member shows to those who monitor it, as of one moment. */
#ifndef BATON_MEMBER_STATISTICS_H
#define BATON_MEMBER_STATISTICS_H

#include "common/wire/kv.h"
#include "common/wire/session.h"
#include "member/meter.h"

/* However short the heartbeat is, only news brings statistics sooner than this after the last. */
#define STATISTICS_GAP_NS MILLISECOND

struct statistics {
    uint64_t taken_ns; /* zero until the member has taken its first */
    struct status_report status;
    enum member_role role;
    bool leads;
    bool stopping;
    bool paused;    /* has just stood still, so it may not know yet that it was replaced */
    bool following; /* the leader may write its ring */
    bool caught_up;
    bool keys_current; /* the key store is not restoring, and has lately been up to date */
    bool troubled;     /* the status's trouble is this member's own, and not a peer's */
    bool disk_full;
    bool damaged;
    uint64_t commit_index; /* this member's own, as are the next */
    uint64_t last_index;
    uint64_t opaque_index; /* no entry above it has an IDMP id */
    uint64_t synced_index;
    uint64_t commit_position;
    uint64_t ring_bytes;
    uint64_t unstored_bytes;
    uint64_t sessions;
    struct known_commit known_commit;
    struct counts counts;
    int64_t revision;
    struct kv_summary keys;
    struct registry registry;
};

struct member;

void member_statistics(const struct member *member, struct statistics *statistics);

#endif
