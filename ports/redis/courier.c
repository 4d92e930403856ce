#include "ports/redis/courier.h"

#include <stdlib.h>

#include "ports/redis/state.h"

/* The node is sure of this many ids of a producer, and a retry must find every one in flight. */
#define MAX_FLYING_OPAQUE 256

/* What an errand costs beside its payload, roughly. */
#define OVERHEAD_BYTES 192

static bool is_opaque(const struct errand *errand)
{
    return (errand->request.flags & REQUEST_OPAQUE_ID) != 0;
}

static bool is_sequenced(const struct errand *errand)
{
    return errand->request.kind == REQUEST_APPEND && !is_opaque(errand);
}

/* Once an attempt may have been done, no failure proves that it was not. */
static void end(struct errand *errand, struct outcome outcome)
{
    if (errand->ended)
        return;
    errand->ended = true;
    if (errand->uncertain && outcome.status != REPLY_OK && outcome.status != REPLY_FORGOTTEN)
        outcome.status = REPLY_UNKNOWN;
    errand->done(errand, outcome);
}

static void discard(struct courier *courier, struct errand *errand)
{
    courier->bytes -= OVERHEAD_BYTES + errand->request.length;
    free(errand);
}

static struct errand *land(struct courier *courier)
{
    struct errand *errand = TAILQ_FIRST(&courier->flying);
    TAILQ_REMOVE(&courier->flying, errand, siblings);
    courier->flying_count--;
    courier->flying_sequenced -= is_sequenced(errand);
    courier->flying_opaque -= is_opaque(errand);
    return errand;
}

static void bounce(struct courier *courier, struct errand *errand, bool may_be_done)
{
    courier->spoiled = true;
    errand->uncertain |= may_be_done;
    if (errand->ended)
        discard(courier, errand);
    else
        TAILQ_INSERT_TAIL(&courier->bounced, errand, siblings);
}

static void settle(struct courier *courier, struct outcome outcome)
{
    struct errand *errand = land(courier);
    /* An opaque id is its client's, which may have sent it through another member too. */
    if (outcome.status == REPLY_FORGOTTEN && !errand->uncertain && !is_opaque(errand)) {
        courier->told_commit = (struct known_commit){outcome.value, (uint32_t)outcome.epoch};
        /* An index so old is not the last. Any other append can go again with a newer one. */
        bool conditional = (errand->request.flags & REQUEST_IF_LAST) != 0;
        outcome.status = conditional ? REPLY_WRONG_LAST : REPLY_RETRY;
    }
    /* The attempt that got no answer may be why there is nobody left to remove. */
    if (errand->uncertain && outcome.status == REPLY_REFUSED && outcome.value == CHANGE_NOT_LISTED)
        outcome = (struct outcome){
            .status = REPLY_OK, .value = errand->request.argument, .epoch = outcome.epoch};
    /* After a failure even a success goes again, and is recognised: that keeps the order. */
    if (courier->spoiled || outcome.status == REPLY_RETRY || outcome.status == REPLY_UNKNOWN) {
        bounce(courier, errand, outcome.status == REPLY_OK || outcome.status == REPLY_UNKNOWN);
        return;
    }
    /* A refusal fails all in flight behind it, so a run of refusals is sent in small steps. */
    bool refused = outcome.status != REPLY_OK && is_sequenced(errand);
    courier->window = refused ? 1 : (uint32_t)min_u64(courier->window + 1, SESSION_MAX_IN_FLIGHT);
    courier->pause_until_ms = 0;
    end(errand, outcome);
    discard(courier, errand);
}

static void take_reply(void *context, const struct reply *reply, struct slice payload)
{
    (void)payload;
    struct courier *courier = context;
    for (uint64_t i = 0; i < reply->count && courier->flying_count > 0; i++) {
        uint64_t value = reply->value + (reply->status == REPLY_OK ? i : 0);
        settle(courier, (struct outcome){reply->status, value, reply->epoch, reply->era,
                                         reply->lineage, reply->gaps});
    }
}

static void take_loss(void *context, bool undone)
{
    struct courier *courier = context;
    while (courier->flying_count > 0)
        bounce(courier, land(courier), !undone);
}

void courier_init(struct courier *courier, struct redis *redis)
{
    *courier = (struct courier){
        .channel = {.redis = redis, .take = take_reply, .lost = take_loss, .context = courier},
        .window = SESSION_MAX_IN_FLIGHT,
    };
    uint8_t random[SECRET_NONCE_BYTES];
    secret_draw_nonce(random);
    memcpy(&courier->producer, random, sizeof courier->producer);
    courier->producer |= 1;
    TAILQ_INIT(&courier->bounced);
    TAILQ_INIT(&courier->flying);
    TAILQ_INIT(&courier->waiting);
}

void courier_submit(struct courier *courier, struct errand *errand)
{
    struct redis *redis = courier->channel.redis;
    if (is_sequenced(errand)) {
        errand->request.producer = courier->producer;
        errand->request.sequence = ++courier->sequence;
    }
    errand->deadline_ms = redis_now_ms(redis) + redis->patience_ms;
    courier->bytes += OVERHEAD_BYTES + errand->request.length;
    TAILQ_INSERT_TAIL(&courier->waiting, errand, siblings);
    redis_plan_turn(redis);
}

/* False while the failed attempt lacks answers, or has only just been made to the same leader. */
static bool start_over(struct courier *courier)
{
    struct redis *redis = courier->channel.redis;
    if (courier->flying_count > 0)
        return false;
    if (redis_now_ms(redis) < courier->pause_until_ms) {
        redis_plan_turn_soon(redis);
        return false;
    }
    TAILQ_CONCAT(&courier->bounced, &courier->waiting, siblings);
    TAILQ_CONCAT(&courier->waiting, &courier->bounced, siblings);
    courier->spoiled = false;
    courier->resuming = true;
    courier->pause_until_ms = redis_now_ms(redis) + SOON_MS;
    return true;
}

/* For an append of which the courier has made no attempt that could be in the log. */
static void renew_since(const struct courier *courier, struct errand *errand)
{
    if (errand->redate != NULL)
        errand->redate(errand);
    if (!is_sequenced(errand))
        return;
    struct known_commit since = page_commit(courier->channel.session->page);
    if (courier->told_commit.index > since.index)
        since = courier->told_commit;
    errand->request.argument = since.index;
    errand->request.since_epoch = since.epoch;
}

static bool launch(struct courier *courier, struct errand *errand)
{
    if (courier->flying_count >= courier->window ||
        (is_opaque(errand) && courier->flying_opaque == MAX_FLYING_OPAQUE))
        return false;
    if (is_sequenced(errand))
        errand->request.count = courier->flying_sequenced;
    if (errand->request.kind == REQUEST_APPEND && !errand->uncertain &&
        (errand->request.flags & REQUEST_IF_LAST) == 0)
        renew_since(courier, errand);
    struct request request = errand->request;
    if (courier->resuming)
        request.flags |= REQUEST_RESUME;
    if (!channel_put(&courier->channel, &request, errand->payload))
        return false;
    courier->resuming = false;
    TAILQ_REMOVE(&courier->waiting, errand, siblings);
    TAILQ_INSERT_TAIL(&courier->flying, errand, siblings);
    courier->flying_count++;
    courier->flying_sequenced += is_sequenced(errand);
    courier->flying_opaque += is_opaque(errand);
    return true;
}

/* A deposed writer's whole pipeline would otherwise be refused one round trip at a time. */
static bool refuse_fenced(struct courier *courier, struct errand *errand)
{
    uint64_t if_epoch = errand->request.if_epoch;
    if (courier->flying_count > 0 || !is_sequenced(errand) || errand->uncertain || if_epoch == 0 ||
        if_epoch >= courier->epoch)
        return false;
    TAILQ_REMOVE(&courier->waiting, errand, siblings);
    end(errand, (struct outcome){
                    .status = REPLY_WRONG_EPOCH, .value = courier->epoch, .epoch = courier->epoch});
    discard(courier, errand);
    return true;
}

static void end_unsent(struct courier *courier, struct errand_list *list, uint64_t now_ms,
                       enum reply_status status)
{
    struct errand *next = TAILQ_FIRST(list);
    while (next != NULL && next->deadline_ms <= now_ms) {
        struct errand *errand = next;
        next = TAILQ_NEXT(errand, siblings);
        TAILQ_REMOVE(list, errand, siblings);
        end(errand, (struct outcome){.status = status});
        discard(courier, errand);
    }
}

void courier_send(struct courier *courier)
{
    if (courier->bytes == 0 || !channel_open(&courier->channel))
        return;
    uint64_t epoch = channel_leader_epoch(&courier->channel);
    if (epoch != courier->epoch)
        courier->pause_until_ms = courier->told_commit.index = 0;
    courier->epoch = epoch;
    if (epoch == 0 && courier->flying_count == 0 && channel_is_forked(&courier->channel)) {
        end_unsent(courier, &courier->bounced, UINT64_MAX, REPLY_FORKED);
        end_unsent(courier, &courier->waiting, UINT64_MAX, REPLY_FORKED);
    }
    if (epoch == 0 || (courier->spoiled && !start_over(courier)))
        return;
    uint32_t before = courier->flying_count;
    struct errand *next = TAILQ_FIRST(&courier->waiting);
    while (next != NULL) {
        struct errand *errand = next;
        next = TAILQ_NEXT(errand, siblings);
        if (!refuse_fenced(courier, errand) && !launch(courier, errand))
            break;
    }
    if (courier->flying_count > before)
        port_session_publish(courier->channel.session);
    /* The node rings for replies, but not for room that it makes in the queue. */
    if (courier->flying_count == 0 && !TAILQ_EMPTY(&courier->waiting))
        redis_plan_turn_soon(courier->channel.redis);
}

void courier_expire(struct courier *courier, uint64_t now_ms)
{
    end_unsent(courier, &courier->bounced, now_ms, REPLY_RETRY);
    for (struct errand *errand = TAILQ_FIRST(&courier->flying);
         errand != NULL && errand->deadline_ms <= now_ms; errand = TAILQ_NEXT(errand, siblings))
        end(errand, (struct outcome){.status = REPLY_UNKNOWN});
    end_unsent(courier, &courier->waiting, now_ms, REPLY_RETRY);
}

void courier_close(struct courier *courier)
{
    channel_close(&courier->channel);
    courier_expire(courier, UINT64_MAX);
}
