/* What only the leader decides, by its own clock: its duties, and renewals that need no record. */
#include "common/base/mutation.h"
#include "kv/state.h"

/* They double, so a leader that dies has put a third of its time or more on the lease clock. */
#define FIRST_CLOCK_INTERVAL_NS (25 * MILLISECOND)
#define LAST_CLOCK_INTERVAL_NS (60 * SECOND)

/* For so long after a client's compaction, history is the client's business. */
#define CLIENT_PATIENCE_NS (3600 * SECOND)

/* A KV_FORGET goes so far below the allowance, and takes so much of a backlog. */
#define FORGET_SLACK_BYTES (256 * KIB)
#define FORGET_BACKLOG_BYTES (4 * MIB)

#define JUMP_ORIGIN_US ((uint64_t)1767225600 * 1000000) /* 2026-01-01 */
#define REVISIONS_PER_US 8

void kv_begin_leading(struct kv *kv, struct kv_term term, uint64_t now_ns)
{
    kv->leadership = (struct leadership){.term = term,
                                         .must_mark = kv->leases.count > 0,
                                         .clock_interval_ns = FIRST_CLOCK_INTERVAL_NS,
                                         .kept_bytes = UINT64_MAX};
    /* With no mark and no jump to measure from, the time since the last KV_CLOCK is of no use. */
    if (kv->leases.marked == 0 && kv->visible.jumped == 0)
        kv->clock.read_at_ns = now_ns;
}

bool kv_is_ready(const struct kv *kv)
{
    return kv->era == kv->leadership.term.era && !kv->leadership.must_mark;
}

static uint64_t timing_due_ns(const struct kv *kv)
{
    if (kv->leadership.timing_duty != 0)
        return UINT64_MAX;
    if (!kv_is_ready(kv))
        return 0;
    if (kv->leases.marked > 0)
        return kv->clock.read_at_ns + kv->leadership.clock_interval_ns;
    if (kv->visible.jumped == 0)
        return UINT64_MAX;
    /* So that a member which restarts knows the jump to be old. That takes 50 records in a year. */
    return kv->clock.read_at_ns + max_u64(FIRST_CLOCK_INTERVAL_NS, kv->clock.reading_ns / 2);
}

static uint64_t expiry_due_ns(const struct kv *kv)
{
    const struct lease *lease = kv_is_ready(kv) ? kv_lease_soonest(&kv->leases) : NULL;
    return lease ? lease->due_ns : UINT64_MAX;
}

/* It shrinks as the store fills, so that history never takes the room of a put. */
static uint64_t history_allowance(const struct kv *kv)
{
    struct kv_summary summary = kv_summarise(kv);
    uint64_t room = subtract_saturating(summary.limit_bytes, summary.live_bytes);
    return min_u64(kv->settings.history_bytes, min_u64(summary.limit_bytes / 4, room / 2));
}

static uint64_t forget_due_ns(const struct kv *kv)
{
    const struct totals *totals = &kv->visible;
    if (!kv_is_ready(kv) || kv->leadership.is_forgetting ||
        kv->compaction.accounted == totals->events_end ||
        totals->superseded_bytes + totals->residue_bytes <= history_allowance(kv))
        return UINT64_MAX;
    return kv->compaction.is_left_to_client ? kv->compaction.client_seen_ns + CLIENT_PATIENCE_NS
                                            : 0;
}

uint64_t kv_duty_due_ns(const struct kv *kv)
{
    return min_u64(timing_due_ns(kv), min_u64(expiry_due_ns(kv), forget_due_ns(kv)));
}

static struct kv_order make_order(enum kv_command_kind kind, int64_t number, uint64_t amount)
{
    return (struct kv_order){{.kind = (uint16_t)kind}, {number, amount}};
}

static struct kv_order take_timing(struct kv *kv, uint64_t now_ns)
{
    struct leadership *leadership = &kv->leadership;
    if (kv->era != leadership->term.era) {
        uint64_t passed_us = subtract_saturating(leadership->term.wall_us, JUMP_ORIGIN_US);
        uint64_t revision = min_u64(passed_us, INT64_MAX / REVISIONS_PER_US) * REVISIONS_PER_US;
        leadership->timing_duty = KV_JUMP;
        return make_order(KV_JUMP, (int64_t)revision, leadership->term.era);
    }
    if (!leadership->must_mark)
        leadership->clock_interval_ns =
            min_u64(2 * leadership->clock_interval_ns, LAST_CLOCK_INTERVAL_NS);
    leadership->timing_duty = KV_CLOCK;
    return make_order(KV_CLOCK, leadership->must_mark ? CLOCK_MARKS : 0,
                      subtract_saturating(now_ns, kv->clock.read_at_ns));
}

static struct kv_order take_expiry(struct kv *kv)
{
    struct lease *lease = kv_lease_soonest(&kv->leases);
    kv_lease_unschedule(&kv->leases, lease);
    return make_order(KV_EXPIRE, lease->terms.id, lease->terms.stamp);
}

/* All that came since the last one goes, so that no load outruns this. A backlog goes in steps. */
static struct kv_order take_forget(struct kv *kv)
{
    struct leadership *leadership = &kv->leadership;
    uint64_t allowance = history_allowance(kv);
    uint64_t backlog = min_u64(leadership->kept_bytes, kv->visible.superseded_bytes);
    leadership->kept_bytes = max_u64(allowance - min_u64(allowance / 8, FORGET_SLACK_BYTES),
                                     subtract_saturating(backlog, FORGET_BACKLOG_BYTES));
    leadership->is_forgetting = true;
    return make_order(KV_FORGET, kv->visible.compacted, leadership->kept_bytes);
}

bool kv_take_duty(struct kv *kv, uint64_t now_ns, struct kv_order *duty)
{
    if (timing_due_ns(kv) <= now_ns)
        *duty = take_timing(kv, now_ns);
    else if (expiry_due_ns(kv) <= now_ns)
        *duty = take_expiry(kv);
    else if (forget_due_ns(kv) <= now_ns)
        *duty = take_forget(kv);
    else
        return false;
    return true;
}

uint64_t kv_renew(struct kv *kv, int64_t id, uint64_t now_ns, struct kv_order *renewal)
{
    struct lease *lease = kv_lease_find(&kv->leases, id);
    if (!lease || !lease->is_scheduled || lease->is_abandoned || lease->terms.is_void ||
        (lease->terms.expiry != 0 && !MUTATED("renewal-ignores-mark"))) {
        *renewal = make_order(KV_RENEW, id, 0);
        return 0;
    }
    uint64_t due_ns = add_saturating(now_ns, kv_lease_padded_ns(lease));
    kv_lease_schedule(&kv->leases, lease, max_u64(lease->due_ns, due_ns));
    return lease->terms.ttl_ns;
}

bool kv_time_left(const struct kv *kv, int64_t id, uint64_t now_ns, uint64_t *left_ns)
{
    const struct lease *lease = kv_lease_find(&kv->leases, id);
    if (!lease)
        return false;
    uint64_t padded_ns = lease->is_scheduled ? subtract_saturating(lease->due_ns, now_ns) : 0;
    *left_ns = min_u64(padded_ns / (100 + KV_CLOCK_DRIFT_PERCENT) * 100, lease->terms.ttl_ns);
    return true;
}

void kv_abandon(struct kv *kv, int64_t id)
{
    struct lease *lease = kv_lease_find(&kv->leases, id);
    if (!lease)
        return;
    lease->is_abandoned = true;
    if (lease->is_scheduled)
        kv_lease_schedule(&kv->leases, lease, 0);
}
