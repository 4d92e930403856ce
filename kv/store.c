/* A store's life, and the frame around each command. */
#include "common/base/invariant.h"
#include "common/base/mutation.h"
#include "kv/state.h"

#define DEFAULT_HISTORY_BYTES (64 * MIB)
#define DEFAULT_MAX_PRODUCERS 4096

/* The largest item still fits behind a page that is all but full. */
#define MAX_PAGE_BYTES (KV_MAX_ANSWER_BYTES - KV_MAX_COMMAND_BYTES)

/* If the time of day is of no use. More than a cluster makes in weeks at its highest rate. */
#define BLIND_JUMP ((int64_t)1 << 40)

struct kv *kv_new(const struct kv_settings *settings)
{
    struct kv *kv = or_abort(calloc(1, sizeof *kv));
    kv->settings = *settings;
    if (settings->history_bytes == 0)
        kv->settings.history_bytes = DEFAULT_HISTORY_BYTES;
    if (settings->max_producers == 0)
        kv->settings.max_producers = DEFAULT_MAX_PRODUCERS;
    if (settings->page_bytes == 0 || settings->page_bytes > MAX_PAGE_BYTES)
        kv->settings.page_bytes = MAX_PAGE_BYTES;
    kv_outcomes_open(&kv->outcomes, kv->settings.max_producers, settings->seed);
    kv->working.revision = 1;
    publish(kv);
    return kv;
}

bool kv_free(struct kv *kv, uint64_t *budget)
{
    kv_thaw(kv);
    kv_drop_restoring(kv);
    if (!kv_leases_free(&kv->leases, budget) || !kv_events_free(&kv->events, budget) ||
        !kv_keys_free(&kv->keys, budget) || !kv_outcomes_free(&kv->outcomes, budget)) {
        settle_heap();
        return false;
    }
    kv_bookmark_clear(&kv->job.bookmark);
    kv_bookmark_clear(&kv->job.path.bookmark);
    free(kv);
    return true;
}

int64_t kv_revision(const struct kv *kv)
{
    return kv->visible.revision;
}

struct kv_summary kv_summarise(const struct kv *kv)
{
    const struct totals *totals = &kv->visible;
    uint64_t live_bytes = totals->live_bytes + totals->leases * LEASE_BYTES;
    return (struct kv_summary){.keys = totals->keys,
                               .leases = totals->leases,
                               .bytes = live_bytes + totals->superseded_bytes,
                               .live_bytes = live_bytes,
                               .limit_bytes = kv->settings.limit_bytes};
}

uint64_t kv_state_bytes(const struct kv *kv)
{
    return kv_summarise(kv).bytes + kv->visible.residue_bytes;
}

void kv_begin(struct kv *kv, const struct kv_input *input)
{
    struct job *job = &kv->job;
    assert(job->phase == PHASE_IDLE);
    job->input = *input;
    job->outcome = (struct kv_outcome){.revision = kv->visible.revision};
    job->order = (struct kv_order){0};
    if (input->length >= sizeof job->order)
        job->order = *(const struct kv_order *)input->bytes;
    if (input->producer != 0 &&
        kv_outcomes_recall(&kv->outcomes, input, &job->order.command, &job->outcome)) {
        job->phase = PHASE_SETTLED;
        return;
    }

    enum kv_code code = kv_plan_command(&job->plan, input->bytes, input->length);
    job->outcome.verdict.code = (uint16_t)code;
    job->phase = code == KV_OK ? PHASE_STARTING : PHASE_REFUSED;
    job->next = INT64_MIN;
    job->has_walked_leases = false;
    if (code == KV_OK && job->order.command.kind == KV_CHANGE)
        kv_path_begin(&job->path, &job->plan);
}

static int64_t jump_target(int64_t present, int64_t by_the_time)
{
    if (by_the_time > present && by_the_time <= MAX_JUMP_REVISION)
        return by_the_time;
    return present + (present < MAX_JUMP_REVISION ? BLIND_JUMP : 1);
}

/* Number: the revision that the time of day gives. Amount: the era. */
static bool apply_jump(struct kv *kv, uint64_t now_ns, uint64_t *budget)
{
    const struct kv_arguments *arguments = &kv->job.order.arguments;
    int64_t target = jump_target(kv->visible.revision, arguments->number);
    if (MUTATED("no-revision-jump"))
        target = kv->visible.revision + 1;
    if (!kv_void_leases(kv, budget) || !kv_compact_to(kv, target, budget))
        return false;
    kv->working.revision = kv->working.jumped = target;
    kv->era = arguments->amount;
    /* No lease is marked now, so the lease clock can start again, and tell the time since. */
    if (!MUTATED("jump-seems-long-ago"))
        kv->clock = (struct lease_clock){0, now_ns};
    return true;
}

static bool work(struct kv *kv, uint64_t now_ns, uint64_t *budget)
{
    switch (kv->job.order.command.kind) {
    case KV_CHANGE:
        return kv_apply_change(kv, now_ns, budget);
    case KV_COMPACT:
        return kv_apply_compact(kv, now_ns, budget);
    case KV_FORGET:
        return kv_apply_forget(kv, budget);
    case KV_GRANT:
        kv_apply_grant(kv, now_ns);
        return true;
    case KV_RENEW:
        kv_apply_renew(kv, now_ns);
        return true;
    case KV_REVOKE:
    case KV_EXPIRE:
        return kv_apply_revoke(kv, budget);
    case KV_CLOCK:
        return kv_apply_clock(kv, now_ns, budget);
    default:
        return apply_jump(kv, now_ns, budget);
    }
}

/* The job may have been one that kv_take_duty() gave. */
static void settle_duty(struct kv *kv)
{
    struct leadership *leadership = &kv->leadership;
    uint16_t kind = kv->job.order.command.kind;
    if (kind == leadership->timing_duty)
        leadership->timing_duty = 0;
    if (kind == KV_CLOCK && kv->job.order.arguments.number == CLOCK_MARKS)
        leadership->must_mark = false;
    if (kind == KV_FORGET)
        leadership->is_forgetting = false;
    if (kind == KV_COMPACT)
        leadership->kept_bytes = UINT64_MAX;
}

static void conclude(struct kv *kv)
{
    struct job *job = &kv->job;
    struct kv_verdict *verdict = &job->outcome.verdict;
    if (verdict->code == KV_OK) {
        bool is_txn =
            job->order.command.kind == KV_CHANGE && plan_op(&job->plan, 0)->kind == KV_OP_TXN;
        if (!is_txn || job->path.marks[0] & KV_HOLDS)
            verdict->flags |= KV_SUCCEEDED;
        if (kv->events.end != kv->visible.events_end) {
            verdict->flags |= KV_WROTE;
            kv->working.revision++;
        }
        publish(kv);
        settle_duty(kv);
    }
    job->outcome.revision = kv->visible.revision;
    if (job->input.producer != 0)
        kv_outcomes_record(&kv->outcomes, &job->input, &job->order.command, &job->outcome);
}

bool kv_apply(struct kv *kv, uint64_t now_ns, uint64_t *budget, struct kv_outcome *outcome)
{
    struct job *job = &kv->job;
    assert(job->phase != PHASE_IDLE);
    if (job->phase >= PHASE_STARTING && !work(kv, now_ns, budget))
        return false;
    if (job->phase != PHASE_SETTLED)
        conclude(kv);
    spend(budget, 0);
    job->phase = PHASE_IDLE;
    *outcome = job->outcome;
    return true;
}
