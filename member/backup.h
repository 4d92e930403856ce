/* Hands a client the log's raw records, for `baton backup`. common/wire/backup.h has the messages.
 */
#ifndef BATON_MEMBER_BACKUP_H
#define BATON_MEMBER_BACKUP_H

#include "common/wire/backup.h"
#include "member/disk.h"

struct backup_request {
    bool waiting;
    struct backup_order order;
    uint64_t tag;
    uint64_t retry_at_ns;
    uint64_t damaged_since_ns;
    /* Where the last reply ended, and the log's count of cuts then. A client's word is no proof. */
    bool has_cursor;
    struct log_point cursor;
    uint64_t cuts;
    uint64_t hold_index; /* trims spare the segments from this entry on */
    uint64_t hold_until_ns;
};

/* All sessions share one buffer. */
struct exporter {
    struct disk_job job;
    struct member_session *session; /* for which the job reads, unless it has gone */
    uint64_t cuts;                  /* the log's count when the job began */
    uint8_t *buffer;                /* a backup_piece, then the log's write span */
};

void backup_begin(struct member *node, struct member_session *session,
                  const struct request *request, struct slice payload);

/* Answers the session's waiting request, or starts the disk on it, if that can be done now. */
void backup_serve(struct member *node, struct member_session *session);

void backup_forget(struct member *node, const struct member_session *session);

/* The oldest entry whose segment a running backup still needs, or UINT64_MAX. */
uint64_t backup_hold(const struct member *node);

#endif
