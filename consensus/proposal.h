/* What a leader does with a request, and how the answer is found. */
#ifndef BATON_CONSENSUS_PROPOSAL_H
#define BATON_CONSENSUS_PROPOSAL_H

#include "common/wire/request.h"
#include "consensus/replica.h"

enum awaited {
    AWAIT_NOTHING,
    AWAIT_ENTRY,         /* the commit to reach position `until` */
    AWAIT_SYNCED_ENTRY,  /* and a majority to have synced that far */
    AWAIT_RECORD,        /* the commit to reach `until`, in this epoch */
    AWAIT_ROUND,         /* rule 6: a majority to confirm round `until` */
    AWAIT_CONFIGURATION, /* version `until` of the list of members to commit */
    /* These two are for the replica's owner to see to. */
    AWAIT_SUCCESSOR, /* another member to lead */
    AWAIT_OUTCOME,   /* the key store to apply command number `value` of this epoch */
};

/* The answer to a request, or to `count` consecutive appends, which holds once the wait is over. */
struct proposal {
    enum awaited awaits;
    uint16_t status;
    bool has_verdict; /* and an amount */
    uint32_t count;
    union {
        struct gaps gaps;
        struct kv_verdict verdict;
    };
    uint64_t value;
    uint64_t epoch;
    uint64_t until;
    uint64_t amount;
};

/* For a leader: whether an entry or a command of that length could be appended now. */
bool replica_has_room(const struct replica *replica, uint64_t entry_bytes);

/* An answer that needs no wait; and one that only a leader that is still one may give. */
struct proposal replica_answer(const struct replica *replica, enum reply_status status,
                               uint64_t value);
struct proposal replica_confirm(struct replica *replica, enum reply_status status, uint64_t value);

/*
 * For a leader. The requests are untrusted. False if one has to wait, with nothing done. An append
 * `is_fenced` if its token does not hold its lock at the log's tail.
 */
bool replica_take_append(struct replica *replica, const struct request *request,
                         struct slice payload, bool is_fenced, struct proposal *proposal);

/*
 * The quick way for a pipeline. `first` has just been taken, with that proposal, and `queued` are
 * the requests behind it. Adds as many to the proposal as plainly follow on, and gives their bytes.
 */
size_t replica_take_sequels(struct replica *replica, const struct request *first,
                            const uint8_t *queued, size_t length, struct proposal *proposal);

bool replica_take_barrier(struct replica *replica, const struct barrier_body *barrier,
                          struct proposal *proposal);
bool replica_take_trim(struct replica *replica, uint64_t oldest_index, struct proposal *proposal);

/* An addition or a removal, as asked through member `via`. A leader's own awaits a successor. */
struct proposal replica_take_change(struct replica *replica, const struct request *request,
                                    struct slice payload, int via);

enum fate {
    FATE_OPEN,
    FATE_KNOWN,    /* `reply` has it, perhaps for only the first of the appends */
    FATE_IN_DOUBT, /* the epoch is over, and a later one may yet tell */
};

/* `reply` comes with the proposal's own answer. */
enum fate replica_settle(const struct replica *replica, const struct proposal *proposal,
                         struct reply *reply);

/*
 * Rule 10, at any member: says whether a recovery is needed and possible, and whose log it takes.
 * It may give the order too.
 */
enum reply_status replica_ask_recovery(struct replica *replica, struct recover_body order,
                                       int *source);

#endif
