/*
 * A handle's leader requests, from submission until the caller collects their outcomes.
 *
 * Requests are numbered, and five counters cut them into runs:
 *
 *   collected  <=  settled  <=  answered  <=  sent  <=  submitted
 *           final        set back      in the       held
 *                                  member's queue
 *
 * A payload lives in the member's request queue until it is answered. It is copied to the private
 * `held` ring only if it cannot be sent yet, or its attempt comes to nothing. Then nothing is sent
 * until all answers are in. If the oldest request was refused for good, the appends behind it fail.
 * Otherwise all are sent again, and the leader finds those that it already has.
 *
 * Requests other than appends come from blocking calls, so such a request is always the newest.
 */
#ifndef BATON_CLIENT_PIPELINE_H
#define BATON_CLIENT_PIPELINE_H

#include <baton.h>

#include "client/failure.h"
#include "client/link.h"

#define PIPELINE_SLOTS SESSION_MAX_IN_FLIGHT
_Static_assert(BATON_MAX_IN_FLIGHT < PIPELINE_SLOTS, "a blocking call needs one more slot");

struct slot {
    void *context;
    uint64_t sequence;
    uint64_t value; /* the request's argument, and then the final reply's value */
    uint64_t epoch; /* likewise: `if_epoch`, and then the leader's */
    uint64_t deadline_ns;
    uint64_t queued_at; /* positions: of its frame in the request queue, */
    uint64_t held_at;   /* and of its payload in the held ring */
    uint32_t length;
    uint32_t since_epoch; /* of an append's argument */
    uint16_t kind;
    uint16_t flags;
    enum baton_code code; /* BATON_AGAIN until it has an outcome */
    struct failure failure;
    struct failure doubt; /* why `maybe_done` */
    uint16_t entries;     /* that an append adds; for any other request, its `count` */
    bool maybe_done;      /* an attempt may have been done, or may yet be */
};

struct pipeline {
    struct slot *slots;
    struct ring held;
    uint64_t collected, settled, answered, sent, submitted;
    uint64_t flushed; /* requests from here on have no deadline, and the member cannot see them */
    uint64_t held_end;
    uint64_t producer;
    uint64_t sequence;
    uint64_t failed_end; /* new appends fail until `collected` gets here */
};

int pipeline_init(struct pipeline *pipeline, struct error *error);
void pipeline_free(struct pipeline *pipeline);

/*
 * Takes a request that fits. It is written to `link`, unpublished, if that can take it now. An
 * append's `count` is the number of its entries.
 */
void pipeline_add(struct pipeline *pipeline, struct link *link, const struct request *request,
                  const void *payload, void *context);

/* Starts the new requests' time. Those written to `link` are published, or else taken back. */
void pipeline_flush(struct pipeline *pipeline, struct link *link, bool publish,
                    uint64_t deadline_ns);

/* Sends as many held requests as there is room for. */
void pipeline_send_held(struct pipeline *pipeline, struct link *link);

/* Whether a frame fits in the request queue without covering an unanswered one. */
bool pipeline_can_write(const struct pipeline *pipeline, struct link *link, uint64_t bytes);

/* Whether all that is with the member is appends without conditions. */
bool pipeline_awaits_only_plain_appends(const struct pipeline *pipeline);

/* False if the reply makes no sense, and then nothing has changed. */
bool pipeline_take_reply(struct pipeline *pipeline, struct link *link, const struct reply *reply);

/* The session is over, and whatever it left unanswered may or may not have been done. */
void pipeline_lose(struct pipeline *pipeline, const struct link *link, struct failure failure);

/* The session is over, and whatever it left unanswered was not done. */
void pipeline_take_back(struct pipeline *pipeline, const struct link *link);

/*
 * Fails the oldest unsettled request, and the appends behind it. None should be with a member: if
 * one is, its outcome is unknown.
 */
void pipeline_give_up(struct pipeline *pipeline, struct failure failure);

/* Settles all that is left, but for a last request that is safe to retry. */
void pipeline_fail_remaining(struct pipeline *pipeline);

/* Removes the newest request, which has settled. Otherwise it gives an unknown outcome. */
struct slot pipeline_pop(struct pipeline *pipeline);

static inline struct slot *pipeline_slot(const struct pipeline *pipeline, uint64_t number)
{
    return &pipeline->slots[number % PIPELINE_SLOTS];
}

/* An append's argument is a committed index, and may move until an attempt could be in the log. */
static inline bool slot_argument_may_move(const struct slot *slot)
{
    return slot->kind == REQUEST_APPEND && !slot->maybe_done &&
           (slot->flags & REQUEST_IF_LAST) == 0;
}

/* Copies a payload back from the request queue. */
static inline void pipeline_hold_again(struct pipeline *pipeline, const struct link *link,
                                       const struct slot *slot)
{
    uint64_t payload_at = slot->queued_at + sizeof(struct request);
    ring_write_slice(&pipeline->held, slot->held_at,
                     ring_slice(&link->requests.ring, payload_at, slot->length));
}

static inline bool pipeline_is_settled(const struct pipeline *pipeline)
{
    return pipeline->settled == pipeline->submitted;
}

static inline bool pipeline_awaits_answers(const struct pipeline *pipeline)
{
    return pipeline->answered < pipeline->sent;
}

static inline bool pipeline_is_overdue(const struct pipeline *pipeline, uint64_t now_ns)
{
    return !pipeline_is_settled(pipeline) &&
           now_ns >= pipeline_slot(pipeline, pipeline->settled)->deadline_ns;
}

/* Whether one more payload could be held beside all the unsettled ones. */
static inline bool pipeline_fits(const struct pipeline *pipeline, size_t length)
{
    if (pipeline_is_settled(pipeline))
        return true;
    uint64_t used = pipeline->held_end - pipeline_slot(pipeline, pipeline->settled)->held_at;
    return used + request_bytes(length) <= pipeline->held.size;
}

#endif
