#include "client/locks/keeper.h"

#include <poll.h>
#include <sys/eventfd.h>
#include <sys/timerfd.h>
#include <unistd.h>

#include "client/progress.h"
#include "common/base/clock.h"
#include "common/base/thread.h"

/* A member that has restarted is dialled, and the lease bound there, within this time. */
#define LONGEST_SLEEP_NS (100 * MILLISECOND)
#define NEVER UINT64_MAX

enum baton_code keeper_fail(struct keeper *keeper, enum baton_code code, const char *why)
{
    error_set(&keeper->message, "%s: %s", baton_code_text(code), why);
    return code;
}

void keeper_init(struct keeper *keeper)
{
    keeper->renew_at_ns = NEVER;
    keeper->process = getpid();
    keeper->wake = eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK);
    keeper->alarm = timerfd_create(CLOCK_BOOTTIME, TFD_CLOEXEC);
    pthread_mutex_init(&keeper->mutex, NULL);
    pthread_cond_init(&keeper->changed, NULL);
}

enum baton_code keeper_open(struct keeper *keeper, const struct baton_options *options,
                            uint64_t ttl_ns, uint64_t flags)
{
    keeper->ttl_ns = ttl_ns != 0 ? ttl_ns : KEEPER_DEFAULT_TTL_NS;
    keeper->binds = (flags & BATON_LEASE_UNBOUND) == 0;
    if ((flags & ~(uint64_t)BATON_LEASE_UNBOUND) != 0)
        return keeper_fail(keeper, BATON_INVALID, "the options have an unknown flag");
    if (keeper->ttl_ns < KV_MIN_TTL_NS || keeper->ttl_ns > KV_MAX_TTL_NS)
        return keeper_fail(keeper, BATON_INVALID, "a ttl is from 10 ms to 100 years");

    enum baton_code code = handle_open(&keeper->client, options);
    keeper->message = keeper->client.message;
    keeper->timeout_ns = keeper->client.session.timeout_ns;
    keeper->client.spins = false; /* it works in the background of somebody else's program */
    if (code == BATON_OK &&
        (keeper->wake < 0 || keeper->alarm < 0 || baton_fd(&keeper->client) < 0))
        return keeper_fail(keeper, BATON_NO_RESOURCES, "cannot make a lease's descriptors");
    return code;
}

enum baton_code keeper_start(struct keeper *keeper, void *(*run)(void *),
                             void (*show)(struct keeper *keeper))
{
    keeper->show = show;
    keeper->is_started =
        thread_start(&keeper->thread, "baton-lease", run, keeper, &keeper->message) == 0;
    return keeper->is_started ? BATON_OK : BATON_NO_RESOURCES;
}

bool keeper_close(struct keeper *keeper)
{
    if (keeper->process != getpid())
        return false;
    if (keeper->is_started) {
        pthread_mutex_lock(&keeper->mutex);
        keeper->is_closing = true;
        pthread_mutex_unlock(&keeper->mutex);
        keeper_wake(keeper);
        pthread_join(keeper->thread, NULL);
    } else {
        handle_close(&keeper->client);
    }
    if (keeper->wake >= 0)
        close(keeper->wake);
    if (keeper->alarm >= 0)
        close(keeper->alarm);
    pthread_cond_destroy(&keeper->changed);
    pthread_mutex_destroy(&keeper->mutex);
    return true;
}

void keeper_wake(const struct keeper *keeper)
{
    (void)eventfd_write(keeper->wake, 1);
}

void keeper_announce(struct keeper *keeper)
{
    keeper->show(keeper);
    pthread_cond_broadcast(&keeper->changed);
}

bool keeper_await(struct keeper *keeper, uint64_t deadline_ns)
{
    if (deadline_ns == BATON_FOREVER)
        return pthread_cond_wait(&keeper->changed, &keeper->mutex) == 0;
    struct timespec deadline = clock_timespec(deadline_ns);
    return clock_now_ns() < deadline_ns && pthread_cond_clockwait(&keeper->changed, &keeper->mutex,
                                                                  CLOCK_MONOTONIC, &deadline) == 0;
}

void keeper_set_alarm(const struct keeper *keeper, uint64_t at_ns)
{
    struct itimerspec when = {.it_value = clock_timespec(at_ns)};
    (void)timerfd_settime(keeper->alarm, TFD_TIMER_ABSTIME, &when, NULL);
}

void keeper_lose(struct keeper *keeper, const char *why)
{
    if (keeper->is_lost)
        return;
    keeper->is_lost = true;
    keeper->certain_ns = 0;
    error_set(&keeper->trouble, "%s", why);
    keeper_announce(keeper);
}

static void check_lapse(struct keeper *keeper, uint64_t certain_ns, uint64_t now_ns)
{
    if (keeper->is_relied_on && now_ns >= certain_ns)
        keeper_lose(keeper, "no renewal was answered in time: this process stood still, or could "
                            "reach no leader");
}

uint64_t keeper_left_ns(struct keeper *keeper)
{
    uint64_t now_ns = clock_boot_ns();
    check_lapse(keeper, keeper->certain_ns, now_ns);
    return time_left(keeper->certain_ns, now_ns);
}

/* For a grant or a renewal that was first sent at that time. */
static void extend(struct keeper *keeper, uint64_t sent_ns, uint64_t ttl_ns)
{
    pthread_mutex_lock(&keeper->mutex);
    check_lapse(keeper, keeper->certain_ns, clock_boot_ns());
    if (!keeper->is_lost) {
        uint64_t before_ns = keeper->certain_ns;
        keeper->certain_ns = sent_ns + ttl_ns;
        keeper_announce(keeper);
        /* The alarm may have gone off just before it was moved, and that cannot be taken back. */
        check_lapse(keeper, before_ns, clock_boot_ns());
    }
    pthread_mutex_unlock(&keeper->mutex);
    keeper->renew_at_ns = sent_ns + keeper->ttl_ns / RENEWALS_PER_TTL;
}

static void bind_links(struct keeper *keeper)
{
    if (!keeper->binds || keeper->lease == 0)
        return;
    FOR_TRANSPORTS (transport, &keeper->client.dialer)
        transport_bind(transport, keeper->lease);
}

static void set_lease(struct keeper *keeper, int64_t lease)
{
    pthread_mutex_lock(&keeper->mutex);
    keeper->lease = lease;
    keeper->certain_ns = 0;
    keeper->is_lost = false;
    keeper_announce(keeper);
    pthread_mutex_unlock(&keeper->mutex);
    keeper->renew_at_ns = NEVER;
    bind_links(keeper);
}

static void finish_sync(struct keeper *keeper)
{
    while (keys_lookup_is_syncing(&keeper->client))
        (void)keys_lookup_wait(&keeper->client, MILLISECOND);
}

enum baton_code keeper_command(struct keeper *keeper, const void *command, size_t length,
                               struct reply *outcome)
{
    finish_sync(keeper);
    return keys_command(&keeper->client, command, length, outcome);
}

enum baton_code keeper_revoke(struct keeper *keeper)
{
    if (keeper->lease == 0)
        return BATON_OK;
    struct kv_order order = kv_encode_order(KV_REVOKE, keeper->lease, 0);
    enum baton_code code = keeper_command(keeper, &order, sizeof order, NULL);
    set_lease(keeper, 0);
    return code == BATON_NO_LEASE ? BATON_OK : code;
}

enum baton_code keeper_grant(struct keeper *keeper)
{
    (void)keeper_revoke(keeper);
    int64_t id;
    if (keys_draw_lease(&keeper->client, &id) != BATON_OK)
        return BATON_NO_RESOURCES;
    set_lease(keeper, id);
    struct kv_order order = kv_encode_order(KV_GRANT, keeper->lease, keeper->ttl_ns);
    struct reply outcome;
    uint64_t sent_ns = clock_boot_ns();
    enum baton_code code = keeper_command(keeper, &order, sizeof order, &outcome);
    if (code == BATON_OK)
        extend(keeper, sent_ns, outcome.amount);
    else /* If it was granted after all, it has no keys, and may run out. */
        set_lease(keeper, 0);
    return code;
}

static bool is_lost(struct keeper *keeper)
{
    pthread_mutex_lock(&keeper->mutex);
    check_lapse(keeper, keeper->certain_ns, clock_boot_ns());
    bool lost = keeper->is_lost;
    pthread_mutex_unlock(&keeper->mutex);
    if (lost)
        keeper->renew_at_ns = NEVER;
    return lost;
}

bool keeper_renew(struct keeper *keeper)
{
    if (is_lost(keeper))
        return false;
    uint64_t sent_ns = clock_boot_ns();
    if (sent_ns < keeper->renew_at_ns)
        return true;
    finish_sync(keeper);
    struct reply outcome;
    enum baton_code code = keys_ask(&keeper->client, KEYS_RENEW, keeper->lease, &outcome);
    if (code == BATON_OK) {
        extend(keeper, sent_ns, outcome.amount);
        return !is_lost(keeper);
    }
    keeper->renew_at_ns = sent_ns + min_u64(keeper->ttl_ns / RENEWALS_PER_TTL, LONGEST_SLEEP_NS);
    pthread_mutex_lock(&keeper->mutex);
    if (code == BATON_NO_LEASE)
        keeper_lose(keeper, "the lease was revoked, ran out, or is from before a recovery");
    else if (!keeper->is_lost)
        keeper->trouble = keeper->client.message;
    pthread_mutex_unlock(&keeper->mutex);
    return !is_lost(keeper);
}

void keeper_sleep(struct keeper *keeper, uint64_t wait_ns)
{
    struct baton *client = &keeper->client;
    if (!keys_lookup_is_open(client))
        progress_rest(client);
    bind_links(keeper);
    struct pollfd events[] = {{.fd = keeper->wake, .events = POLLIN},
                              {.fd = baton_fd(client), .events = POLLIN}};
    wait_ns = min_u64(wait_ns, time_left(keeper->renew_at_ns, clock_boot_ns()));
    struct timespec wait = clock_timespec(min_u64(wait_ns, LONGEST_SLEEP_NS));
    if (ppoll(events, sizeof events / sizeof *events, &wait, NULL) > 0 && events[0].revents != 0)
        (void)eventfd_read(keeper->wake, &(eventfd_t){0});
}

void keeper_finish(struct keeper *keeper)
{
    (void)keeper_revoke(keeper);
    /* Here, since only the thread that holds the links' crash marks can let go of them. */
    handle_close(&keeper->client);
}
