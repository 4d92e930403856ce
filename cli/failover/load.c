#include "cli/failover/load.h"
#include "common/base/thread.h"

#include <sodium.h>

#include "cli/command.h"

#define DEPTH 128
#define SURGE_ENTRIES 20000
#define TICK_NS MILLISECOND

/* After a stall, the load makes up for no more than this, so as not to disguise it. */
#define CATCH_UP_NS (4 * TICK_NS)

struct receipt {
    enum baton_code code;
    uint64_t index;
    uint64_t epoch;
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
    double per_ns = (double)load->rate / SECOND;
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

int load_start(struct load *load, const struct baton_options *options, uint64_t rate,
               struct error *error)
{
    load->rate = rate;
    load->allowance = 1;
    randombytes_buf(&load->ledger.run, sizeof load->ledger.run);
    pthread_mutex_init(&load->lock, NULL);
    bool open = baton_open(options, &load->client) == BATON_OK;
    load->tick_ns = clock_now_ns();
    timeline_start(&load->timeline, load->tick_ns);
    int result = open ? thread_start(&load->thread, "load", run, load, error)
                      : error_set(error, "%s", baton_message(load->client));
    if (result != 0)
        baton_close(load->client);
    return result;
}

void load_stop(struct load *load, enum load_state state)
{
    pthread_mutex_lock(&load->lock);
    load->state = state;
    pthread_mutex_unlock(&load->lock);
    pthread_join(load->thread, NULL);
    baton_close(load->client);
}

void load_surge(struct load *load, uint64_t epoch)
{
    pthread_mutex_lock(&load->lock);
    load->old_epoch = epoch;
    load->progress.new_epoch = 0;
    load->surge = SURGE_ENTRIES;
    pthread_mutex_unlock(&load->lock);
}

struct load_progress load_progress(struct load *load)
{
    pthread_mutex_lock(&load->lock);
    struct load_progress progress = load->progress;
    progress.count = load->ledger.count;
    progress.highest_index = load->ledger.highest_index;
    pthread_mutex_unlock(&load->lock);
    return progress;
}
