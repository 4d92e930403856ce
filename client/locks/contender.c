/* A lock's thread: it joins the queue, waits for its turn, and then watches over its key. */
#include <inttypes.h>
#include <stdio.h>

#include "client/locks/lock.h"
#include "common/base/clock.h"
#include "common/base/thread.h"

#define RETRY_PAUSE_NS (20 * MILLISECOND)

static struct kv_span span_of(const char *text)
{
    return (struct kv_span){text, strlen(text)};
}

/* With the mutex. Whether the thread may change the caller's place. */
static bool is_waiting(const struct baton_lock *lock)
{
    return !lock->must_leave && lock->place >= PLACE_JOINING && lock->place <= PLACE_FIRST;
}

static void set_place(struct baton_lock *lock, enum place_in_queue place)
{
    pthread_mutex_lock(&lock->keeper.mutex);
    if (is_waiting(lock)) {
        lock->place = place;
        lock->token = lock->contender.token;
        lock->setback = BATON_OK;
        keeper_announce(&lock->keeper);
    }
    pthread_mutex_unlock(&lock->keeper.mutex);
}

/* A waiter will join again. A holder's lease is only left to run out, since it may be at work. */
static void lose_place(struct baton_lock *lock, const char *why)
{
    lock->contender.token = 0;
    lock->contender.retry_at_ns =
        min_u64(lock->contender.retry_at_ns, clock_now_ns() + RETRY_PAUSE_NS);
    pthread_mutex_lock(&lock->keeper.mutex);
    if (is_waiting(lock))
        lock->place = PLACE_JOINING;
    keeper_lose(&lock->keeper, why);
    pthread_mutex_unlock(&lock->keeper.mutex);
}

static bool passes_by_itself(enum baton_code code)
{
    return code != BATON_INVALID && code != BATON_TOO_LARGE && code != BATON_STORE_FULL &&
           code != BATON_OLD_MEMBERS && code != BATON_DENIED && code != BATON_FORKED &&
           code != BATON_NO_RESOURCES;
}

static void take_failure(struct baton_lock *lock, enum baton_code code)
{
    struct keeper *keeper = &lock->keeper;
    lock->contender.retry_at_ns = clock_now_ns() + RETRY_PAUSE_NS;
    pthread_mutex_lock(&keeper->mutex);
    if (is_waiting(lock)) {
        lock->setback = code;
        keeper->trouble = keeper->client.message;
        if (!passes_by_itself(code)) {
            lock->place = PLACE_REFUSED;
            lock->must_leave = true;
        }
        keeper_announce(keeper);
    }
    pthread_mutex_unlock(&keeper->mutex);
}

/* Puts its key if that was created at `token`, or is absent if that is zero. */
static enum baton_code put_key(struct baton_lock *lock, int64_t token, struct reply *outcome)
{
    struct contender *contender = &lock->contender;
    struct keeper *keeper = &lock->keeper;
    struct kv_bounds key = {.key = span_of(contender->key)};
    struct kv_encoder encoder = kv_encode_change(contender->command, sizeof contender->command);
    kv_encode_txn(&encoder, 1, 1, 0);
    kv_encode_compare(&encoder, key, KV_CREATED, KV_EQUAL, token, KV_NO_SPAN);
    pthread_mutex_lock(&keeper->mutex);
    kv_encode_put(&encoder, key.key, (struct kv_span){lock->value, lock->value_length},
                  keeper->lease, 0);
    pthread_mutex_unlock(&keeper->mutex);
    enum baton_code code = keeper_command(keeper, encoder.bytes, encoder.length, outcome);
    if (code == BATON_OK && (outcome->verdict.flags & KV_SUCCEEDED) == 0)
        return handle_fail(&keeper->client, BATON_NOT_HOLDER, "somebody else changed its key");
    return code;
}

static enum baton_code look_up(struct baton_lock *lock)
{
    struct contender *contender = &lock->contender;
    const char *key = contender->query.kind == KV_QUERY_HOLDER ? lock->name : contender->key;
    return keys_lookup_start(&lock->keeper.client, &contender->terms, contender->query,
                             (struct kv_bounds){.key = span_of(key)});
}

/* The first lookup does not wait, so that a caller who only tries gets an answer. */
static enum baton_code join(struct baton_lock *lock)
{
    struct contender *contender = &lock->contender;
    enum baton_code code = keeper_grant(&lock->keeper);
    if (code != BATON_OK)
        return code;
    (void)snprintf(contender->key, sizeof contender->key, "%s/%" PRIx64, lock->name,
                   (uint64_t)lock->keeper.lease);
    struct reply outcome;
    code = put_key(lock, 0, &outcome);
    if (code != BATON_OK)
        return code;
    contender->token = (int64_t)outcome.value;
    contender->clear_at_ns = UINT64_MAX;
    contender->terms = keys_terms_after(&outcome);
    contender->query = (struct kv_query){.kind = KV_QUERY_HOLDER};
    return look_up(lock);
}

/*
 * A recovery may have lost the key of a holder that is cut off, and counts on its lease. Nobody
 * knows that lease's ttl any more, but the contenders for one lock mostly have the same.
 */
static bool waits_out_a_recovery(struct baton_lock *lock, uint64_t passed_ns)
{
    struct contender *contender = &lock->contender;
    uint64_t ttl_ns = max_u64(lock->keeper.ttl_ns, KV_LEAST_RECOVERY_WAIT_NS);
    uint64_t now_ns = clock_now_ns();
    uint64_t left_ns = time_left(kv_padded_ns(ttl_ns), passed_ns);
    contender->clear_at_ns = min_u64(contender->clear_at_ns, now_ns + left_ns);
    if (contender->clear_at_ns <= now_ns)
        return false;
    contender->retry_at_ns = contender->clear_at_ns;
    return true;
}

static void take_answer(struct baton_lock *lock, const struct kv_answer *answer)
{
    struct contender *contender = &lock->contender;
    struct kv_query asked = contender->query;
    contender->terms = keys_terms(&lock->keeper.client);
    contender->terms.revision = answer->latest;
    contender->query = (struct kv_query){.kind = KV_QUERY_HOLDER, .number = contender->token};
    if (asked.kind == KV_QUERY_WATCH)
        return;

    struct kv_items items = kv_items_of(answer);
    const struct kv_item *holder = kv_items_next(&items);
    bool is_oldest = holder != NULL && holder->created == contender->token;
    if (is_oldest && waits_out_a_recovery(lock, answer->total)) {
        set_place(lock, PLACE_HELD_UP);
    } else if (is_oldest) {
        contender->query = (struct kv_query){
            .kind = KV_QUERY_WATCH, .flags = KV_NO_PUTS, .revision = answer->latest + 1};
        set_place(lock, PLACE_FIRST);
    } else if (asked.number == 0) {
        set_place(lock, PLACE_BEHIND);
    } else {
        lose_place(lock, "its key was deleted, its lease has ended, or a recovery has voided it");
    }
}

/* True if there is nothing to do but wait. */
static bool follow_queue(struct baton_lock *lock)
{
    struct baton *client = &lock->keeper.client;
    enum baton_code code = keys_lookup_is_open(client) ? BATON_OK : look_up(lock);
    if (code == BATON_OK)
        code = keys_lookup_wait(client, 0);
    if (code == BATON_OK ||
        (code == BATON_COMPACTED && lock->contender.query.kind == KV_QUERY_WATCH))
        take_answer(lock, keys_answer(client));
    else if (code == BATON_LOG_REPLACED)
        lose_place(lock, "another cluster answers now");
    else if (code != BATON_AGAIN)
        take_failure(lock, code);
    return code == BATON_AGAIN;
}

static void answer_caller(struct baton_lock *lock, bool *request, enum baton_code code)
{
    pthread_mutex_lock(&lock->keeper.mutex);
    *request = false;
    lock->code = code;
    lock->why = lock->keeper.client.message;
    keeper_announce(&lock->keeper);
    pthread_mutex_unlock(&lock->keeper.mutex);
}

static void leave(struct baton_lock *lock)
{
    lock->contender.token = 0;
    lock->contender.retry_at_ns = 0;
    answer_caller(lock, &lock->must_leave, keeper_revoke(&lock->keeper));
}

static void write_value(struct baton_lock *lock)
{
    int64_t token = lock->contender.token;
    struct reply outcome;
    enum baton_code code = token != 0 ? put_key(lock, token, &outcome) : BATON_OK;
    answer_caller(lock, &lock->has_new_value, code == BATON_NO_LEASE ? BATON_NOT_HOLDER : code);
}

static void contend(struct baton_lock *lock, bool may_join)
{
    struct contender *contender = &lock->contender;
    struct keeper *keeper = &lock->keeper;
    uint64_t pause_ns = time_left(contender->retry_at_ns, clock_now_ns());
    if (contender->token == 0 && may_join && pause_ns == 0) {
        enum baton_code code = join(lock);
        if (code != BATON_OK)
            take_failure(lock, code);
    } else if (!keeper_renew(keeper) && contender->token != 0) {
        lose_place(lock, "");
    } else if (contender->token != 0 && pause_ns == 0) {
        if (follow_queue(lock))
            keeper_sleep(keeper, BATON_FOREVER);
    } else {
        /* One that is left from an earlier place in the queue ends when that key goes. */
        if (keys_lookup_is_open(&keeper->client))
            (void)keys_lookup_wait(&keeper->client, 0);
        keeper_sleep(keeper, pause_ns != 0 ? pause_ns : BATON_FOREVER);
    }
}

void *contender_run(void *argument)
{
    struct baton_lock *lock = argument;
    struct keeper *keeper = &lock->keeper;
    thread_set_urgent(true);
    for (;;) {
        pthread_mutex_lock(&keeper->mutex);
        bool is_closing = keeper->is_closing;
        bool must_leave = lock->must_leave;
        bool has_new_value = lock->has_new_value;
        bool may_join = is_waiting(lock);
        pthread_mutex_unlock(&keeper->mutex);
        if (is_closing)
            break;
        if (must_leave)
            leave(lock);
        else if (has_new_value)
            write_value(lock);
        else
            contend(lock, may_join);
    }
    keeper_finish(keeper);
    return NULL;
}
