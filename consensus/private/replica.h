/* The replica's state. Only this folder and its tests see it. */
#ifndef BATON_CONSENSUS_PRIVATE_REPLICA_H
#define BATON_CONSENSUS_PRIVATE_REPLICA_H

#include "common/base/mutation.h"
#include "consensus/persist.h"
#include "consensus/proposal.h"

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
    uint64_t awaited; /* as in its report, until it has been told */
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
    uint64_t tail; /* the leader's, when it asked */
    uint64_t reported_stored;
    uint64_t reported_synced;
    bool reported_ring_counts;
    uint64_t awaited; /* see struct report */
    uint64_t reported_awaited;
};

/* The work that a leader had at some heartbeat. */
struct backlog {
    uint64_t epoch;
    uint64_t tail;
    uint64_t sync_wanted;
    uint64_t round;
    uint64_t fed;
};

/* Rule 10: an operator's, while it is with this member. */
struct recovery_order {
    uint64_t until_ns; /* zero if there is none */
    uint64_t retry_at_ns;
    uint64_t above;      /* the epoch is to be above this, so all must first raise their ceilings */
    uint32_t hops;       /* how often it may still be passed on to a member with a better log */
    bool is_source;      /* whatever the ranks say: the best by them lacks what is committed here */
    uint64_t shown_last; /* the last entry of the log that the operator was shown */
};

/* A bad record in the segments. So many places are known at once, and are asked for in turn. */
#define DAMAGE_NOTES 4

struct damage {
    bool found;
    struct log_point at;
    struct span span;  /* of the bad record */
    uint16_t asked;    /* the peers that are alive */
    uint64_t since_ns; /* when it was found, or the last of them came */
    uint64_t refusals; /* since then */
};

/* An encoded table of producers, as it was at a committed point. */
struct table_copy {
    uint8_t *bytes;
    uint64_t length;
    struct table_origin origin;
    struct log_point at;
    uint64_t epoch; /* of the record that ends there */
    uint64_t until_ns;
};

struct table_exchange {
    struct table_origin origin; /* this member's own, of which the next two speak */
    uint16_t no_better;
    uint16_t tried; /* in vain, in this round */
    uint64_t next_round_ns;

    bool fetching;
    int peer;
    uint64_t fetch_id;
    uint64_t received;
    struct table_copy fetched;

    uint16_t borrowers;
    struct table_copy lent[MAX_MEMBERS];
};

/* Tells one version of the history from another. */
struct history_stamp {
    uint64_t changes;
    uint64_t oldest_index;
    uint64_t commit;
};

/* A trim that may be unable to commit. */
struct asked_trim {
    uint64_t oldest_index;
    uint64_t until_ns;
    uint64_t retractions; /* the log's count then: after another, the index names something else */
};

/* The same for the dropping of a machine. */
struct asked_drop {
    uint64_t machine_id;
    uint64_t until_ns;
    uint64_t tell_at_ns; /* the peers again */
};

struct replica {
    struct replica_io io;
    const struct cluster_view *view;
    int self;
    bool durable;
    bool awaits_secret;
    uint32_t highest_level;
    uint64_t max_entry_bytes;
    uint64_t heartbeat_ns;
    uint64_t timeout_ns;
    uint64_t now_ns;
    const struct commit_slot *slot;
    struct log log;

    enum role role;
    enum standing standing; /* in force */
    bool can_save_ring;     /* rule 8: a clean stop would, and a restart would notice its loss */
    struct open_grant grant;
    uint16_t sighted_by;      /* the peers that have said, on this link, which run they last saw */
    uint16_t once_sighted_by; /* or on an earlier link */
    uint16_t disputed;
    bool has_recovery_goal; /* rule 8: the tail named in a grant request, to be synced */
    uint64_t recovery_goal;
    uint64_t write_losses;   /* that the fabric has counted, and this member has heeded */
    uint64_t recovery_epoch; /* rule 10: the latest such campaign that had this member's vote */

    /* As a candidate. */
    uint16_t votes;
    uint16_t refusals;
    uint16_t doubters;
    uint16_t awaited; /* rule 10: the votes that are needed beside a majority */
    uint64_t campaign_ends_ns;
    uint64_t campaigns_lost;

    /* As a leader. */
    struct log_point epoch_start;
    struct log_rank inherited;
    uint64_t entries_from; /* none is appended until the commit has reached this */
    uint64_t ring_start;   /* its own ring holds nothing before this */
    uint64_t round;        /* counts linearizable reads */
    uint64_t flush_at_ns;  /* until then no follower lacks anything; an event lowers it to zero */
    uint64_t news_at_ns;   /* or to this, if it is only a commit of which they are to hear */
    bool has_settled_in;   /* it has been tended since its first commit */
    uint64_t grant_ids;
    int successor; /* has been asked to campaign, or NO_MEMBER */
    int last_fed;
    uint64_t fed; /* counts completed writes from the segments */
    uint64_t led_from_ns;
    uint16_t granted;
    uint16_t ahead;     /* the peers that last refused a grant because their log is better */
    uint16_t spared;    /* and those that have refused with GRANT_WOULD_RESTART */
    bool ring_was_full; /* since the last heartbeat */
    struct backlog backlog;
    uint8_t *batch; /* a private copy of the one being appended */
    struct feed feeds[REPLICA_FEEDS];
    struct follower followers[MAX_MEMBERS];

    /* What is to be on disk, and what is. Claims rise only once it is there, and fall at once. */
    struct store_state claims;
    struct store_state saved;
    enum standing saved_standing; /* the most that a restart could find */
    bool is_saving;
    bool is_saving_ring_only;
    bool has_reserve;
    bool knows_headroom;
    struct history_stamp copied_history; /* by the copy under way */
    struct history_stamp saved_history;
    uint64_t
        trimming_ahead; /* the oldest index to keep, if the disk was full when the copy began */
    uint64_t released;  /* trim_released(), when the latest copy began */
    uint64_t run_ends_ns;
    uint64_t run_synced; /* how far the log was synced when this run was counted */

    /* Rule 9: since all were heard, has been read once, and twice. The first may have begun
     * earlier. */
    uint16_t read_once_more;
    uint16_t heard_again;
    bool is_unlisted;
    bool is_leaving;
    struct asked_trim asked_trim;
    struct asked_drop asked_drops[MAX_MACHINES]; /* several may hold the same segments */
    struct recovery_order order;
    struct damage damage[DAMAGE_NOTES];
    size_t damage_turn; /* a note that is in use, if any is */
    struct table_exchange tables;
};

static inline uint64_t replica_promise(const struct replica *replica)
{
    return replica->log.keep.promise;
}

/* Rule 5: whether entries may be acknowledged that this member holds only in its ring. */
static inline bool replica_ring_counts(const struct replica *replica)
{
    const struct keep *keep = &replica->log.keep;
    return ((!replica->durable && replica->can_save_ring) || MUTATED("unsynced-counts-on-disk")) &&
           !keep->base_owed && keep->aside.label == 0;
}

/* Rule 11: those over whom majorities are counted. A leader need not be among them. */
static inline uint16_t replica_voters(const struct replica *replica)
{
    return replica->log.history.membership.latest.voters;
}

/*
 * Whoever needs this member's vote gets none if its log is the only best, so then it must stand
 * itself. That goes for a voter until its removal has committed, and for a learner whose promotion
 * is in a peer's log only.
 */
static inline bool replica_may_lead(const struct replica *replica)
{
    const struct configuration *settled = &replica->log.history.membership.settled;
    return has_member(replica_voters(replica) | settled->voters, replica->self) ||
           (has_member(settled->members & view_peers_voters(replica->view), replica->self) &&
            !MUTATED("learner-never-leads"));
}

/* Who may write this member's ring. */
static inline int replica_writer(const struct replica *replica)
{
    return replica->role == ROLE_LEADER ? replica->self : replica->grant.writer;
}

static inline bool replica_in_doubt(const struct replica *replica)
{
    return replica->claims.doubts != 0;
}

#endif
