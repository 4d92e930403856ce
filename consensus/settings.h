/* What a member is given at its start. */
#ifndef BATON_CONSENSUS_SETTINGS_H
#define BATON_CONSENSUS_SETTINGS_H

#include "common/wire/configuration.h"

struct member_settings {
    int self;
    struct configuration
        configuration;  /* the hosts file's, as a provisional list: a log's overrides it */
    bool durable;       /* durability = disk */
    bool awaits_secret; /* no first start before the members have agreed on one */
    uint64_t heartbeat_ns;
    uint64_t timeout_ns;
    uint64_t retain_bytes; /* zero keeps everything */
    uint64_t max_entry_bytes;
    uint64_t max_command_bytes;
    uint64_t snapshot_gap_bytes; /* the least log between two snapshots of a machine */
    uint64_t kv_limit_bytes;
    uint64_t kv_history_bytes; /* this and the next are as in kv/store.h */
    uint32_t kv_page_bytes;
    uint32_t max_producers; /* that are remembered; a power of two, or zero for the default */
    uint32_t highest_level; /* zero for this release's; the simulator plays later ones */
};

struct member_memory {
    void *keep; /* beside the ring, and surviving with it */
    uint8_t *granted;
    uint64_t ring_bytes;
    uint8_t *feed; /* member_feed_bytes(), known to the fabric */
};

/* How long a member bears with a hung disk, or with work that does not get done. */
static inline uint64_t patience_ns(uint64_t timeout_ns)
{
    return 40 * timeout_ns;
}

#endif
