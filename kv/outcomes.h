/*
 * Exactly once: the outcomes that producers may ask for again. All members forget alike: the idlest
 * first, but a hog's before any other's. A hog is a user who holds more than half of the room.
 */
#ifndef BATON_KV_OUTCOMES_H
#define BATON_KV_OUTCOMES_H

#include <sys/queue.h>

#include "kv/store.h"
#include "kv/support.h"

/* Of all producers together, beside the latest of each. A freeze copies them. */
#define MAX_OLDER_RUNS 32768

/* Like outcomes of consecutive sequences. With KV_WROTE, revisions count up too. A stored format.
 */
struct outcome_run {
    uint64_t sequence;
    int64_t revision;
    uint64_t amount;
    uint32_t count;
    struct kv_verdict verdict;
};

enum circle {
    AMONG_ALL,
    AMONG_OWNED,
    CIRCLES
};

struct sender {
    LIST_ENTRY(sender) in_bucket;
    struct {
        TAILQ_ENTRY(sender) by_use;
        TAILQ_ENTRY(sender) with_older; /* while it has more than one run */
    } places[CIRCLES];
    uint64_t producer;
    uint64_t position; /* where its latest command ends */
    struct outcome_run *runs;
    uint32_t first;
    uint32_t count;
    uint32_t capacity;
    uint8_t owner; /* the user of all its commands since it came, or zero if they have several */
};

LIST_HEAD(sender_bucket, sender);
TAILQ_HEAD(sender_queue, sender);

struct senders {
    struct sender_queue by_use; /* the idlest first, as in the next */
    struct sender_queue with_older;
    uint32_t count;
    uint64_t older_runs;
};

struct outcomes {
    struct sender_bucket *buckets; /* as many as the limit */
    struct senders all;
    struct senders owned[UINT8_MAX + 1]; /* by owner. Those of zero stay empty */
    uint8_t count_suspect;               /* these two are the latest to have been a hog */
    uint8_t runs_suspect;
    uint64_t seed;
    uint32_t limit;
    uint64_t forgotten; /* no command of a producer that was dropped ends beyond this position */
};

void kv_outcomes_open(struct outcomes *outcomes, uint32_t limit, uint64_t seed);

/* True once done. */
bool kv_outcomes_free(struct outcomes *outcomes, uint64_t *budget);

/* False if the command is to be applied now. Otherwise it fills in what it knows of `outcome`. */
bool kv_outcomes_recall(const struct outcomes *outcomes, const struct kv_input *input,
                        const struct kv_command *command, struct kv_outcome *outcome);

void kv_outcomes_record(struct outcomes *outcomes, const struct kv_input *input,
                        const struct kv_command *command, const struct kv_outcome *outcome);

/* Adds a producer from a snapshot, as the latest. False if no table could have had it. */
bool kv_outcomes_restore(struct outcomes *outcomes, uint64_t producer, uint8_t owner,
                         uint64_t position, const struct outcome_run *runs, size_t count);

#endif
