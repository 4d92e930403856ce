#include "daemon/notifier.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "common/base/clock.h"
#include "common/base/log.h"
#include "common/base/text.h"

#define LOOK_INTERVAL_NS (100 * MILLISECOND)
#define PINGS_PER_PERIOD 4

static const char *variable(const char *name)
{
    const char *value = secure_getenv(name);
    return value != NULL ? value : "";
}

static uint64_t number_in(const char *name)
{
    const char *value = variable(name);
    return text_is_made_of(value, TEXT_DIGITS) ? strtoull(value, NULL, 10) : 0;
}

/* Zero if there is no watchdog, or it is meant for another process. */
static uint64_t watchdog_period_ns(void)
{
    if (*variable("WATCHDOG_PID") != '\0' && number_in("WATCHDOG_PID") != (uint64_t)getpid())
        return 0;
    return min_u64(number_in("WATCHDOG_USEC"), UINT64_MAX / MICROSECOND) * MICROSECOND;
}

static int open_socket(struct notifier *notifier, const char *name, struct error *error)
{
    size_t length = strlen(name);
    if ((name[0] != '/' && name[0] != '@') || length >= sizeof notifier->address.sun_path)
        return error_set(error, "NOTIFY_SOCKET is not the address of a Unix socket: %.200s", name);
    notifier->address.sun_family = AF_UNIX;
    memcpy(notifier->address.sun_path, name, length);
    if (name[0] == '@')
        notifier->address.sun_path[0] = '\0';
    notifier->address_length = (socklen_t)(offsetof(struct sockaddr_un, sun_path) + length);
    notifier->fd = socket(AF_UNIX, SOCK_DGRAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0);
    return notifier->fd < 0 ? error_system(error, "cannot make a socket") : 0;
}

static bool deliver(const struct notifier *notifier, const char *message)
{
    if (sendto(notifier->fd, message, strlen(message), MSG_NOSIGNAL,
               (const struct sockaddr *)&notifier->address, notifier->address_length) >= 0)
        return true;
    struct error error;
    error_system(&error, "cannot notify the service manager");
    log_line("%s", error.text);
    return false;
}

static bool has_earned_ping(const struct notifier *notifier, const struct health *health)
{
    uint64_t taken_ns = health->statistics->taken_ns;
    if (notifier->ping_gap_ns == 0 || taken_ns == 0 ||
        clock_now_ns() - notifier->pinged_ns < notifier->ping_gap_ns)
        return false;
    /* Under a very long heartbeat, the thread is rightly asleep. */
    return taken_ns != notifier->pinged_for_ns ||
           health->age_ns < 2 * notifier->config->heartbeat_ns;
}

static void tell_news(struct notifier *notifier)
{
    struct health health;
    health_check(&health, notifier->statistics, notifier->config->timeout_ns);
    bool pings = has_earned_ping(notifier, &health);
    char message[HEALTH_SUMMARY_BYTES + 64] = "";
    if (notifier->stage != notifier->told_stage)
        text_append(message, sizeof message, "%s=1\n",
                    notifier->stage == SERVICE_READY ? "READY" : "STOPPING");
    if (strcmp(health.summary, notifier->told_status) != 0)
        text_append(message, sizeof message, "STATUS=%s\n", health.summary);
    if (pings)
        text_append(message, sizeof message, "WATCHDOG=1\n");
    if (message[0] == '\0' || !deliver(notifier, message))
        return;

    notifier->told_stage = notifier->stage;
    memcpy(notifier->told_status, health.summary, sizeof health.summary);
    if (pings) {
        notifier->pinged_ns = clock_now_ns();
        notifier->pinged_for_ns = health.statistics->taken_ns;
    }
}

static void on_timer(uv_timer_t *timer)
{
    tell_news(timer->data);
}

void notifier_start(struct notifier *notifier, uv_loop_t *loop,
                    struct statistics_buffer *statistics, const struct config *config)
{
    *notifier = (struct notifier){.fd = -1, .statistics = statistics, .config = config};
    const char *name = variable("NOTIFY_SOCKET");
    struct error error;
    if (name[0] == '\0')
        return;
    if (open_socket(notifier, name, &error) != 0) {
        log_line("cannot notify the service manager: %s", error.text);
        return;
    }
    notifier->ping_gap_ns = watchdog_period_ns() / PINGS_PER_PERIOD;
    uint64_t interval_ns = LOOK_INTERVAL_NS;
    if (notifier->ping_gap_ns != 0)
        interval_ns = min_u64(interval_ns, max_u64(notifier->ping_gap_ns / 2, MILLISECOND));
    uv_timer_init(loop, &notifier->timer);
    notifier->timer.data = notifier;
    uv_timer_start(&notifier->timer, on_timer, 0, interval_ns / MILLISECOND);
}

void notifier_enter(struct notifier *notifier, enum service_stage stage)
{
    if (notifier->fd < 0 || stage <= notifier->stage)
        return;
    notifier->stage = stage;
    tell_news(notifier);
}

void notifier_stop(struct notifier *notifier)
{
    if (notifier->fd < 0)
        return;
    notifier_enter(notifier, SERVICE_STOPPING);
    uv_close((uv_handle_t *)&notifier->timer, NULL);
    close(notifier->fd);
    notifier->fd = -1;
}
