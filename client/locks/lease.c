/* The public calls on a lease that is kept alive. */
#include <stdlib.h>

#include "client/locks/keeper.h"
#include "common/base/clock.h"
#include "common/base/thread.h"

struct baton_lease {
    struct keeper keeper;    /* first, so that its thread can find the rest */
    enum baton_code granted; /* under the mutex; BATON_AGAIN until that is known */
    int64_t id;              /* the caller's */
};

static void show(struct keeper *keeper)
{
    if (keeper->is_relied_on)
        keeper_set_alarm(keeper, keeper->is_lost ? ALARM_NOW : keeper->certain_ns);
}

/* BATON_AGAIN if the grant took longer than the lease lasts. */
static enum baton_code try_grant(struct baton_lease *lease, bool is_last)
{
    struct keeper *keeper = &lease->keeper;
    enum baton_code code = keeper_grant(keeper);
    pthread_mutex_lock(&keeper->mutex);
    if (code == BATON_OK && keeper_left_ns(keeper) == 0)
        code = handle_fail(&keeper->client, is_last ? BATON_TIMED_OUT : BATON_AGAIN,
                           "the cluster takes longer to grant a lease than its ttl");
    keeper->is_relied_on = code == BATON_OK;
    keeper->trouble = keeper->client.message;
    lease->granted = code;
    keeper_announce(keeper);
    pthread_mutex_unlock(&keeper->mutex);
    return code;
}

static bool is_closing(struct keeper *keeper)
{
    pthread_mutex_lock(&keeper->mutex);
    bool closing = keeper->is_closing;
    pthread_mutex_unlock(&keeper->mutex);
    return closing;
}

static void *keep(void *argument)
{
    struct baton_lease *lease = argument;
    struct keeper *keeper = &lease->keeper;
    thread_set_urgent(true);
    uint64_t deadline_ns = time_after(clock_now_ns(), keeper->timeout_ns);
    while (try_grant(lease, clock_now_ns() >= deadline_ns) == BATON_AGAIN)
        continue;
    while (!is_closing(keeper)) {
        (void)keeper_renew(keeper);
        keeper_sleep(keeper, BATON_FOREVER);
    }
    keeper_finish(keeper);
    return NULL;
}

static enum baton_code await_grant(struct baton_lease *lease)
{
    struct keeper *keeper = &lease->keeper;
    pthread_mutex_lock(&keeper->mutex);
    while (lease->granted == BATON_AGAIN)
        keeper_await(keeper, BATON_FOREVER);
    enum baton_code code = lease->granted;
    if (code == BATON_OK)
        lease->id = keeper->lease;
    else
        keeper->message = keeper->trouble;
    pthread_mutex_unlock(&keeper->mutex);
    return code;
}

enum baton_code baton_lease_open(const struct baton_options *options,
                                 const struct baton_lease_options *lease_options,
                                 struct baton_lease **lease)
{
    if (lease == NULL)
        return BATON_INVALID;
    *lease = calloc(1, sizeof **lease);
    if (*lease == NULL)
        return BATON_NO_RESOURCES;
    struct keeper *keeper = &(*lease)->keeper;
    struct baton_lease_options chosen = {0};
    keeper_init(keeper);
    (*lease)->granted = BATON_AGAIN;
    if (!copy_options(&chosen, sizeof chosen, lease_options))
        return keeper_fail(keeper, BATON_INVALID, "baton_lease_options has a bad size or field");
    enum baton_code code = keeper_open(keeper, options, chosen.ttl_ns, chosen.flags);
    if (code == BATON_OK)
        code = keeper_start(keeper, keep, show);
    return code == BATON_OK ? await_grant(*lease) : code;
}

void baton_lease_close(struct baton_lease *lease)
{
    if (lease != NULL && keeper_close(&lease->keeper))
        free(lease);
}

const char *baton_lease_message(const struct baton_lease *lease)
{
    return lease != NULL ? lease->keeper.message.text : baton_message(NULL);
}

int64_t baton_lease_id(const struct baton_lease *lease)
{
    return lease != NULL ? lease->id : 0;
}

enum baton_code baton_lease_check(struct baton_lease *lease, uint64_t *left_ns)
{
    if (baton_lease_id(lease) == 0)
        return BATON_INVALID;
    struct keeper *keeper = &lease->keeper;
    pthread_mutex_lock(&keeper->mutex);
    uint64_t left = keeper_left_ns(keeper);
    enum baton_code code =
        left > 0 ? BATON_OK : keeper_fail(keeper, BATON_NO_LEASE, keeper->trouble.text);
    pthread_mutex_unlock(&keeper->mutex);
    if (left_ns != NULL)
        *left_ns = left;
    return code;
}

int baton_lease_fd(const struct baton_lease *lease)
{
    return baton_lease_id(lease) != 0 ? lease->keeper.alarm : -1;
}
