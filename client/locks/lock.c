/* The public calls on a lock. They leave all requests to its thread. */
#include "client/locks/lock.h"

#include <stdlib.h>

#include "common/base/clock.h"

#define BAD_VALUE_TEXT "a lock's value is NULL, or has more than 65536 bytes"

_Static_assert(BATON_MAX_LOCK_VALUE_BYTES == 65536, "the message has the limit");

static bool is_open(const struct baton_lock *lock)
{
    return lock != NULL && lock->keeper.is_started;
}

static uint64_t alarm_of(const struct baton_lock *lock)
{
    const struct keeper *keeper = &lock->keeper;
    switch (lock->place) {
    case PLACE_FIRST:
        return clock_boot_ns() < keeper->certain_ns ? ALARM_NOW : ALARM_NEVER;
    case PLACE_HOLDER:
        return keeper->is_lost ? ALARM_NOW : keeper->certain_ns;
    case PLACE_REFUSED:
        return ALARM_NOW;
    default:
        return ALARM_NEVER;
    }
}

static void show(struct keeper *keeper)
{
    const struct baton_lock *lock = (const struct baton_lock *)keeper;
    bool holds = lock->place == PLACE_HOLDER && !keeper->is_lost;
    keeper_set_alarm(keeper, alarm_of(lock));
    if (lock->listener != NULL)
        lock->listener(
            lock->listener_context,
            (struct lock_view){keeper->lease, holds ? lock->token : 0, keeper->certain_ns});
}

void lock_listen(struct baton_lock *lock, lock_listener *listener, void *context)
{
    pthread_mutex_lock(&lock->keeper.mutex);
    lock->listener = listener;
    lock->listener_context = context;
    show(&lock->keeper);
    pthread_mutex_unlock(&lock->keeper.mutex);
}

static bool keep_value(struct baton_lock *lock, const void *value, size_t length)
{
    if (length > sizeof lock->value || (value == NULL && length > 0))
        return false;
    if (length > 0)
        memcpy(lock->value, value, length);
    lock->value_length = length;
    return true;
}

enum baton_code baton_lock_open(const struct baton_options *options, const char *name,
                                const struct baton_lock_options *lock_options,
                                struct baton_lock **lock)
{
    if (lock == NULL)
        return BATON_INVALID;
    *lock = calloc(1, sizeof **lock);
    if (*lock == NULL)
        return BATON_NO_RESOURCES;
    struct keeper *keeper = &(*lock)->keeper;
    struct baton_lock_options chosen = {0};
    keeper_init(keeper);
    if (!copy_options(&chosen, sizeof chosen, lock_options))
        return keeper_fail(keeper, BATON_INVALID, "baton_lock_options has a bad size or field");
    struct kv_span checked = lock_name_of(name);
    if (checked.length == 0)
        return keeper_fail(keeper, BATON_INVALID, BAD_LOCK_NAME_TEXT);
    memcpy((*lock)->name, checked.data, checked.length);
    if (!keep_value(*lock, chosen.value, chosen.value_length))
        return keeper_fail(keeper, BATON_INVALID, BAD_VALUE_TEXT);
    enum baton_code code = keeper_open(keeper, options, chosen.ttl_ns, chosen.flags);
    return code == BATON_OK ? keeper_start(keeper, contender_run, show) : code;
}

/* From here to the public calls, the mutex is held. */

static void set_place(struct baton_lock *lock, enum place_in_queue place)
{
    lock->place = place;
    lock->keeper.is_relied_on = place == PLACE_HOLDER;
    show(&lock->keeper);
}

static void leave(struct baton_lock *lock)
{
    lock->must_leave = true;
    set_place(lock, PLACE_OUT);
    keeper_wake(&lock->keeper);
}

static enum baton_code await_thread(struct baton_lock *lock, const bool *request)
{
    while (*request)
        keeper_await(&lock->keeper, BATON_FOREVER);
    if (lock->code != BATON_OK)
        lock->keeper.message = lock->why;
    return lock->code;
}

static bool holds(struct baton_lock *lock)
{
    return lock->place == PLACE_HOLDER && keeper_left_ns(&lock->keeper) > 0;
}

static void join(struct baton_lock *lock)
{
    if (lock->place == PLACE_HOLDER && !holds(lock))
        leave(lock);
    if (lock->place != PLACE_OUT)
        return;
    lock->setback = BATON_OK;
    set_place(lock, PLACE_JOINING);
    keeper_wake(&lock->keeper);
}

/* BATON_AGAIN unless it holds the lock now, or never will. */
static enum baton_code take_turn(struct baton_lock *lock, int64_t *token)
{
    struct keeper *keeper = &lock->keeper;
    if (lock->place == PLACE_REFUSED) {
        set_place(lock, PLACE_OUT);
        keeper->message = keeper->trouble;
        return lock->setback;
    }
    if (lock->place == PLACE_FIRST)
        set_place(lock, keeper_left_ns(keeper) > 0 ? PLACE_HOLDER : PLACE_FIRST);
    if (lock->place != PLACE_HOLDER)
        return BATON_AGAIN;
    if (token != NULL)
        *token = lock->token;
    return BATON_OK;
}

/* NULL unless the cluster has answered that the lock is not to be had now. */
static const char *why_busy(const struct baton_lock *lock)
{
    if (lock->place == PLACE_BEHIND)
        return "another holds it, or is ahead in its queue";
    if (lock->place == PLACE_HELD_UP)
        return "a holder from before the recovery may be at work for up to a ttl";
    return NULL;
}

static enum baton_code explain_wait(struct baton_lock *lock, enum baton_code code)
{
    struct keeper *keeper = &lock->keeper;
    if (lock->setback != BATON_OK) {
        keeper->message = keeper->trouble;
        return code == BATON_AGAIN ? code : lock->setback;
    }
    const char *why = why_busy(lock);
    if (why != NULL)
        return keeper_fail(keeper, code == BATON_AGAIN ? code : BATON_NOT_HOLDER, why);
    return keeper_fail(keeper, code, "the cluster has not answered in time");
}

enum baton_code baton_lock_acquire(struct baton_lock *lock, uint64_t wait_ns, int64_t *token)
{
    if (!is_open(lock))
        return BATON_INVALID;
    uint64_t deadline_ns = time_after(clock_now_ns(), wait_ns);
    pthread_mutex_lock(&lock->keeper.mutex);
    join(lock);
    enum baton_code code = take_turn(lock, token);
    for (bool has_time = true; code == BATON_AGAIN && has_time; code = take_turn(lock, token))
        has_time = keeper_await(&lock->keeper, deadline_ns);
    if (code == BATON_AGAIN)
        explain_wait(lock, code);
    pthread_mutex_unlock(&lock->keeper.mutex);
    return code;
}

enum baton_code baton_lock_try(struct baton_lock *lock, int64_t *token)
{
    if (!is_open(lock))
        return BATON_INVALID;
    struct keeper *keeper = &lock->keeper;
    uint64_t deadline_ns = time_after(clock_now_ns(), keeper->timeout_ns);
    pthread_mutex_lock(&keeper->mutex);
    join(lock);
    enum baton_code code;
    while ((code = take_turn(lock, token)) == BATON_AGAIN && why_busy(lock) == NULL &&
           keeper_await(keeper, deadline_ns))
        continue;
    if (code == BATON_AGAIN) {
        code = explain_wait(lock, BATON_TIMED_OUT);
        leave(lock);
    }
    while (code == BATON_NOT_HOLDER && lock->must_leave)
        keeper_await(keeper, BATON_FOREVER);
    pthread_mutex_unlock(&keeper->mutex);
    return code;
}

enum baton_code baton_lock_check(struct baton_lock *lock, uint64_t *left_ns)
{
    if (!is_open(lock))
        return BATON_INVALID;
    struct keeper *keeper = &lock->keeper;
    pthread_mutex_lock(&keeper->mutex);
    bool was_held = lock->place == PLACE_HOLDER;
    uint64_t left = was_held ? keeper_left_ns(keeper) : 0;
    if (left == 0)
        keeper_fail(keeper, BATON_NOT_HOLDER,
                    was_held ? keeper->trouble.text : "it has not been acquired");
    pthread_mutex_unlock(&keeper->mutex);
    if (left_ns != NULL)
        *left_ns = left;
    return left > 0 ? BATON_OK : BATON_NOT_HOLDER;
}

enum baton_code baton_lock_set_value(struct baton_lock *lock, const void *value, size_t length)
{
    if (!is_open(lock))
        return BATON_INVALID;
    struct keeper *keeper = &lock->keeper;
    pthread_mutex_lock(&keeper->mutex);
    enum baton_code code;
    if (keep_value(lock, value, length)) {
        lock->has_new_value = true;
        keeper_wake(keeper);
        code = await_thread(lock, &lock->has_new_value);
    } else {
        code = keeper_fail(keeper, BATON_INVALID, BAD_VALUE_TEXT);
    }
    if (code == BATON_OK && lock->place == PLACE_HOLDER && !holds(lock))
        code = keeper_fail(keeper, BATON_NOT_HOLDER, keeper->trouble.text);
    pthread_mutex_unlock(&keeper->mutex);
    return code;
}

enum baton_code baton_lock_release(struct baton_lock *lock)
{
    if (!is_open(lock))
        return BATON_INVALID;
    pthread_mutex_lock(&lock->keeper.mutex);
    leave(lock);
    enum baton_code code = await_thread(lock, &lock->must_leave);
    pthread_mutex_unlock(&lock->keeper.mutex);
    return code;
}

int64_t baton_lock_lease(struct baton_lock *lock)
{
    if (!is_open(lock))
        return 0;
    pthread_mutex_lock(&lock->keeper.mutex);
    int64_t lease = holds(lock) ? lock->keeper.lease : 0;
    pthread_mutex_unlock(&lock->keeper.mutex);
    return lease;
}

int baton_lock_fd(const struct baton_lock *lock)
{
    return is_open(lock) ? lock->keeper.alarm : -1;
}

void baton_lock_close(struct baton_lock *lock)
{
    if (lock != NULL && keeper_close(&lock->keeper))
        free(lock);
}

const char *baton_lock_message(const struct baton_lock *lock)
{
    return lock != NULL ? lock->keeper.message.text : baton_message(NULL);
}
