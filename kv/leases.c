#include "kv/leases.h"

#include "common/base/invariant.h"
#include "common/base/mutation.h"
#include "kv/store.h"

static int compare_ids(const struct lease *a, const struct lease *b)
{
    return THREE_WAY(a->terms.id, b->terms.id);
}

static int compare_dues(const struct lease *a, const struct lease *b)
{
    return a->due_ns != b->due_ns ? THREE_WAY(a->due_ns, b->due_ns) : compare_ids(a, b);
}

static int compare_attachments(const struct attachment *a, const struct attachment *b)
{
    return bytes_compare(key_bytes(a->key), key_bytes(b->key));
}

GENERATE_TREE(lease_tree, lease, by_id, compare_ids)
GENERATE_TREE(due_tree, lease, by_due, compare_dues)
GENERATE_TREE(attachment_tree, attachment, node, compare_attachments)

uint64_t kv_lease_padded_ns(const struct lease *lease)
{
    uint64_t ttl_ns = lease->terms.ttl_ns;
    return MUTATED("lease-ends-early") ? ttl_ns / 2 : kv_padded_ns(ttl_ns);
}

struct lease *kv_lease_seek(const struct leases *leases, int64_t id)
{
    struct lease_tree tree = leases->by_id;
    struct lease wanted = {.terms.id = id};
    return RB_NFIND(lease_tree, &tree, &wanted);
}

struct lease *kv_lease_find(const struct leases *leases, int64_t id)
{
    struct lease *lease = kv_lease_seek(leases, id);
    return lease && lease->terms.id == id ? lease : NULL;
}

struct lease *kv_lease_next(struct lease *lease)
{
    return RB_NEXT(lease_tree, NULL, lease);
}

struct lease *kv_lease_add(struct leases *leases, struct lease_terms terms)
{
    struct lease *lease = or_abort(malloc(sizeof *lease));
    *lease = (struct lease){.terms = terms};
    RB_INSERT(lease_tree, &leases->by_id, lease);
    leases->count++;
    leases->marked += terms.expiry != 0;
    return lease;
}

void kv_lease_remove(struct leases *leases, struct lease *lease)
{
    kv_lease_unschedule(leases, lease);
    kv_lease_set_expiry(leases, lease, 0);
    RB_REMOVE(lease_tree, &leases->by_id, lease);
    leases->count--;
    free(lease);
}

void kv_lease_set_expiry(struct leases *leases, struct lease *lease, uint64_t expiry)
{
    leases->marked -= lease->terms.expiry != 0;
    leases->marked += expiry != 0;
    lease->terms.expiry = expiry;
}

void kv_lease_schedule(struct leases *leases, struct lease *lease, uint64_t due_ns)
{
    kv_lease_unschedule(leases, lease);
    lease->due_ns = due_ns;
    lease->is_scheduled = true;
    RB_INSERT(due_tree, &leases->by_due, lease);
}

void kv_lease_unschedule(struct leases *leases, struct lease *lease)
{
    if (lease->is_scheduled)
        RB_REMOVE(due_tree, &leases->by_due, lease);
    lease->is_scheduled = false;
}

struct lease *kv_lease_soonest(const struct leases *leases)
{
    struct due_tree tree = leases->by_due;
    return RB_MIN(due_tree, &tree);
}

void kv_lease_attach(struct lease *lease, struct key *key)
{
    struct attachment *attachment = or_abort(malloc(sizeof *attachment));
    attachment->key = key;
    const struct attachment *twin = RB_INSERT(attachment_tree, &lease->keys, attachment);
    assert(!twin);
}

static void remove_attachment(struct lease *lease, struct attachment *attachment)
{
    RB_REMOVE(attachment_tree, &lease->keys, attachment);
    free(attachment);
}

void kv_lease_detach(struct lease *lease, const struct key *key)
{
    remove_attachment(lease, kv_attachment_seek(lease, key_bytes(key)));
}

struct attachment *kv_attachment_seek(const struct lease *lease, struct bytes name)
{
    struct attachment *found = NULL;
    for (struct attachment *attachment = RB_ROOT(&lease->keys); attachment;) {
        bool is_before = bytes_compare(key_bytes(attachment->key), name) < 0;
        if (!is_before)
            found = attachment;
        attachment = is_before ? RB_RIGHT(attachment, node) : RB_LEFT(attachment, node);
    }
    return found;
}

struct attachment *kv_attachment_next(struct attachment *attachment)
{
    return RB_NEXT(attachment_tree, NULL, attachment);
}

bool kv_leases_free(struct leases *leases, uint64_t *budget)
{
    for (; leases->count > 0 && *budget > 0; spend(budget, 0)) {
        struct lease *lease = RB_MIN(lease_tree, &leases->by_id);
        if (RB_EMPTY(&lease->keys))
            kv_lease_remove(leases, lease);
        else
            remove_attachment(lease, RB_MIN(attachment_tree, &lease->keys));
    }
    return leases->count == 0;
}
