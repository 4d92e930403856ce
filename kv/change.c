/* Puts, deletes and transactions. All that can fail is checked before the first write. */
#include "kv/state.h"

static int64_t lease_of(const struct version *version)
{
    return version ? version->lease : 0;
}

/* Only in a snapshot's history can a version name a lease that is gone. */
static void move_between_leases(struct kv *kv, struct key *key, int64_t from, int64_t to)
{
    struct lease *lease = from != 0 ? kv_lease_find(&kv->leases, from) : NULL;
    if (lease)
        kv_lease_detach(lease, key);
    lease = to != 0 ? kv_lease_find(&kv->leases, to) : NULL;
    if (lease)
        kv_lease_attach(lease, key);
}

struct version *kv_write(struct kv *kv, struct key *key, const struct version *fields,
                         struct bytes value)
{
    struct totals *totals = &kv->working;
    struct version *version = kv_keys_write(&kv->keys, key, fields, value);
    const struct version *older = version->older;
    totals->keys = totals->keys + version_exists(version) - version_exists(older);
    totals->live_bytes = totals->live_bytes + version_bytes(version) - version_bytes(older);
    totals->superseded_bytes += version_bytes(older);
    if (lease_of(older) != version->lease)
        move_between_leases(kv, key, lease_of(older), version->lease);
    return version;
}

void kv_delete(struct kv *kv, struct key *key, uint32_t op)
{
    struct version fields = {.revision = kv->visible.revision + 1, .op = (uint16_t)op};
    kv_events_push(&kv->events, kv_write(kv, key, &fields, (struct bytes){0}));
    kv->job.outcome.amount++;
}

static void run_put(struct kv *kv, const struct kv_op *op, uint32_t number, uint64_t *budget)
{
    struct key *key = kv_keys_obtain(&kv->keys, op_key(op));
    const struct version *older = key->newest;
    int64_t revision = kv->visible.revision + 1;
    struct version fields = {.revision = revision,
                             .created = revision,
                             .number = 1,
                             .lease = op->number,
                             .op = (uint16_t)number};
    struct bytes value = op_value(op);
    if (version_exists(older)) {
        fields.created = older->created;
        fields.number = older->number + 1;
        if (op->flags & KV_KEEP_LEASE)
            fields.lease = older->lease;
        if (op->flags & KV_KEEP_VALUE)
            value = version_value(older);
    }
    kv_events_push(&kv->events, kv_write(kv, key, &fields, value));
    spend(budget, key->length + value.length);
}

static bool run_delete(struct kv *kv, const struct kv_op *op, uint32_t number, uint64_t *budget)
{
    struct scan scan =
        kv_scan_open(&kv->keys, op_range(op), moment_after(INT64_MAX), &kv->job.bookmark);
    for (const struct version *version; (version = kv_scan_step(&scan, budget));) {
        kv_delete(kv, version->key, number);
        spend(budget, 0);
    }
    spend(budget, op->key_length);
    return kv_scan_close(&scan);
}

static enum kv_code check_put(const struct kv *kv, const struct kv_op *op, bool is_alone)
{
    bool lacks_key = false;
    if (op->flags & (KV_KEEP_VALUE | KV_KEEP_LEASE)) {
        const struct key *key = kv_keys_find(&kv->keys, op_key(op));
        lacks_key = !key || !version_exists(key->newest);
    }
    bool lacks_lease = false;
    if (op->number != 0) {
        const struct lease *lease = kv_lease_find(&kv->leases, op->number);
        lacks_lease = !lease || lease->terms.is_void;
    }
    /* Where both are missing, etcd names the lease for a put alone, and the key in a transaction.
     */
    if (lacks_lease && (is_alone || !lacks_key))
        return KV_NO_LEASE;
    return lacks_key ? KV_NO_KEY : KV_OK;
}

static enum kv_code check_range(const struct kv *kv, const struct kv_op *op)
{
    if (op->number > kv->visible.revision)
        return KV_FUTURE_REVISION;
    return op->number != 0 && op->number < kv->visible.compacted ? KV_COMPACTED : KV_OK;
}

/* Only ops that run count. As in etcd, a put's error comes before any range's. */
static enum kv_code check_path(const struct kv *kv)
{
    const struct job *job = &kv->job;
    enum kv_code range_code = KV_OK;
    for (uint32_t i = 0; i < job->plan.count; i++) {
        const struct kv_op *op = plan_op(&job->plan, i);
        if (!job->path.marks[i])
            continue;
        if (op->kind == KV_OP_RANGE && range_code == KV_OK)
            range_code = check_range(kv, op);
        if (op->kind != KV_OP_PUT)
            continue;
        if (job->order.command.flags & KV_STORE_IS_FULL)
            return KV_FULL;
        enum kv_code code = check_put(kv, op, i == 0);
        if (code != KV_OK)
            return code;
    }
    return range_code;
}

static bool run_path(struct kv *kv, uint64_t *budget)
{
    struct job *job = &kv->job;
    for (; job->next < job->plan.count; job->next++) {
        uint32_t number = (uint32_t)job->next;
        const struct kv_op *op = plan_op(&job->plan, number);
        if (!job->path.marks[number] || (op->kind != KV_OP_PUT && op->kind != KV_OP_DELETE))
            continue;
        if (*budget == 0)
            return false;
        if (op->kind == KV_OP_PUT)
            run_put(kv, op, number, budget);
        else if (!run_delete(kv, op, number, budget))
            return false;
    }
    return true;
}

bool kv_apply_change(struct kv *kv, uint64_t now_ns, uint64_t *budget)
{
    struct job *job = &kv->job;
    if (job->phase == PHASE_STARTING) {
        if (!kv_path_judge(&job->path, &job->plan, &kv->keys, kv->visible.revision, budget))
            return false;
        job->outcome.verdict.code = (uint16_t)check_path(kv);
        if (job->outcome.verdict.code != KV_OK)
            return true;
        job->phase = PHASE_WORKING;
        job->next = 0;
    }
    if (!run_path(kv, budget))
        return false;
    if (plan_op(&job->plan, 0)->flags & KV_WANTS_DETAILS)
        kv_hold(kv, kv->visible.revision, now_ns);
    return true;
}
