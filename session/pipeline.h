/*
 * A session's leader requests, from submission until the caller collects their outcomes.
 *
 * Operations are numbered, and five counters cut them into runs:
 *
 *   collected  <=  settled  <=  answered  <=  sent  <=  submitted
 *           final        set back      in flight    waiting
 *
 * Only the oldest unsettled operation can get its outcome. Once an attempt comes to nothing,
 * nothing is sent until all answers are in. Then all that is unsettled is sent again, and the
 * leader finds the appends that it already has (common/wire/request.h).
 */
#ifndef BATON_SESSION_PIPELINE_H
#define BATON_SESSION_PIPELINE_H

#include "common/base/mutation.h"
#include "session/link.h"

/* One request, through all its attempts. Its memory is the caller's. */
struct operation {
    /* The caller sets these. An append without an opaque id is given its producer and sequence. */
    struct request request;
    union {
        const void *payload;
        uint64_t held_at; /* once it is added to a pipeline with a held ring */
    };
    void *context;
    uint16_t entries;     /* that an append adds */
    bool needs_no_leader; /* it is worth sending even to a member that shows none */

    bool maybe_done; /* an attempt may have been done, or may yet be */
    uint64_t deadline_ns;
    uint64_t queued_at; /* the position of its frame in the request queue */

    /*
     * The final answer, or one of these in its place. REPLY_RETRY and REPLY_FORKED: it was given
     * up, and not done. REPLY_UNKNOWN: it may have been done. An append with any other failure is
     * not in the log and never will be; for another kind, `maybe_done` says what a refusal is
     * worth.
     */
    struct reply outcome;
    struct failure failure; /* unless it succeeded */
    struct failure doubt;   /* why `maybe_done` */
};

struct pipeline_options {
    struct operation **slots; /* room for all that are not collected */
    uint64_t slot_count;      /* a power of two */
    uint32_t max_owed;        /* answers that fit the reply queue. Zero for SESSION_MAX_IN_FLIGHT */
    uint64_t producer;        /* random, and not zero */

    /*
     * With this ring, a payload is written straight to the member's queue, and lives there until
     * it is answered. It is copied here only if it has to wait, or to go again. Without it, the
     * caller keeps each payload until it collects the outcome.
     */
    struct ring held;

    /*
     * The operations are those of many clients, so one's failure must not cost the others.
     * Otherwise they are one writer's: the writes behind one that fails fail too, and nothing is
     * submitted behind an unsettled request of another kind. A command's verdict is no failure.
     */
    bool independent;

    /*
     * Or NULL. An opaque id is its client's, which may have sent it through another member too, so
     * only the caller can date it. This may raise the date, while no attempt from here can be in
     * the log.
     */
    void (*redate)(struct operation *operation);
};

struct pipeline {
    struct pipeline_options options;
    uint64_t collected, settled, answered, sent, submitted;
    uint64_t flushed; /* operations from here on have no deadline, and no member can see them */
    uint64_t held_end;
    uint64_t sequence;
    uint64_t command_sequence;
    uint64_t failed_end; /* new appends fail until `collected` gets here */

    uint32_t sequenced_in_flight;
    uint32_t commands_in_flight;
    uint32_t opaque_in_flight;
    uint32_t abandoned; /* answers that are owed, ahead of all others, for what was given up */
    uint32_t window;    /* the most to have in flight */
    bool oldest_failed; /* it settles, with the appends behind it, once all answers are in */
    bool gap_in_flight; /* appends are being turned back only for a refused one before them */
    bool turned_back;   /* a leader has said to try again, for a reason of its own */
};

void pipeline_init(struct pipeline *pipeline, struct pipeline_options options);

/* Takes an operation that fits. It may be written to `link` already, but is not published. */
void pipeline_add(struct pipeline *pipeline, struct link *link, struct operation *operation);

/* Starts the new operations' time. Those written to `link` are published, or else taken back. */
void pipeline_flush(struct pipeline *pipeline, struct link *link, bool publish,
                    uint64_t deadline_ns);

/* Sends as many waiting operations as it may. */
void pipeline_send(struct pipeline *pipeline, struct link *link);

/* Whether a frame fits in the request queue without covering a payload that may be needed again. */
bool pipeline_can_write(const struct pipeline *pipeline, struct link *link, uint64_t bytes);

/* Whether all that is in flight is writes without conditions, or questions about keys. */
bool pipeline_awaits_only_repeatable(const struct pipeline *pipeline);

/* Collects the newest operation ahead of the others, once all have settled. */
const struct operation *pipeline_pop(struct pipeline *pipeline);

/* outcomes.c */

/* False if the reply makes no sense, and then nothing has changed. */
bool pipeline_take_reply(struct pipeline *pipeline, struct link *link, const struct reply *reply);

/* The link is gone, and whatever it left unanswered may or may not have been done. */
void pipeline_lose(struct pipeline *pipeline, const struct link *link, struct failure failure);

/* The link is gone, and whatever it left unanswered was not done. */
void pipeline_take_back(struct pipeline *pipeline, const struct link *link);

/* Fails the oldest unsettled operation. Only an independent pipeline may have any in flight. */
void pipeline_give_up(struct pipeline *pipeline, struct failure failure);

/* Fails the unsettled appends. None is in flight. */
void pipeline_fail_appends(struct pipeline *pipeline);

/* Refuses the next operation without asking, if it requires an epoch that is over. */
bool pipeline_refuse_fenced(struct pipeline *pipeline, const struct link *link);

static inline struct operation *pipeline_at(const struct pipeline *pipeline, uint64_t number)
{
    return pipeline->options.slots[number & (pipeline->options.slot_count - 1)];
}

static inline bool pipeline_has_outcome(const struct pipeline *pipeline)
{
    return pipeline->collected < pipeline->settled;
}

/* The oldest operation that has its outcome, or NULL. It is the caller's again. */
static inline struct operation *pipeline_collect(struct pipeline *pipeline)
{
    return pipeline_has_outcome(pipeline) ? pipeline_at(pipeline, pipeline->collected++) : NULL;
}

static inline uint64_t pipeline_uncollected(const struct pipeline *pipeline)
{
    return pipeline->submitted - pipeline->collected;
}

static inline bool pipeline_is_settled(const struct pipeline *pipeline)
{
    return pipeline->settled == pipeline->submitted;
}

static inline bool pipeline_has_waiting(const struct pipeline *pipeline)
{
    return pipeline->sent < pipeline->submitted;
}

static inline bool pipeline_has_unflushed(const struct pipeline *pipeline)
{
    return pipeline->flushed < pipeline->submitted;
}

static inline uint64_t pipeline_answers_owed(const struct pipeline *pipeline)
{
    return pipeline->abandoned + pipeline->sent - pipeline->answered;
}

static inline bool pipeline_awaits_answers(const struct pipeline *pipeline)
{
    return pipeline_answers_owed(pipeline) > 0;
}

/* That of the oldest unsettled operation. */
static inline uint64_t pipeline_deadline_ns(const struct pipeline *pipeline)
{
    return pipeline_is_settled(pipeline) ? UINT64_MAX
                                         : pipeline_at(pipeline, pipeline->settled)->deadline_ns;
}

static inline bool pipeline_holds_payloads(const struct pipeline *pipeline)
{
    return pipeline->options.held.size != 0;
}

/* Whether there is room for one more operation, with a payload of that length. */
static inline bool pipeline_fits(const struct pipeline *pipeline, size_t length)
{
    if (pipeline_uncollected(pipeline) == pipeline->options.slot_count)
        return false;
    if (!pipeline_holds_payloads(pipeline) || pipeline_is_settled(pipeline))
        return true;
    uint64_t used = pipeline->held_end - pipeline_at(pipeline, pipeline->settled)->held_at;
    return used + request_bytes(length) <= pipeline->options.held.size;
}

/* The rest is for this folder. */

static inline bool is_opaque(const struct operation *operation)
{
    return (operation->request.flags & REQUEST_OPAQUE_ID) != 0;
}

static inline bool is_command(const struct operation *operation)
{
    return operation->request.kind == REQUEST_COMMAND;
}

/* Whether it must not be done twice. No refusal of one speaks for an earlier attempt. */
static inline bool is_write(const struct operation *operation)
{
    return operation->request.kind == REQUEST_APPEND || is_command(operation);
}

static inline bool is_sequenced(const struct operation *operation)
{
    return operation->request.kind == REQUEST_APPEND && !is_opaque(operation);
}

/* A write's date is a committed index or position, and may move until an attempt could be in the
 * log. */
static inline bool date_may_move(const struct operation *operation)
{
    return is_write(operation) &&
           (!operation->maybe_done || MUTATED("doubtful-append-is-redated")) &&
           (operation->request.flags & REQUEST_IF_LAST) == 0;
}

/* It is in flight no longer. */
static inline void pipeline_land(struct pipeline *pipeline, const struct operation *operation)
{
    pipeline->sequenced_in_flight -= is_sequenced(operation);
    pipeline->opaque_in_flight -= is_opaque(operation);
    pipeline->commands_in_flight -= is_command(operation);
}

/* The same, for one that may go again: its payload is copied back from the request queue. */
static inline void pipeline_recall(struct pipeline *pipeline, const struct link *link,
                                   const struct operation *operation)
{
    pipeline_land(pipeline, operation);
    if (!pipeline_holds_payloads(pipeline))
        return;
    uint64_t payload_at = operation->queued_at + sizeof(struct request);
    ring_write_slice(&pipeline->options.held, operation->held_at,
                     ring_slice(&link->requests.ring, payload_at, operation->request.length));
}

#endif
