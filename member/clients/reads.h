/* Serves clients the committed log: from the ring while it is there, and else from the segments. */
#ifndef BATON_MEMBER_CLIENTS_READS_H
#define BATON_MEMBER_CLIENTS_READS_H

#include "member/clients/carried_reads.h"
#include "member/clients/detour.h"
#include "member/clients/rounds.h"
#include "member/disk/copy.h"
#include "member/disk/readahead.h"

/* All sessions share the buffers, so memory does not grow with their number. */
struct reads {
    struct context *context;
    struct member_sessions *sessions;
    struct rounds *rounds;
    struct detours *detours;
    struct copier *copier;
    struct readahead disk;
    bool expects_more;    /* a reader has been answered that will soon ask again */
    uint64_t last_origin; /* of the session that had it last, which then goes behind the others */
    struct carried_reads carried;
};

void reads_begin(struct reads *reads, struct member_session *session, const struct request *request,
                 struct slice payload);

/* For a read that waits until its client allows a larger reply. */
void reads_review_allowance(struct reads *reads, const struct member_session *session);

/* Answers the reads that can be, and starts the disk on the next. True while any waits. */
bool reads_tend(struct reads *reads);

/* After news of the cluster: tells those that follow the log if they can no longer do so. */
void reads_review(struct reads *reads);

void reads_read_done(void *owner, struct log_reader *reader);

#endif
