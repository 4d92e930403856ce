/*
 * One member's part in the protocol: every rule of docs/internals/protocol.md.
 *
 * A replica is told of events and of the time, and changes through these functions alone. Whatever
 * it needs done, it asks of `replica_io`, in the order that the rules demand. proposal.h has what a
 * leader does with requests, and persist.h what the disk is owed.
 *
 * The rules rest on three duties of its owner:
 * - It publishes the beat before a message other than a report or a nudge leaves (rule 9).
 * - After each message it calls replica_settle_members(), and ends the link with any peer whose
 * seat has changed, so that no vote counts for an index's next holder (rule 11).
 * - It sends no request of a client to a new epoch while an earlier one is unanswered.
 */
#ifndef BATON_CONSENSUS_REPLICA_H
#define BATON_CONSENSUS_REPLICA_H

#include "common/base/error.h"
#include "common/wire/view.h"
#include "consensus/identity.h"
#include "consensus/log.h"
#include "consensus/message.h"
#include "consensus/settings.h"

#define REPLICA_FEEDS 2

struct replica;
struct store;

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

/* The calls of storage/store.h that a start needs. They block, and are not used after it. */
struct replica_store {
    struct store *store;
    const struct store_found *found;
    enum store_result (*read)(struct store *store, struct log_point from, uint64_t limit,
                              void *buffer, size_t capacity, struct log_point *end);
    struct log_point (*segment_before)(const struct store *store, uint64_t bytes);
    enum store_result (*save_state)(struct store *store, const struct store_state *state);
    const char *(*error)(const struct store *store);
};

/* Starting. member/member.h says what the first two are for. */
int replica_check_not_removed(const struct store_found *found, struct error *error);
int replica_check_ring(const void *keep, const struct replica_store *store, struct error *error);

/* Works out what this member still has, and may claim. The owner keeps `view` current. */
struct replica *replica_open(const struct member_settings *settings,
                             const struct member_memory *memory, const struct replica_io *io,
                             const struct cluster_view *view, const struct replica_store *store,
                             struct error *error);
void replica_close(struct replica *replica);

/* Looking. */
struct replica_status {
    enum standing standing;
    int leader;        /* who has this member's grant, or NO_MEMBER */
    uint16_t granted;  /* the followers whose grants this leader has */
    uint16_t ahead;    /* those that refuse it theirs, since its recovery took a worse log */
    uint16_t disputed; /* those whose log and this one cannot both be right, while neither leads */
    uint64_t ceiling;
    uint64_t campaigns_lost; /* in a row, with no leader followed between */
    uint64_t campaign_ends_ns;
    bool may_lead;
    bool has_reserve;
    bool is_unlisted; /* a peer's list lacks this member, which has never been in one */
    bool is_removed;
    bool is_damaged;
    bool is_beyond_repair; /* a majority is alive, and none of it has had a good copy for long */
    struct log_point damaged_at;
};

struct replica_status replica_status(const struct replica *replica);
const struct log *replica_log(const struct replica *replica);
struct identity replica_identity(const struct replica *replica);

/* The epoch in which this member leads, or zero. */
uint64_t replica_leading_epoch(const struct replica *replica);

/* Whether it leads, and its epoch-start record has committed. */
bool replica_established(const struct replica *replica);

/* Whether it follows, or is about to, and lacks some of what the leader had at the grant. */
bool replica_is_catching_up(const struct replica *replica);

/* Rule 12: whether what this member holds as committed may be shown to readers. */
bool replica_may_serve(const struct replica *replica);

/* From here to the tail, the ring's bytes stay put until the next change to the replica. */
uint64_t replica_ring_start(const struct replica *replica);

/* Fills in all of a beat that the rules rest on. */
void replica_describe(const struct replica *replica, struct beat *beat);

/* Events. */
void replica_set_time(struct replica *replica, uint64_t now_ns);
void replica_receive(struct replica *replica, int peer, const void *bytes, size_t length);
void replica_written(struct replica *replica, int peer, uint64_t token);
void replica_write_failed(struct replica *replica, int peer);
void replica_fetched(struct replica *replica, size_t feed_index, bool found, struct log_point end);
void replica_peer_linked(struct replica *replica, int peer);
void replica_peer_lost(struct replica *replica, int peer);

/* A peer has left the cluster, and whoever next has its index is somebody else. */
void replica_peer_removed(struct replica *replica, int peer);

/* The view has taken in that beat. It `was_read` if it was not sent as news. */
void replica_on_beat(struct replica *replica, int peer, const struct beat *beat, bool was_read);

/* Work. All of it: every heartbeat, and after any news of peers. The own beat must be current. */
void replica_tend(struct replica *replica);

/* Only what follows from a disk's progress. False if there may be more to tend to. */
bool replica_advance(struct replica *replica);

/* A follower looks at its ring and its commit slot. True if either had news. */
bool replica_follow(struct replica *replica);

/* A follower asks to be told of the next commit at once. That holds for one commit and grant. */
void replica_await_commit(struct replica *replica);

/* A leader posts whatever each follower lacks and can take. Cheap if there is nothing. */
void replica_flush(struct replica *replica);

/* When replica_flush() next has a commit slot to write, if nothing else happens. */
uint64_t replica_flush_due_ns(const struct replica *replica);

/* Rule 1: campaigns in an epoch above `seen`, if this member may. */
void replica_campaign(struct replica *replica, uint64_t seen, bool for_handover);

/* Leaves the member a follower whose ring nobody may write, and whose tail is the true one. */
void replica_withdraw(struct replica *replica, const char *why);

/*
 * Call it every heartbeat. True if this leader has yet to do all that it had to when this last
 * gave false, unless that waits on a follower that is catching up.
 */
bool replica_is_stalled(struct replica *replica);

/* How far this leader has posted its log to a follower whose grant it has. */
uint64_t replica_follower_reach(const struct replica *replica, int peer);

/* A handover: appends should wait once the successor is near, and until it has been asked. */
bool replica_follower_is_near(const struct replica *replica, int peer);
bool replica_hand_over(struct replica *replica, int peer);
void replica_end_handover(struct replica *replica);

/* Rule 11: puts a list into effect that has committed, and gives the newest of those. */
const struct configuration *replica_settle_members(struct replica *replica);

/* Rules 11 and 12: takes in the list that a peer says is committed, if it may. */
void replica_hear_of(struct replica *replica, struct identity peer,
                     const struct configuration *configuration);

/* A leader's own proposals: to promote a learner that has caught up, and to raise the level. */
void replica_promote_learner(struct replica *replica);
void replica_raise_level(struct replica *replica);

/* Rule 8: the stored record at `at` is bad. False if that is no news, or other places go first. */
bool replica_note_damage(struct replica *replica, struct log_point at);

/* Gives the next damaged place its turn. The two calls below are about the one that has it. */
void replica_next_damage(struct replica *replica);

/* A peer's log begins at `first`, inside `span`. True if the damage can so be stepped over. */
bool replica_skip_damage(struct replica *replica, struct log_point first, const struct span *span);

/* How many bytes of a peer's copy are this log's own, from the damage on. They must be patched in.
 */
size_t replica_take_copy(struct replica *replica, const void *bytes, size_t length);

/* The member has been asked to stop. */
void replica_leave(struct replica *replica);

#endif
