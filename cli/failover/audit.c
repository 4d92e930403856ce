#include "cli/failover/audit.h"

#include <inttypes.h>

/* A scratch cluster keeps from one to two times this many entries that have been checked. */
#define KEPT_ENTRIES 100000

struct reading {
    int member;       /* whose own copy to read; or NO_MEMBER for the cluster's log, as it is now */
    uint64_t next;    /* moves on with each entry */
    uint64_t through; /* the cluster's log may end sooner */
};

int audit_open(struct audit *audit, struct cluster *cluster, struct load *load, struct error *error)
{
    *audit = (struct audit){.cluster = cluster, .load = load};
    struct baton_options options = cluster_options(cluster, NO_MEMBER);
    uint64_t commit;
    if (baton_open(&options, &audit->client) != BATON_OK ||
        baton_barrier(audit->client, &commit) != BATON_OK)
        return error_set(error, "%s", baton_message(audit->client));
    audit->first = audit->next = audit->trimmed = commit + 1;
    return 0;
}

static enum baton_code read_entries(const struct audit *audit, struct baton_reader *reader,
                                    struct reading *reading)
{
    struct load *load = audit->load;
    for (; reading->next <= reading->through; reading->next++) {
        const struct baton_entry *entry;
        enum baton_code code = baton_reader_next(reader, audit->cluster->plan->settle_ns, &entry);
        if (code != BATON_OK)
            return code == BATON_END ? BATON_OK : code;
        pthread_mutex_lock(&load->lock);
        ledger_see(&load->ledger, entry->index, entry->data, entry->length);
        pthread_mutex_unlock(&load->lock);
    }
    return BATON_OK;
}

/* After BATON_TRIMMED, `reading` stands at the oldest entry that is left. */
static enum baton_code read_log(const struct audit *audit, struct reading *reading,
                                struct error *error)
{
    struct baton_options options = cluster_options(audit->cluster, reading->member);
    options.timeout_ns = audit->cluster->plan->settle_ns;
    struct baton_read_options how = {
        .size = sizeof how,
        .from = reading->next,
        .flags = reading->member == NO_MEMBER ? 0 : BATON_READ_STALE | BATON_READ_FOLLOW,
    };
    struct baton_reader *reader;
    enum baton_code code = baton_reader_open(&options, &how, &reader);
    if (code == BATON_OK)
        code = read_entries(audit, reader, reading);
    if (code != BATON_OK)
        error_set(error, "cannot read entry %" PRIu64 " back: %s", reading->next,
                  code == BATON_AGAIN ? "it did not come in time" : baton_reader_message(reader));
    if (code == BATON_TRIMMED)
        reading->next = baton_reader_oldest(reader);
    baton_reader_close(reader);
    return code;
}

/* What a trim took before it was read is neither lost nor known to be sound. */
static int read_new_entries(struct audit *audit, uint64_t through, uint64_t count,
                            struct error *error)
{
    struct reading reading = {NO_MEMBER, audit->next, through};
    enum baton_code code = read_log(audit, &reading, error);
    if (code == BATON_TRIMMED)
        return error_set(error,
                         "entries before %" PRIu64 " were trimmed before they could be checked: "
                         "raise retain, or lower --rate or --pause",
                         reading.next);
    audit->next = reading.next;
    if (code != BATON_OK)
        return -1;
    pthread_mutex_lock(&audit->load->lock);
    ledger_judge(&audit->load->ledger, count);
    pthread_mutex_unlock(&audit->load->lock);
    return 0;
}

int audit_round(struct audit *audit, struct error *error)
{
    struct load_progress progress = load_progress(audit->load);
    if (read_new_entries(audit, progress.highest_index, progress.count, error) != 0)
        return -1;
    if (audit->cluster->scratch == NULL || audit->next - audit->trimmed < 2 * KEPT_ENTRIES)
        return 0;
    /* A trim that fails is made good by the next. */
    if (baton_trim(audit->client, audit->next - KEPT_ENTRIES) == BATON_OK)
        audit->trimmed = audit->next - KEPT_ENTRIES;
    return 0;
}

/* All of this was checked once, so a trim may take what it likes. */
static int read_copy(const struct audit *audit, int member, struct error *error)
{
    struct ledger *ledger = &audit->load->ledger;
    struct reading reading = {member, audit->first, audit->next - 1};
    enum baton_code code;
    do {
        ledger_begin_pass(ledger, reading.next);
        code = read_log(audit, &reading, error);
    } while (code == BATON_TRIMMED);
    if (code != BATON_OK)
        return error_set(error, "member %d: %s", member, error->text);
    ledger_judge(ledger, ledger->count);
    return 0;
}

int audit_finish(struct audit *audit, struct error *error)
{
    const struct config *config = audit->cluster->config;
    struct ledger *ledger = &audit->load->ledger;
    if (read_new_entries(audit, UINT64_MAX, ledger->count, error) != 0)
        return -1;
    for (size_t i = 0; i < config->member_count && ledger_violations(ledger) == 0; i++) {
        if (read_copy(audit, config->members[i].index, error) != 0)
            return -1;
    }
    return 0;
}
