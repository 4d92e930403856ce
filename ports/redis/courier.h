/*
 * Carries requests to whichever member leads. It is one producer in the sense of
 * common/wire/session.h, and sends each request again until it has a final answer or its time is
 * up. Errands end in the order in which they were submitted.
 */
#ifndef BATON_PORTS_REDIS_COURIER_H
#define BATON_PORTS_REDIS_COURIER_H

#include <sys/queue.h>

#include "ports/redis/channel.h"

/*
 * REPLY_RETRY means that time ran out and it was not done, REPLY_UNKNOWN that it may have been, and
 * REPLY_FORGOTTEN that the members can no longer tell. After REPLY_FORKED it was not done.
 */
struct outcome {
    enum reply_status status;
    uint64_t value;
    uint64_t epoch; /* of the leader that answered */
    uint64_t era;   /* these three as in a reply */
    struct lineage lineage;
    struct gaps gaps;
};

/* The start of a block from malloc(), which the courier frees. */
struct errand {
    struct request request;
    const void *payload;
    void (*done)(struct errand *errand, struct outcome outcome);
    /* Or NULL. May raise the date of an opaque id, while no attempt from here can be in the log. */
    void (*redate)(struct errand *errand);

    uint64_t deadline_ms;
    bool uncertain; /* an attempt may have been done */
    bool ended;     /* its time ran out in flight, so it only waits for the reply */
    TAILQ_ENTRY(errand) siblings;
};

TAILQ_HEAD(errand_list, errand);

struct courier {
    struct channel channel;
    uint64_t producer;
    uint64_t sequence;

    /* From the oldest errands to the newest. */
    struct errand_list bounced; /* to be sent again, once all in flight are answered */
    struct errand_list flying;
    struct errand_list waiting;
    size_t bytes;

    uint32_t flying_count;
    uint32_t flying_sequenced;
    uint32_t flying_opaque;
    uint32_t window;
    bool spoiled; /* this attempt has failed */
    bool resuming;
    uint64_t epoch; /* that of the latest attempt, to which the next two belong */
    uint64_t pause_until_ms;
    struct known_commit told_commit;
};

void courier_init(struct courier *courier, struct redis *redis);

/* The caller has filled in the first four fields, and zeroed the others. */
void courier_submit(struct courier *courier, struct errand *errand);

void courier_send(struct courier *courier);

/* Ends the errands whose deadline is not after `now_ms`. */
void courier_expire(struct courier *courier, uint64_t now_ms);

/* Ends every errand. */
void courier_close(struct courier *courier);

#endif
