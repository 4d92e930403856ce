/* The node's insides, shared by the files of this folder and read by the simulator's checks. */
#ifndef BATON_MEMBER_STATE_H
#define BATON_MEMBER_STATE_H

#include "consensus/lineage.h"
#include "consensus/replica.h"
#include "election/election.h"
#include "member/disk.h"
#include "member/member.h"
#include "member/members.h"
#include "member/meter.h"
#include "member/observer.h"
#include "member/producer_sync.h"
#include "member/reads.h"
#include "member/recovery.h"
#include "member/repair.h"
#include "member/reservations.h"
#include "member/session.h"
#include "member/steer.h"
#include "member/tunnel.h"
#include "member/verify.h"

/* The node's own messages, beside those of consensus/message.h. */
enum node_message_kind {
    MESSAGE_BEAT = MESSAGE_FIRST_FOREIGN,
    MESSAGE_TUNNEL_REQUESTS = 65,
    MESSAGE_TUNNEL_REPLIES = 66,
    MESSAGE_REPAIR_REQUEST = 67,
    MESSAGE_REPAIR_REPLY = 68,
    MESSAGE_VERIFY_REQUEST = 69,
    MESSAGE_VERIFY_REPLY = 70,
    MESSAGE_RECOVER = 71,
    MESSAGE_CONFIGURATION = 72,
    MESSAGE_PRODUCERS_REQUEST = 80,
    MESSAGE_PRODUCERS_REPLY = 81,
};

/* The latest meeting with a peer that ended in a refusal. */
struct refusal_note {
    int peer;
    uint64_t until_ns;
    uint64_t fork_until_ns; /* of the latest that was for a fork */
    struct error why;
};

struct member {
    struct member_settings settings;
    struct member_host host;
    struct fabric *fabric;
    struct replica replica;
    struct election election;
    struct disk disk;
    struct steering steering;
    struct reader reader;
    struct exporter exporter;
    struct repair repair;
    struct producer_sync producer_sync;
    struct scrub scrub;
    struct verification verification;
    struct recovery_order recovery;
    struct members members;
    struct observer observer;
    struct meter meter;
    uint8_t *batch; /* a private copy of the one being appended */

    uint16_t linked;
    uint32_t drops[MAX_MEMBERS]; /* of each peer's link, since it was last up */
    struct refusal_note refusal;
    bool stirred; /* something has happened that the chores should look at */
    enum member_life life;
    struct error failure;

    struct tunnel *tunnels[MAX_MEMBERS];
    uint16_t tunnels_busy; /* those with something to send or to serve */
    bool congested;        /* a tunnel found its link full, and nothing will say when it is not */
    uint64_t retractions;  /* the log's count, when last noticed */
    uint64_t origins;
    uint64_t latest_sender; /* the origin of the session that last had requests waiting */
    size_t turn;
    size_t session_count;
    struct member_session *sessions[MEMBER_MAX_SESSIONS];
    struct reservations reservations;
};

static inline uint64_t node_now(const struct member *node)
{
    return node->replica.now_ns;
}

static inline const struct membership *node_membership(const struct member *node)
{
    return &node->replica.log.history.membership;
}

static inline struct known_commit node_known_commit(const struct member *node)
{
    const struct log *log = &node->replica.log;
    uint64_t epoch = history_span_before(&log->history, log->commit.position).epoch;
    return (struct known_commit){log->commit.index, (uint32_t)epoch};
}

static inline bool node_send(struct member *node, int peer, const void *bytes, size_t length)
{
    return node->fabric->ops->send(node->fabric, peer, bytes, length);
}

/* `context` is the node. */
void node_note(void *context, const char *format, ...) __attribute__((format(printf, 2, 3)));

/* Ends the node for good: it takes no further part, and keeps its ring for the next run. */
void node_fail(struct member *node, const char *what, const char *why);

/* Rule 10: once committed records have left the log, drops all that was worked out from them. */
void node_notice_retraction(struct member *node);

void node_drop_link(struct member *node, int peer, const char *why);

/* The same, for a peer that has done nothing wrong. */
void node_end_link(struct member *node, int peer);

/* boot.c: fills in the replica's log and the disk's state from the store and the ring. */
int boot_recover(struct member *node, const struct member_memory *memory, struct error *error);

/* status.c */
void status_fill(const struct member *node, struct status_report *report);

/* Whether the status's trouble is this member's own, and not a peer's. */
bool status_is_troubled(const struct member *node);

/* Whether it has no leader because logs have forked: its own, or those that an election needs. */
bool status_is_halted_by_fork(const struct member *node);

/* Adds to `text` why there is no leader, or what ails this member or a peer. */
void status_tell_trouble(const struct member *node, char *text, size_t capacity);

#endif
