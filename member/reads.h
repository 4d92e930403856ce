/* Serves clients the committed log: from the ring while it is there, and else from the segments. */
#ifndef BATON_MEMBER_READS_H
#define BATON_MEMBER_READS_H

#include "common/wire/session.h"
#include "member/disk.h"

struct read_request {
    bool waiting;
    bool no_wait;
    struct read_terms terms;
    bool terms_met;
    struct lineage met_in; /* they stay met for as long as the log has that */
    uint64_t from;
    uint64_t most; /* entries in the reply */
    uint64_t tag;
    uint64_t wants; /* the size of its first entry, if that was more than the client allowed */
    uint64_t retry_at_ns;
    uint64_t damaged_since_ns;
    struct log_point cursor; /* committed; where the last reply ended, to spare the next a seek */
    struct log_point split;  /* if that was inside a batch: its position, and its last index */
};

/* All sessions share one buffer, so memory does not grow with the number of readers. */
struct reader {
    struct disk_job job;
    struct member_session *session; /* for which the job reads, unless it has lost interest */
    uint8_t *buffer;
    bool is_filled;          /* with what the job read, for the session served last */
    bool wanted;             /* a waiting read was found to need the disk */
    uint64_t last_origin;    /* of the session served last, which then goes behind the others */
    uint64_t watch_until_ns; /* a follower looks at its ring often while somebody is reading */
};

void reads_begin(struct member *node, struct member_session *session, const struct request *request,
                 struct slice payload);

/* Answers the session's waiting read, if that can be done now. True if it got any further. */
bool reads_serve(struct member *node, struct member_session *session);

/* Starts the disk on the next waiting read that needs it. */
void reads_schedule(struct member *node);

/* Committed entries have been set aside: no cursor means anything any more. */
void reads_reset(struct member *node);

void reads_forget(struct member *node, const struct member_session *session);

#endif
