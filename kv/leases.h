/* The leases by id, each with its keys, and the order in which they fall due. */
#ifndef BATON_KV_LEASES_H
#define BATON_KV_LEASES_H

#include "kv/keys.h"

struct attachment {
    RB_ENTRY(attachment) node;
    struct key *key;
};

RB_HEAD(attachment_tree, attachment);

/* What all members agree on. A stored format. */
struct lease_terms {
    int64_t id;
    uint64_t ttl_ns;
    uint64_t stamp;   /* new with its grant, and with each logged renewal */
    uint64_t expiry;  /* on the lease clock if it is marked, or else zero */
    uint64_t is_void; /* it is older than a recovery */
};

struct lease {
    RB_ENTRY(lease) by_id;
    RB_ENTRY(lease) by_due;
    struct lease_terms terms;
    struct attachment_tree keys;
    uint64_t saved_in; /* the latest freeze that has no more need of it */

    /* Only a leader heeds these, and its first KV_CLOCK sets them afresh. */
    uint64_t due_ns;
    bool is_scheduled; /* false once its end has been proposed, or has begun */
    bool is_abandoned;
};

RB_HEAD(lease_tree, lease);
RB_HEAD(due_tree, lease);

struct leases {
    struct lease_tree by_id;
    struct due_tree by_due;
    uint64_t count;
    uint64_t marked;
};

/* How long it lasts on a member's clock, which may be faster than its holder's. */
uint64_t kv_lease_padded_ns(const struct lease *lease);

struct lease *kv_lease_find(const struct leases *leases, int64_t id);

/* The first from that id on. */
struct lease *kv_lease_seek(const struct leases *leases, int64_t id);
struct lease *kv_lease_next(struct lease *lease);

/* Its id must be new. */
struct lease *kv_lease_add(struct leases *leases, struct lease_terms terms);

/* It must have no keys. */
void kv_lease_remove(struct leases *leases, struct lease *lease);

void kv_lease_set_expiry(struct leases *leases, struct lease *lease, uint64_t expiry);
void kv_lease_schedule(struct leases *leases, struct lease *lease, uint64_t due_ns);
void kv_lease_unschedule(struct leases *leases, struct lease *lease);
struct lease *kv_lease_soonest(const struct leases *leases);

void kv_lease_attach(struct lease *lease, struct key *key);
void kv_lease_detach(struct lease *lease, const struct key *key);

/* The lease's first key from that name on. */
struct attachment *kv_attachment_seek(const struct lease *lease, struct bytes name);
struct attachment *kv_attachment_next(struct attachment *attachment);

/* True once done. */
bool kv_leases_free(struct leases *leases, uint64_t *budget);

#endif
