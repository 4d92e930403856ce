#include "kv/outcomes.h"

#include "common/base/mutation.h"

#define MIN_RUN_CAPACITY 4

static void open_senders(struct senders *senders)
{
    TAILQ_INIT(&senders->by_use);
    TAILQ_INIT(&senders->with_older);
}

void kv_outcomes_open(struct outcomes *outcomes, uint32_t limit, uint64_t seed)
{
    *outcomes = (struct outcomes){.seed = seed, .limit = limit};
    outcomes->buckets = or_abort(calloc(limit, sizeof *outcomes->buckets));
    open_senders(&outcomes->all);
    for (size_t owner = 0; owner <= UINT8_MAX; owner++)
        open_senders(&outcomes->owned[owner]);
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

static struct sender *add(struct outcomes *outcomes, uint64_t producer, uint8_t owner)
{
    struct sender *sender = or_abort(calloc(1, sizeof *sender));
    sender->producer = producer;
    sender->owner = owner;
    LIST_INSERT_HEAD(bucket_of(outcomes, producer), sender, in_bucket);
    return sender;
}

static void leave(struct senders *senders, struct sender *sender, enum circle circle)
{
    TAILQ_REMOVE(&senders->by_use, sender, places[circle].by_use);
    if (sender->count > 1)
        TAILQ_REMOVE(&senders->with_older, sender, places[circle].with_older);
    senders->count--;
    senders->older_runs -= sender->count - 1;
}

static void join(struct senders *senders, struct sender *sender, enum circle circle)
{
    TAILQ_INSERT_TAIL(&senders->by_use, sender, places[circle].by_use);
    if (sender->count > 1)
        TAILQ_INSERT_TAIL(&senders->with_older, sender, places[circle].with_older);
    senders->count++;
    senders->older_runs += sender->count - 1;
}

/* Takes it out of the queues, for as long as its runs or its owner change. */
static void dequeue(struct outcomes *outcomes, struct sender *sender)
{
    leave(&outcomes->all, sender, AMONG_ALL);
    if (sender->owner != 0)
        leave(&outcomes->owned[sender->owner], sender, AMONG_OWNED);
}

/* Room is made when there is one too many, and of those only one user can hold most. */
static bool is_most(uint64_t held, uint64_t limit)
{
    return 2 * held > limit + 1;
}

static void enqueue(struct outcomes *outcomes, struct sender *sender)
{
    join(&outcomes->all, sender, AMONG_ALL);
    if (sender->owner == 0)
        return;
    struct senders *owned = &outcomes->owned[sender->owner];
    join(owned, sender, AMONG_OWNED);
    if (is_most(owned->count, outcomes->limit))
        outcomes->count_suspect = sender->owner;
    if (is_most(owned->older_runs, MAX_OLDER_RUNS))
        outcomes->runs_suspect = sender->owner;
}

static void drop_idlest(struct outcomes *outcomes)
{
    const struct senders *suspects = &outcomes->owned[outcomes->count_suspect];
    struct sender *sender = TAILQ_FIRST(
        is_most(suspects->count, outcomes->limit) ? &suspects->by_use : &outcomes->all.by_use);
    /* NOLINTNEXTLINE(clang-analyzer-unix.Malloc): it misses that TAILQ_REMOVE moves the head */
    outcomes->forgotten = max_u64(outcomes->forgotten, sender->position);
    dequeue(outcomes, sender);
    LIST_REMOVE(sender, in_bucket);
    free(sender->runs);
    free(sender);
}

bool kv_outcomes_free(struct outcomes *outcomes, uint64_t *budget)
{
    for (; outcomes->all.count > 0; spend(budget, 0)) {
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

/* A hog's new producer is also judged by the one that would go for it: so it cannot outrun others'
 * dates. */
static uint64_t least_date(const struct outcomes *outcomes, uint8_t user)
{
    const struct senders *owned = &outcomes->owned[user];
    if (outcomes->all.count < outcomes->limit || !is_most(owned->count + 1, outcomes->limit))
        return outcomes->forgotten;
    return max_u64(outcomes->forgotten, TAILQ_FIRST(&owned->by_use)->position);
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
    if (!sender && command->since < least_date(outcomes, command->user) &&
        !MUTATED("forgotten-command-is-new")) {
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

static void count_lost_run(struct senders *senders, struct sender *sender, enum circle circle)
{
    senders->older_runs--;
    if (sender->count == 1)
        TAILQ_REMOVE(&senders->with_older, sender, places[circle].with_older);
}

static void lose_older_run(struct outcomes *outcomes)
{
    const struct senders *suspects = &outcomes->owned[outcomes->runs_suspect];
    struct sender *sender =
        TAILQ_FIRST(is_most(suspects->older_runs, MAX_OLDER_RUNS) ? &suspects->with_older
                                                                  : &outcomes->all.with_older);
    drop_oldest_run(sender);
    count_lost_run(&outcomes->all, sender, AMONG_ALL);
    if (sender->owner != 0)
        count_lost_run(&outcomes->owned[sender->owner], sender, AMONG_OWNED);
}

static void keep_within_bounds(struct outcomes *outcomes)
{
    while (outcomes->all.count > outcomes->limit)
        drop_idlest(outcomes);
    while (outcomes->all.older_runs > MAX_OLDER_RUNS)
        lose_older_run(outcomes);
}

void kv_outcomes_record(struct outcomes *outcomes, const struct kv_input *input,
                        const struct kv_command *command, const struct kv_outcome *outcome)
{
    struct sender *sender = find(outcomes, input->producer);
    if (sender)
        dequeue(outcomes, sender);
    else
        sender = add(outcomes, input->producer, command->user);
    if (sender->owner != command->user)
        sender->owner = 0;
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

bool kv_outcomes_restore(struct outcomes *outcomes, uint64_t producer, uint8_t owner,
                         uint64_t position, const struct outcome_run *runs, size_t count)
{
    if (producer == 0 || find(outcomes, producer) || !are_sound(runs, count))
        return false;
    struct sender *sender = add(outcomes, producer, owner);
    sender->position = position;
    sender->count = (uint32_t)count;
    repack(sender);
    memcpy(sender->runs, runs, count * sizeof *runs);
    enqueue(outcomes, sender);
    keep_within_bounds(outcomes);
    return true;
}
