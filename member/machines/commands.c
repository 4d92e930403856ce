#include "member/machines/commands.h"

#include "common/base/invariant.h"
#include "common/base/mutation.h"
#include "consensus/lineage.h"

#define DUTIES_PER_STEP 64

static bool has_begun_term(const struct commands *commands)
{
    uint64_t epoch = replica_leading_epoch(commands->context->replica);
    return epoch != 0 && commands->applier->outcomes.epoch == epoch;
}

/* Whether the store at hand is the one that the log's latest registry names. */
static bool is_registered(const struct commands *commands)
{
    const struct applier *applier = commands->applier;
    return applier->stage != APPLIER_UNUSED &&
           registry_find_id(log_latest_registry(commands->context->log), applier->source.id) !=
               NULL;
}

enum keys_state commands_state(const struct commands *commands)
{
    const struct applier *applier = commands->applier;
    const struct context *context = commands->context;
    if (has_begun_term(commands))
        return kv_is_ready(applier->kv) ? KEYS_READY : KEYS_NOT_READY;
    if (!replica_established(context->replica))
        return KEYS_NOT_READY;
    if (registry_find(log_latest_registry(context->log), KEY_STORE_NAME) == NULL)
        return KEYS_UNUSED;
    return applier_is_stranded(applier) ? KEYS_STRANDED : KEYS_NOT_READY;
}

static bool append(struct commands *commands, struct record record, struct slice command,
                   struct proposal *proposal)
{
    struct context *context = commands->context;
    struct outcomes *outcomes = &commands->applier->outcomes;
    if (!replica_append_command(context->replica, record, command))
        return false;
    *proposal = (struct proposal){.awaits = AWAIT_OUTCOME,
                                  .has_verdict = true,
                                  .count = 1,
                                  .value = outcomes->taken++,
                                  .epoch = outcomes->epoch};
    return true;
}

static struct proposal with_verdict(struct proposal proposal, enum kv_code code, uint64_t amount)
{
    proposal.has_verdict = true;
    proposal.verdict = (struct kv_verdict){.code = (uint16_t)code};
    proposal.amount = amount;
    return proposal;
}

/* True if the key store cannot be used at all, and then the proposal says so. */
static bool turns_away(const struct commands *commands, enum keys_state state,
                       struct proposal *proposal)
{
    const struct replica *replica = commands->context->replica;
    enum reply_status allowed = state == KEYS_UNUSED ? replica_allows_machines(replica) : REPLY_OK;
    if (allowed != REPLY_OK)
        *proposal = replica_answer(replica, allowed, MACHINE_OLD_LEVEL);
    else if (state == KEYS_STRANDED)
        *proposal = replica_answer(replica, REPLY_REFUSED, MACHINE_STRANDED);
    return allowed != REPLY_OK || state == KEYS_STRANDED;
}

/* Whether that much more could pass the limit. Costs are forgotten a batch at a time. */
static bool would_overfill(struct commands *commands, uint64_t cost)
{
    const struct outcomes *outcomes = &commands->applier->outcomes;
    if (outcomes->applied == outcomes->taken)
        commands->pending_cost = commands->older_cost = 0;
    if (outcomes->applied >= commands->older_end) {
        commands->pending_cost -= commands->older_cost;
        commands->older_cost = commands->pending_cost;
        commands->older_end = outcomes->taken;
    }
    return kv_summarise(commands->applier->kv).bytes + commands->pending_cost + cost >
           commands->context->settings.kv_limit_bytes;
}

/* An unapplied command must still be in the ring, or the leader would wait for its own disk. */
static bool has_room(const struct commands *commands)
{
    const struct log *log = commands->context->log;
    const struct applier *applier = commands->applier;
    return outcomes_have_room(&applier->outcomes) &&
           (applier->outcomes.applied == applier->outcomes.taken ||
            log->tail.position - playback_at(&applier->playback).position <= log->ring.size / 2);
}

static bool add_command(struct commands *commands, const struct request *request, size_t length,
                        struct proposal *proposal)
{
    const struct outcomes *outcomes = &commands->applier->outcomes;
    uint64_t cost = kv_cost(commands->copy, length, KV_MAX_DATA_BYTES);
    bool is_full = would_overfill(commands, cost);
    /* Near the limit, only the store's own size is exact enough. */
    if (is_full && cost > 0 && outcomes->applied < outcomes->taken)
        return false;
    is_full = is_full && would_overfill(commands, kv_cost(commands->copy, length, 0));
    struct kv_command head;
    memcpy(&head, commands->copy, sizeof head);
    head.flags = is_full ? KV_STORE_IS_FULL : 0;
    head.user = request->user;
    head.unanswered = request->append.unanswered;
    /* A later date would let a hog have producers forgotten that no honest date gets past. */
    head.since = min_u64(replica_command_date(commands->context->replica, &request->append),
                         commands->context->log->commit.position);
    memcpy(commands->copy, &head, sizeof head);
    struct record record = {.producer = request->producer, .sequence = request->sequence};
    if (!append(commands, record, slice_of(commands->copy, length), proposal))
        return false;
    commands->pending_cost += is_full ? 0 : cost;
    return true;
}

bool commands_take(struct commands *commands, const struct request *request, struct slice payload,
                   struct proposal *proposal)
{
    struct context *context = commands->context;
    enum keys_state state = commands_state(commands);
    if (turns_away(commands, state, proposal))
        return true;
    if (state == KEYS_UNUSED)
        registrar_put(context, (struct machine){.name = KEY_STORE_NAME});
    if (state != KEYS_READY || context->now_ns < commands->held_until_ns || !has_room(commands))
        return false;
    size_t length = slice_length(payload);
    slice_copy(commands->copy, payload);
    enum kv_code code = kv_check(commands->copy, length);
    if (code == KV_OK)
        return add_command(commands, request, length, proposal);
    *proposal = with_verdict(replica_answer(context->replica, REPLY_OK, 0), code, 0);
    return true;
}

static struct proposal confirm(struct commands *commands, enum kv_code code, uint64_t amount)
{
    uint64_t revision = (uint64_t)kv_revision(commands->applier->kv);
    struct replica *replica = commands->context->replica;
    return with_verdict(MUTATED("renewal-unconfirmed")
                            ? replica_answer(replica, REPLY_OK, revision)
                            : replica_confirm(replica, REPLY_OK, revision),
                        code, amount);
}

static bool take_renewal(struct commands *commands, int64_t lease, struct proposal *proposal)
{
    struct kv_order renewal;
    uint64_t ttl_ns =
        kv_renew(commands->applier->kv, lease, context_fresh_now_ns(commands->context), &renewal);
    if (ttl_ns == 0)
        return has_room(commands) &&
               append(commands, (struct record){0}, slice_of(&renewal, sizeof renewal), proposal);
    *proposal = confirm(commands, KV_OK, ttl_ns);
    return true;
}

bool commands_take_question(struct commands *commands, const struct keys_body *body,
                            struct proposal *proposal)
{
    struct context *context = commands->context;
    enum keys_state state = commands_state(commands);
    uint64_t left_ns = 0;
    if (turns_away(commands, state, proposal))
        return true;
    if (state == KEYS_NOT_READY)
        return false;
    if (body->question == KEYS_SYNC)
        *proposal = replica_confirm(context->replica, REPLY_OK, context->log->commit.position);
    else if (body->question > KEYS_TIME_LEFT)
        *proposal = replica_answer(context->replica, REPLY_INVALID, 0);
    else if (state == KEYS_READY && body->question == KEYS_RENEW)
        return take_renewal(commands, body->lease, proposal);
    else if (state == KEYS_READY &&
             kv_time_left(commands->applier->kv, body->lease, context->now_ns, &left_ns))
        *proposal = confirm(commands, KV_OK, left_ns);
    else
        *proposal = confirm(commands, KV_NO_LEASE, 0);
    return true;
}

/* No command of this epoch is in the log before this, so the applier has all of earlier ones. */
static void begin_term(struct commands *commands)
{
    struct context *context = commands->context;
    struct applier *applier = commands->applier;
    if (!replica_established(context->replica) || !is_registered(commands) ||
        !applier_has(applier, min_u64(context->log->commands_end, context->log->tail.position)))
        return;
    struct kv_term term = {lineage_of(context->log).era,
                           context->host.wall_us(context->host.context)};
    if ((applier->source.flags & MACHINE_SUCCESSOR) != 0)
        term.era ^= applier->source.id; /* so that it jumps, as after a recovery */
    kv_begin_leading(applier->kv, term, context->now_ns);
    applier->outcomes.epoch = replica_leading_epoch(context->replica);
    applier->outcomes.taken = applier->outcomes.applied = commands->older_end = 0;
}

static bool may_append_duty(const struct commands *commands)
{
    return !commands->handover->is_draining && outcomes_have_room(&commands->applier->outcomes) &&
           replica_has_room(commands->context->replica,
                            sizeof(struct record) + sizeof(struct kv_order));
}

void commands_tend(struct commands *commands)
{
    struct context *context = commands->context;
    struct kv *kv = commands->applier->kv;
    commands->due_ns = UINT64_MAX;
    if (!has_begun_term(commands))
        begin_term(commands);
    if (!has_begun_term(commands))
        return;
    struct kv_order duty;
    struct proposal unheard;
    for (int i = 0; i < DUTIES_PER_STEP && may_append_duty(commands) &&
                    kv_take_duty(kv, context->now_ns, &duty);
         i++) {
        bool appended =
            append(commands, (struct record){0}, slice_of(&duty, sizeof duty), &unheard);
        assert(appended);
        context_ready(context, WORK_COPY);
    }
    if (may_append_duty(commands))
        commands->due_ns = kv_duty_due_ns(kv);
}
