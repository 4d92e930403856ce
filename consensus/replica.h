/*
 * One member's part in the protocol: votes, grants, replication and commit. The rules that the
 * comments cite are in docs/protocol.md.
 *
 * A replica is told of events and of the time. Whatever it needs done, it asks of `replica_io`,
 * in the order that the rules demand; it does no I/O itself.
 */
#ifndef BATON_CONSENSUS_REPLICA_H
#define BATON_CONSENSUS_REPLICA_H

#include "common/wire/member.h"
#include "consensus/identity.h"
#include "consensus/log.h"
#include "consensus/message.h"

#define REPLICA_FEEDS 2

/* All but fetch(), random() and note() mean what they do in fabric/fabric.h. */
struct replica_io {
    void *context;
    bool (*send)(void *context, int peer, const void *bytes, size_t length);
    bool (*ask)(void *context, int peer, struct ticket *request);
    bool (*grant)(void *context, int peer, const struct ticket *request, struct ticket *answer);
    bool (*accept)(void *context, int peer, const struct ticket *answer);
    void (*revoke)(void *context);
    void (*abandon)(void *context, int peer);
    bool (*write)(void *context, int peer, const struct piece *pieces, size_t count,
                  uint64_t token);
    /* Reads stored records into that feed's buffer, then calls replica_fetched(). */
    void (*fetch)(void *context, size_t feed, struct log_point from, uint64_t limit);
    uint64_t (*random)(void *context);
    void (*note)(void *context, const char *format, ...) __attribute__((format(printf, 2, 3)));
};

/* A write that has been posted and is not yet complete. */
struct flight {
    uint64_t end;   /* the log position that the follower holds once it is */
    uint64_t round; /* the latest read round when it was posted */
    uint64_t posted_ns;
};

enum follower_state {
    FOLLOWER_UNGRANTED,
    FOLLOWER_ASKED,
    FOLLOWER_GRANTED
};

/* What a leader knows of one follower. */
struct follower {
    enum follower_state state;
    uint64_t grant_id;
    uint64_t ask_at_ns;
    uint64_t window_epoch; /* around which to send spans; zero for the latest */
    uint64_t ring_bytes;
    bool ring_counts; /* rule 5: a completed write counts, and not only a sync */

    struct log_point next; /* where its next write begins */
    uint64_t match;        /* its completed writes reach this far */
    uint64_t stored;
    uint64_t synced;
    uint64_t nudged;
    uint64_t asked_to_sync;
    uint64_t slot_commit;
    uint64_t slot_at_ns;
    uint64_t posted_round;
    uint64_t confirmed_round;

    struct feed *feed; /* while it has one, its writes come from there and not from the ring */
    uint64_t fetch_at_ns;
    uint64_t posted; /* tokens: flights above `completed`, up to this one, are outstanding */
    uint64_t completed;
    struct flight flights[MAX_WRITES_IN_FLIGHT];
};

enum feed_state {
    FEED_FREE,
    FEED_READING,
    FEED_READY,
    FEED_WRITING
};

/* A buffer through which a follower that has fallen off the ring is fed from the segments. */
struct feed {
    enum feed_state state;
    int peer; /* NO_MEMBER once the follower has no use for it */
    uint8_t *bytes;
    struct log_point end;
};

/* The grant that a follower has open on its own ring. */
struct open_grant {
    int writer;
    uint64_t epoch;
    uint64_t id;
    uint64_t reported_stored;
    uint64_t reported_synced;
    bool reported_ring_counts;
};

/* What the replica needs to have on disk. Claims rise only once it is there, and fall at once. */
struct claims {
    enum standing standing;
    bool in_doubt;       /* rule 8: of whether the damaged end of its log had been acknowledged */
    uint64_t cluster_id; /* zero until this member knows of something committed */
    struct runs runs;
};

struct replica {
    struct replica_io io;
    int self;
    bool durable;
    uint64_t heartbeat_ns;
    uint64_t timeout_ns;
    const struct commit_slot *slot;
    struct log log;

    uint32_t highest_level;

    /* The owner keeps these current. */
    uint64_t now_ns;
    uint32_t saved_configuration; /* synced: the version of a committed list of members */
    uint64_t ceiling;             /* synced: no promise may exceed it */
    bool can_save_ring; /* rule 8: a clean stop would, and a restart would notice its loss */
    uint16_t alive;
    uint16_t forked;
    int backed; /* the live leader or candidate that this member stands by, or NO_MEMBER */

    struct claims claims;
    enum standing standing;       /* in force */
    enum standing saved_standing; /* the most that a restart could find */
    struct sighting saved_run;
    uint16_t sighted_by; /* the peers that have said, on this link, which run they last saw */
    uint16_t disputed;   /* those whose log and ours cannot both be right, while neither leads */

    enum role role;
    struct open_grant grant;
    bool has_recovery_goal; /* rule 8: the tail named in a grant request, to be synced */
    uint64_t recovery_goal;
    uint64_t recovery_epoch; /* rule 10: the latest such campaign that had this member's vote */

    /* As a candidate. */
    uint16_t votes;
    uint16_t refusals;
    uint16_t doubters;
    uint16_t awaited; /* rule 10: the votes that are needed beside a majority */
    uint64_t campaign_ends_ns;
    uint64_t campaigns_lost; /* in a row, with no leader followed between */

    /* As a leader. */
    struct log_point epoch_start;
    struct log_rank inherited;
    uint64_t entries_from; /* none is appended until the commit has reached this */
    uint64_t ring_start;   /* its own ring holds nothing before this */
    uint64_t round;        /* counts linearizable reads */
    uint64_t grant_ids;
    int successor; /* has been asked to campaign, or NO_MEMBER */
    int last_fed;
    uint64_t fed; /* counts completed writes from the segments */
    uint16_t granted;
    struct follower followers[MAX_MEMBERS];
    struct feed feeds[REPLICA_FEEDS];
};

/* Completes a replica whose settings, io and log have been filled in. Each feed is a write span. */
void replica_start(struct replica *replica, uint8_t *feed_area);

static inline uint64_t replica_promise(const struct replica *replica)
{
    return replica->log.keep.promise;
}

/* Rule 5: whether entries may be acknowledged that this member holds only in its ring. */
static inline bool replica_ring_counts(const struct replica *replica)
{
    const struct keep *keep = &replica->log.keep;
    return !replica->durable && replica->can_save_ring && !keep->base_owed &&
           keep->aside.label == 0;
}

/* Rule 12: whether what this member holds as committed may be shown to readers. */
static inline bool replica_may_serve(const struct replica *replica)
{
    return replica->standing != STANDING_FORKED && replica->disputed == 0;
}

/* Rule 11: those over whom majorities are counted. A leader need not be among them. */
static inline uint16_t replica_voters(const struct replica *replica)
{
    return replica->log.history.membership.latest.voters;
}

/* A voter may, until it knows that its removal has committed: its log could be the only best one.
 */
static inline bool replica_may_lead(const struct replica *replica)
{
    return has_member(replica_voters(replica) | replica->log.history.membership.settled.voters,
                      replica->self);
}

/* Who may write this member's ring. */
static inline int replica_writer(const struct replica *replica)
{
    return replica->role == ROLE_LEADER ? replica->self : replica->grant.writer;
}

/* Whether this member leads, and its epoch-start record has committed. */
static inline bool replica_established(const struct replica *replica)
{
    return replica->role == ROLE_LEADER &&
           replica->log.commit.position > replica->epoch_start.position;
}

/* From here to the tail, the ring's bytes stay put until the next call on the replica. */
uint64_t replica_ring_start(const struct replica *replica);

/* Events. */
void replica_receive(struct replica *replica, int peer, const void *bytes, size_t length);
void replica_written(struct replica *replica, int peer, uint64_t token);
void replica_write_failed(struct replica *replica, int peer);
void replica_peer_lost(struct replica *replica, int peer);
void replica_fetched(struct replica *replica, size_t feed_index, bool found, struct log_point end);

/* Timed work: retries, deadlines and reports. Call it every heartbeat and after any event. */
void replica_tend(struct replica *replica);

/* A follower looks at its ring and its commit slot. True if either had news. */
bool replica_follow(struct replica *replica);

/* Rule 7. False, with nothing changed, if `epoch` is above the ceiling. */
bool replica_raise_promise(struct replica *replica, uint64_t epoch);

/* Rule 1: campaigns in an epoch above `seen`, if this member may. */
void replica_campaign(struct replica *replica, uint64_t seen, bool for_handover);

/* Rule 10: the same by an operator's order, whatever this member and its voters may have lost. */
void replica_recover(struct replica *replica, uint64_t seen);

/* Whether this member campaigns or leads in a recovery that has yet to commit. */
bool replica_is_recovering_cluster(const struct replica *replica);

/* Leaves the member a follower whose ring nobody may write, and whose tail is the true one. */
void replica_withdraw(struct replica *replica, const char *why);

struct identity replica_identity(const struct replica *replica);

/* Rule 11: takes in a committed list that identity_judge_list() has let through. */
void replica_learn_members(struct replica *replica, const struct configuration *configuration,
                           uint64_t cluster_id);

/* Rules 8, 9 and 13: gives up all but that much, if this member claims more. */
void replica_lower_standing(struct replica *replica, enum standing standing);

/* Rule 9: it has heard from everybody, and takes their highest promise. False if it cannot yet. */
bool replica_leave_blank(struct replica *replica, enum standing standing, uint64_t promise);

/*
 * Rule 8: makes this member recovering. Once that is on disk, it sets aside the records from `at`
 * on, and gives true. Only an operator may have it do so `even_committed`.
 */
bool replica_give_up_from(struct replica *replica, struct log_point at, bool even_committed);

/* The owner is about to save `claims`, and has saved those. */
void replica_saving(struct replica *replica);
void replica_saved(struct replica *replica, const struct claims *claims);

/* Rule 13: tells a peer which of its runs this member saw last. */
void replica_show_sighting(struct replica *replica, int peer);

/* The peers whose sightings are accounted for on disk, and that may so note `saved_run`. */
uint16_t replica_sightings_taken(const struct replica *replica);

/* The rest are for a leader. Appends give false if the ring has no room now. */
bool replica_append(struct replica *replica, struct record *record, struct slice payload);
bool replica_has_room(const struct replica *replica, uint64_t entry_bytes);
bool replica_append_trim(struct replica *replica, uint64_t oldest_index);

/*
 * Rule 11. Once the first gives true, the second may be given the latest list with one member
 * added as a learner, promoted or removed. The first asks for any sync that it is waiting for.
 */
bool replica_may_change_members(struct replica *replica);
bool replica_append_members(struct replica *replica, struct configuration *configuration);

/* Rule 14: proposes a level that every member knows, if it is above the one in force. */
void replica_raise_level(struct replica *replica, uint64_t level);

/* Posts whatever each follower lacks and can take. */
void replica_flush(struct replica *replica);

/* When replica_flush() next has a commit slot to write, if nothing else happens. */
uint64_t replica_flush_due_ns(const struct replica *replica);

/* How far a majority has synced. */
uint64_t replica_majority_synced(const struct replica *replica);

/* Rule 6. A read is linearizable once the round that began after it is confirmed. */
uint64_t replica_begin_round(struct replica *replica);
bool replica_round_confirmed(const struct replica *replica, uint64_t round);

/* Asks `peer` to campaign, if it holds the whole log and all is committed. True if asked. */
bool replica_hand_over(struct replica *replica, int peer);

#endif
