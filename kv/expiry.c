/* The commands that begin, prolong and end leases. docs/internals/key-store.md says why they hold.
 */
#include "common/base/mutation.h"
#include "kv/state.h"

/* Its time runs from now, which is after its holder sent the command. */
static void touch(struct kv *kv, struct lease *lease, uint64_t now_ns)
{
    lease->terms.stamp = ++kv->stamps;
    kv_lease_set_expiry(&kv->leases, lease, 0);
    uint64_t due_ns = add_saturating(now_ns, kv_lease_padded_ns(lease));
    kv_lease_schedule(&kv->leases, lease, lease->is_abandoned ? 0 : due_ns);
    kv->job.outcome.amount = lease->terms.ttl_ns;
}

void kv_apply_grant(struct kv *kv, uint64_t now_ns)
{
    const struct kv_order *order = &kv->job.order;
    if (order->command.flags & KV_STORE_IS_FULL) {
        kv->job.outcome.verdict.code = KV_FULL;
    } else if (kv_lease_find(&kv->leases, order->arguments.number)) {
        kv->job.outcome.verdict.code = KV_LEASE_EXISTS;
    } else {
        struct lease_terms terms = {.id = order->arguments.number,
                                    .ttl_ns = order->arguments.amount};
        struct lease *lease = kv_lease_add(&kv->leases, terms);
        lease->saved_in = kv->freezes;
        touch(kv, lease, now_ns);
    }
}

/* Number: the lease. */
void kv_apply_renew(struct kv *kv, uint64_t now_ns)
{
    struct lease *lease = kv_lease_find(&kv->leases, kv->job.order.arguments.number);
    if (!lease || lease->terms.is_void) {
        kv->job.outcome.verdict.code = KV_NO_LEASE;
        return;
    }
    kv_preserve_lease(kv, lease);
    touch(kv, lease, now_ns);
}

/* KV_EXPIRE's amount is the stamp that the leader saw. */
bool kv_apply_revoke(struct kv *kv, uint64_t *budget)
{
    const struct kv_order *order = &kv->job.order;
    struct lease *lease = kv_lease_find(&kv->leases, order->arguments.number);
    if (!lease) {
        kv->job.outcome.verdict.code = KV_NO_LEASE;
        return true;
    }
    if (order->command.kind == KV_EXPIRE && order->arguments.amount != lease->terms.stamp &&
        !MUTATED("expiry-ignores-stamp"))
        return true;
    kv_preserve_lease(kv, lease);
    kv_lease_unschedule(&kv->leases, lease);
    for (struct attachment *first; (first = kv_attachment_seek(lease, (struct bytes){0}));) {
        if (*budget == 0)
            return false;
        spend(budget, first->key->length);
        kv_delete(kv, first->key, 0);
    }
    kv_lease_remove(&kv->leases, lease);
    return true;
}

static bool change_all(struct kv *kv, void (*change)(struct kv *, struct lease *), uint64_t *budget)
{
    struct job *job = &kv->job;
    struct lease *lease = job->has_walked_leases ? NULL : kv_lease_seek(&kv->leases, job->next);
    for (; lease; lease = kv_lease_next(lease)) {
        if (*budget == 0) {
            job->next = lease->terms.id;
            return false;
        }
        kv_preserve_lease(kv, lease);
        change(kv, lease);
        spend(budget, 0);
    }
    job->has_walked_leases = true;
    return true;
}

/* An unmarked lease may have been renewed until just now. A marked one has not been since. */
static void mark(struct kv *kv, struct lease *lease)
{
    const struct lease_clock *clock = &kv->clock;
    if (lease->terms.expiry == 0 || MUTATED("failover-renews-leases"))
        kv_lease_set_expiry(&kv->leases, lease,
                            add_saturating(clock->reading_ns, kv_lease_padded_ns(lease)));
    uint64_t left_ns = subtract_saturating(lease->terms.expiry, clock->reading_ns);
    lease->is_abandoned = false;
    kv_lease_schedule(&kv->leases, lease, add_saturating(clock->read_at_ns, left_ns));
}

bool kv_apply_clock(struct kv *kv, uint64_t now_ns, uint64_t *budget)
{
    const struct kv_arguments *arguments = &kv->job.order.arguments;
    if (kv->job.phase == PHASE_STARTING)
        kv->clock =
            (struct lease_clock){add_saturating(kv->clock.reading_ns, arguments->amount), now_ns};
    kv->job.phase = PHASE_WORKING;
    return arguments->number != CLOCK_MARKS || change_all(kv, mark, budget);
}

/* Its mark goes too, since the part of the log that was lost may have renewed it. */
static void make_void(struct kv *kv, struct lease *lease)
{
    lease->terms.is_void = true;
    kv_lease_set_expiry(&kv->leases, lease, 0);
}

bool kv_void_leases(struct kv *kv, uint64_t *budget)
{
    return change_all(kv, make_void, budget);
}
