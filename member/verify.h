/* Reading the stored log back to find damage: all of it for `baton verify`, its end at start. */
#ifndef BATON_MEMBER_VERIFY_H
#define BATON_MEMBER_VERIFY_H

#include "member/disk.h"

enum scrub_stage {
    SCRUB_IDLE,
    SCRUB_READING,
    SCRUB_ANSWERING
};

/* This member's pass over its own log. */
struct scrub {
    enum scrub_stage stage;
    int asker; /* NO_MEMBER for the pass at start */
    uint64_t id;
    struct log_point cursor;
    struct log_point goal; /* the log must pass through here */
    uint64_t end;          /* and is read on to here, as far as it is still stored */
    uint64_t cuts;         /* the log's count when the cursor was set */
    uint64_t mended_before;
    uint64_t read_at_ns;
    uint64_t give_up_ns;
    bool damaged; /* the latest read found the cursor's record bad */
    struct member_verdict verdict;
    struct disk_job job;
};

/* A client's request, waiting for every member's verdict. */
struct verification {
    struct member_session *session;
    uint64_t id;
    uint16_t awaited;
    uint64_t through;
    struct member_verdict verdicts[MAX_MEMBERS];
};

void verify_start_up(struct member *node, struct log_point from);
void verify_begin(struct member *node, struct member_session *session);
void verify_forget(struct member *node, const struct member_session *session);
void verify_receive(struct member *node, int peer, const void *bytes, size_t length);
void verify_peer_lost(struct member *node, int peer);
void verify_tend(struct member *node);

#endif
