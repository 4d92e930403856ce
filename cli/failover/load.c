#include "cli/failover/load.h"

#include <inttypes.h>
#include <sys/random.h>

#include "common/base/thread.h"

#define DEPTH 128
#define TICK_NS MILLISECOND

/* After a stall, the load makes up for no more than this, so as not to disguise it. */
#define CATCH_UP_NS (4 * TICK_NS)

/* A scratch cluster keeps from one to two times this many entries that have been checked. */
#define KEPT_ENTRIES 100000

struct receipt {
    enum baton_code code;
    uint64_t index;
    uint64_t epoch;
};

struct reading {
    int member;       /* whose own copy to read; or NO_MEMBER for the cluster's log, as it is now */
    uint64_t next;    /* moves on with each entry */
    uint64_t through; /* the cluster's log may end sooner */
};

static uint64_t in_flight(const struct load *load)
{
    return load->submitted - load->collected;
}

static void raise_allowance(struct load *load)
{
    uint64_t now_ns = clock_now_ns();
    if (now_ns < load->tick_ns + TICK_NS)
        return;
    double per_ns = (double)load->cluster->plan->rate / SECOND;
    double most = 1 + per_ns * CATCH_UP_NS;
    load->allowance += per_ns * (double)(now_ns - load->tick_ns);
    if (load->allowance > most)
        load->allowance = most;
    load->tick_ns = now_ns;
}

/* How many entries to submit now. Under the lock. */
static uint64_t take_share(struct load *load)
{
    uint64_t room = load->state == LOAD_RUN ? DEPTH - in_flight(load) : 0;
    uint64_t paced = min_u64(room, (uint64_t)load->allowance);
    uint64_t extra = min_u64(room - paced, load->surge);
    load->allowance -= (double)paced;
    load->surge -= extra;
    /* Even a spent surge keeps one entry waiting for the new leader. */
    bool watching = load->old_epoch != 0 && load->progress.new_epoch == 0;
    return max_u64(paced + extra, watching && room == DEPTH);
}

static enum baton_code submit(struct load *load, uint64_t count)
{
    static const struct baton_append_options batched = {.size = sizeof batched,
                                                        .flags = BATON_APPEND_MORE};
    enum baton_code code = BATON_OK;
    for (; count > 0 && code == BATON_OK; count--) {
        char entry[LEDGER_ENTRY_BYTES];
        ledger_write_entry(&load->ledger, load->submitted, entry);
        code = baton_submit(load->client, entry, sizeof entry, &batched, NULL);
        load->submitted += code == BATON_OK;
    }
    baton_flush(load->client);
    return code == BATON_AGAIN ? BATON_OK : code;
}

static size_t collect(struct load *load, struct receipt receipts[DEPTH])
{
    if (in_flight(load) == 0)
        pause_for(TICK_NS);
    size_t count = 0;
    for (; in_flight(load) > 0; load->collected++) {
        const struct baton_receipt *receipt;
        enum baton_code code = baton_collect(load->client, count == 0 ? TICK_NS : 0, &receipt);
        if (code == BATON_AGAIN || code == BATON_END)
            break;
        receipts[count++] = (struct receipt){code, receipt->index, receipt->epoch};
    }
    return count;
}

static void note_commit(struct load *load, uint64_t epoch, uint64_t now_ns)
{
    struct load_progress *progress = &load->progress;
    timeline_add(&load->timeline, now_ns, 1);
    progress->commit_ns = now_ns;
    progress->epoch = max_u64(progress->epoch, epoch);
    if (progress->new_epoch == 0 && epoch > load->old_epoch) {
        progress->new_epoch = epoch;
        progress->new_epoch_ns = now_ns;
        load->surge = 0;
    }
}

static void fail(struct load *load, const char *why)
{
    error_set(&load->failure, "the load cannot go on: %s", why);
    load->progress.failed = true;
}

static void note(struct load *load, const struct receipt *receipt, uint64_t now_ns)
{
    enum outcome outcome = OUTCOME_REFUSED;
    if (receipt->code == BATON_OK) {
        outcome = OUTCOME_ACKNOWLEDGED;
        note_commit(load, receipt->epoch, now_ns);
    } else if (receipt->code == BATON_OUTCOME_UNKNOWN) {
        outcome = OUTCOME_UNKNOWN;
    }
    if (!load->progress.failed && !ledger_note(&load->ledger, outcome, receipt->index))
        fail(load, "there is no memory left to note its entries");
}

static bool goes_on(const struct load *load)
{
    if (load->progress.failed || load->state == LOAD_ABANDON)
        return false;
    return load->state == LOAD_RUN || in_flight(load) > 0;
}

static void *run(void *argument)
{
    struct load *load = argument;
    struct receipt receipts[DEPTH];
    pthread_mutex_lock(&load->lock);
    while (goes_on(load)) {
        raise_allowance(load);
        uint64_t share = take_share(load);
        pthread_mutex_unlock(&load->lock);

        enum baton_code code = submit(load, share);
        size_t count = code == BATON_OK ? collect(load, receipts) : 0;
        uint64_t now_ns = clock_now_ns();

        pthread_mutex_lock(&load->lock);
        if (code != BATON_OK)
            fail(load, baton_message(load->client));
        for (size_t i = 0; i < count; i++)
            note(load, &receipts[i], now_ns);
    }
    for (; in_flight(load) > 0; load->collected++)
        note(load, &(struct receipt){.code = BATON_OUTCOME_UNKNOWN}, 0);
    timeline_add(&load->timeline, clock_now_ns(), 0);
    pthread_mutex_unlock(&load->lock);
    return NULL;
}

int load_start(struct load *load, const struct cluster *cluster, struct error *error)
{
    struct baton_options options = cluster_options(cluster, NO_MEMBER);
    uint64_t commit;
    if (baton_open(&options, &load->trimmer) != BATON_OK ||
        baton_barrier(load->trimmer, &commit) != BATON_OK)
        return error_set(error, "%s", baton_message(load->trimmer));
    load->first = load->next = load->trimmed = commit + 1;
    load->cluster = cluster;
    load->allowance = 1;
    if (getrandom(&load->ledger.run, sizeof load->ledger.run, 0) != sizeof load->ledger.run)
        return error_system(error, "cannot draw a random number");
    pthread_mutex_init(&load->lock, NULL);
    if (baton_open(&options, &load->client) != BATON_OK)
        return error_set(error, "%s", baton_message(load->client));
    load->tick_ns = clock_now_ns();
    timeline_start(&load->timeline, load->tick_ns);
    return thread_start(&load->thread, "load", run, load, error);
}

void load_stop(struct load *load, enum load_state state)
{
    pthread_mutex_lock(&load->lock);
    load->state = state;
    pthread_mutex_unlock(&load->lock);
    pthread_join(load->thread, NULL);
}

void load_surge(struct load *load, uint64_t epoch)
{
    pthread_mutex_lock(&load->lock);
    load->old_epoch = epoch;
    load->progress.new_epoch = 0;
    load->surge = load->cluster->plan->surge;
    pthread_mutex_unlock(&load->lock);
}

struct load_progress load_progress(struct load *load)
{
    pthread_mutex_lock(&load->lock);
    struct load_progress progress = load->progress;
    pthread_mutex_unlock(&load->lock);
    return progress;
}

static enum baton_code read_entries(struct load *load, struct baton_reader *reader,
                                    struct reading *reading)
{
    for (; reading->next <= reading->through; reading->next++) {
        const struct baton_entry *entry;
        enum baton_code code = baton_reader_next(reader, load->cluster->plan->settle_ns, &entry);
        if (code != BATON_OK)
            return code == BATON_END ? BATON_OK : code;
        pthread_mutex_lock(&load->lock);
        ledger_see(&load->ledger, entry->index, entry->data, entry->length);
        pthread_mutex_unlock(&load->lock);
    }
    return BATON_OK;
}

/* After BATON_TRIMMED, `reading` stands at the oldest entry that is left. */
static enum baton_code read_log(struct load *load, struct reading *reading, struct error *error)
{
    struct baton_options options = cluster_options(load->cluster, reading->member);
    options.timeout_ns = load->cluster->plan->settle_ns;
    struct baton_read_options how = {
        .size = sizeof how,
        .from = reading->next,
        .flags = reading->member == NO_MEMBER ? 0 : BATON_READ_STALE | BATON_READ_FOLLOW,
    };
    struct baton_reader *reader;
    enum baton_code code = baton_reader_open(&options, &how, &reader);
    if (code == BATON_OK)
        code = read_entries(load, reader, reading);
    if (code != BATON_OK)
        error_set(error, "cannot read entry %" PRIu64 " back: %s", reading->next,
                  code == BATON_AGAIN ? "it did not come in time" : baton_reader_message(reader));
    if (code == BATON_TRIMMED)
        reading->next = baton_reader_oldest(reader);
    baton_reader_close(reader);
    return code;
}

/* What a trim took before it was read is neither lost nor known to be sound. */
static int read_new_entries(struct load *load, uint64_t through, uint64_t count,
                            struct error *error)
{
    struct reading reading = {NO_MEMBER, load->next, through};
    enum baton_code code = read_log(load, &reading, error);
    if (code == BATON_TRIMMED)
        return error_set(error,
                         "entries before %" PRIu64 " were trimmed before they could be checked: "
                         "raise retain, or lower --rate or --pause",
                         reading.next);
    load->next = reading.next;
    if (code != BATON_OK)
        return -1;
    pthread_mutex_lock(&load->lock);
    ledger_judge(&load->ledger, count);
    pthread_mutex_unlock(&load->lock);
    return 0;
}

int load_audit_round(struct load *load, struct error *error)
{
    pthread_mutex_lock(&load->lock);
    uint64_t through = load->ledger.highest_index;
    uint64_t count = load->ledger.count;
    pthread_mutex_unlock(&load->lock);
    if (read_new_entries(load, through, count, error) != 0)
        return -1;
    if (load->cluster->scratch == NULL || load->next - load->trimmed < 2 * KEPT_ENTRIES)
        return 0;
    /* A trim that fails is made good by the next. */
    if (baton_trim(load->trimmer, load->next - KEPT_ENTRIES) == BATON_OK)
        load->trimmed = load->next - KEPT_ENTRIES;
    return 0;
}

/* All of this was checked once, so a trim may take what it likes. */
static int read_copy(struct load *load, int member, struct error *error)
{
    struct ledger *ledger = &load->ledger;
    struct reading reading = {member, load->first, load->next - 1};
    enum baton_code code;
    do {
        ledger_begin_pass(ledger, reading.next);
        code = read_log(load, &reading, error);
    } while (code == BATON_TRIMMED);
    if (code != BATON_OK)
        return error_set(error, "member %d: %s", member, error->text);
    ledger_judge(ledger, ledger->count);
    return 0;
}

int load_audit_all(struct load *load, struct error *error)
{
    const struct config *config = load->cluster->config;
    struct ledger *ledger = &load->ledger;
    if (read_new_entries(load, UINT64_MAX, ledger->count, error) != 0)
        return -1;
    for (size_t i = 0; i < config->member_count && ledger_violations(ledger) == 0; i++) {
        if (read_copy(load, config->members[i].index, error) != 0)
            return -1;
    }
    return 0;
}

void load_close(struct load *load)
{
    baton_close(load->client);
    baton_close(load->trimmer);
}
