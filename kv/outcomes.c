#include "kv/outcomes.h"

#include "common/base/mutation.h"

#define MIN_RUN_CAPACITY 4

void kv_outcomes_open(struct outcomes *outcomes, uint32_t limit, uint64_t seed)
{
    *outcomes = (struct outcomes){.seed = seed, .limit = limit};
    outcomes->buckets = or_abort(calloc(limit, sizeof *outcomes->buckets));
    TAILQ_INIT(&outcomes->by_use);
    TAILQ_INIT(&outcomes->with_older);
}

static struct sender_bucket *bucket_of(const struct outcomes *outcomes, uint64_t producer)
{
    uint64_t hash = (producer ^ outcomes->seed) * 0x9e3779b97f4a7c15U;
    hash = (hash ^ hash >> 32) * 0x9e3779b97f4a7c15U;
    return &outcomes->buckets[(hash >> 32) * outcomes->limit >> 32];
}

static struct sender *find(const struct outcomes *outcomes, uint64_t producer)
{
    struct sender *sender = LIST_FIRST(bucket_of(outcomes, producer));
    while (sender && sender->producer != producer)
        sender = LIST_NEXT(sender, in_bucket);
    return sender;
}

static struct sender *add(struct outcomes *outcomes, uint64_t producer)
{
    struct sender *sender = or_abort(calloc(1, sizeof *sender));
    sender->producer = producer;
    LIST_INSERT_HEAD(bucket_of(outcomes, producer), sender, in_bucket);
    outcomes->count++;
    return sender;
}

/* Takes it out of the queues, for as long as its runs change. */
static void dequeue(struct outcomes *outcomes, struct sender *sender)
{
    TAILQ_REMOVE(&outcomes->by_use, sender, by_use);
    if (sender->count > 1)
        TAILQ_REMOVE(&outcomes->with_older, sender, with_older);
    outcomes->older_runs -= sender->count - 1;
}

static void enqueue(struct outcomes *outcomes, struct sender *sender)
{
    TAILQ_INSERT_TAIL(&outcomes->by_use, sender, by_use);
    if (sender->count > 1)
        TAILQ_INSERT_TAIL(&outcomes->with_older, sender, with_older);
    outcomes->older_runs += sender->count - 1;
}

static void drop_idlest(struct outcomes *outcomes)
{
    struct sender *sender = TAILQ_FIRST(&outcomes->by_use);
    /* NOLINTNEXTLINE(clang-analyzer-unix.Malloc): it misses that TAILQ_REMOVE moves the head */
    outcomes->forgotten = max_u64(outcomes->forgotten, sender->position);
    dequeue(outcomes, sender);
    LIST_REMOVE(sender, in_bucket);
    outcomes->count--;
    free(sender->runs);
    free(sender);
}

bool kv_outcomes_free(struct outcomes *outcomes, uint64_t *budget)
{
    for (; outcomes->count > 0; spend(budget, 0)) {
        if (*budget == 0)
            return false;
        drop_idlest(outcomes);
    }
    free(outcomes->buckets);
    outcomes->buckets = NULL;
    return true;
}

static uint64_t last_sequence(const struct outcome_run *run)
{
    return run->sequence + (run->count - 1);
}

static int64_t revision_in(const struct outcome_run *run, uint64_t sequence)
{
    return run->revision +
           (run->verdict.flags & KV_WROTE ? (int64_t)(sequence - run->sequence) : 0);
}

static int compare_with_run(const void *sequence, const void *element)
{
    const struct outcome_run *run = element;
    uint64_t wanted = *(const uint64_t *)sequence;
    return wanted < run->sequence ? -1 : wanted > last_sequence(run);
}

static void recall_applied(const struct sender *sender, uint64_t sequence,
                           struct kv_outcome *outcome)
{
    const struct outcome_run *run = bsearch(&sequence, sender->runs + sender->first, sender->count,
                                            sizeof *run, compare_with_run);
    if (run)
        *outcome =
            (struct kv_outcome){KV_DONE, run->verdict, revision_in(run, sequence), run->amount};
    else
        outcome->fate = KV_FORGOTTEN;
}

bool kv_outcomes_recall(const struct outcomes *outcomes, const struct kv_input *input,
                        const struct kv_command *command, struct kv_outcome *outcome)
{
    const struct sender *sender = find(outcomes, input->producer);
    uint64_t last = sender ? last_sequence(&sender->runs[sender->first + sender->count - 1]) : 0;
    if (sender && input->sequence <= last) {
        if (MUTATED("command-applied-twice"))
            return false;
        recall_applied(sender, input->sequence, outcome);
        return true;
    }
    bool is_in_order = command->unanswered == 0 || (sender && input->sequence == last + 1);
    if (!is_in_order && !MUTATED("command-order-ignored")) {
        outcome->fate = KV_OUT_OF_ORDER;
        return true;
    }
    if (!sender && command->since < outcomes->forgotten && !MUTATED("forgotten-command-is-new")) {
        outcome->fate = KV_FORGOTTEN;
        return true;
    }
    return false;
}

/* Moves the runs to the start of an array with room for as many again. */
static void repack(struct sender *sender)
{
    uint32_t capacity = (uint32_t)max_u64(2 * sender->count, MIN_RUN_CAPACITY);
    if (sender->first > 0)
        memmove(sender->runs, sender->runs + sender->first, sender->count * sizeof *sender->runs);
    if (capacity != sender->capacity)
        sender->runs = or_abort(realloc(sender->runs, capacity * sizeof *sender->runs));
    sender->first = 0;
    sender->capacity = capacity;
}

static void drop_oldest_run(struct sender *sender)
{
    sender->first++;
    sender->count--;
    if (sender->capacity / 8 > sender->count)
        repack(sender);
}

static bool continues(const struct outcome_run *run, uint64_t sequence,
                      const struct kv_outcome *outcome)
{
    return sequence == last_sequence(run) + 1 && run->count < UINT32_MAX &&
           outcome->verdict.code == run->verdict.code &&
           outcome->verdict.flags == run->verdict.flags && outcome->amount == run->amount &&
           outcome->revision == revision_in(run, sequence);
}

static void add_outcome(struct sender *sender, uint64_t sequence, const struct kv_outcome *outcome)
{
    uint32_t end = sender->first + sender->count;
    if (sender->count > 0 && continues(&sender->runs[end - 1], sequence, outcome)) {
        sender->runs[end - 1].count++;
        return;
    }
    if (end == sender->capacity)
        repack(sender);
    sender->runs[sender->first + sender->count++] =
        (struct outcome_run){sequence, outcome->revision, outcome->amount, 1, outcome->verdict};
}

static void keep_within_bounds(struct outcomes *outcomes)
{
    while (outcomes->count > outcomes->limit)
        drop_idlest(outcomes);
    for (; outcomes->older_runs > MAX_OLDER_RUNS; outcomes->older_runs--) {
        struct sender *sender = TAILQ_FIRST(&outcomes->with_older);
        drop_oldest_run(sender);
        if (sender->count == 1)
            TAILQ_REMOVE(&outcomes->with_older, sender, with_older);
    }
}

void kv_outcomes_record(struct outcomes *outcomes, const struct kv_input *input,
                        const struct kv_command *command, const struct kv_outcome *outcome)
{
    struct sender *sender = find(outcomes, input->producer);
    if (sender)
        dequeue(outcomes, sender);
    else
        sender = add(outcomes, input->producer);
    sender->position = input->position;
    add_outcome(sender, input->sequence, outcome);
    uint64_t oldest_wanted = subtract_saturating(input->sequence, command->unanswered);
    while (last_sequence(&sender->runs[sender->first]) < oldest_wanted)
        drop_oldest_run(sender);
    enqueue(outcomes, sender);
    keep_within_bounds(outcomes);
}

static bool are_sound(const struct outcome_run *runs, size_t count)
{
    for (size_t i = 0; i < count; i++) {
        const struct outcome_run *run = &runs[i];
        if (run->count == 0 || last_sequence(run) < run->sequence || run->revision < 1 ||
            run->revision > INT64_MAX - run->count ||
            (i > 0 && run->sequence <= last_sequence(run - 1)))
            return false;
    }
    return count > 0;
}

bool kv_outcomes_restore(struct outcomes *outcomes, uint64_t producer, uint64_t position,
                         const struct outcome_run *runs, size_t count)
{
    if (producer == 0 || find(outcomes, producer) || !are_sound(runs, count))
        return false;
    struct sender *sender = add(outcomes, producer);
    sender->position = position;
    sender->count = (uint32_t)count;
    repack(sender);
    memcpy(sender->runs, runs, count * sizeof *runs);
    enqueue(outcomes, sender);
    keep_within_bounds(outcomes);
    return true;
}
