/*
 * Keeps a service manager informed, by systemd's protocol: datagrams to $NOTIFY_SOCKET. Without
 * that variable it does nothing. It never blocks, and sends again what could not be sent.
 */
#ifndef BATON_DAEMON_NOTIFIER_H
#define BATON_DAEMON_NOTIFIER_H

#include <sys/un.h>
#include <uv.h>

#include "common/config/place.h"
#include "ports/health.h"

enum service_stage {
    SERVICE_STARTING,
    SERVICE_READY, /* this member has started. Waiting for a quorum would stall one-by-one starts */
    SERVICE_STOPPING,
};

struct notifier {
    int fd; /* -1 if there is nobody to tell */
    struct sockaddr_un address;
    socklen_t address_length;
    struct statistics_buffer *statistics;
    const struct config *config;
    uv_timer_t timer;

    enum service_stage stage;
    enum service_stage told_stage;
    char told_status[HEALTH_SUMMARY_BYTES];
    uint64_t ping_gap_ns; /* zero without a watchdog */
    uint64_t pinged_ns;
    uint64_t pinged_for_ns; /* the time of the statistics that earned the last ping */
};

void notifier_start(struct notifier *notifier, uv_loop_t *loop,
                    struct statistics_buffer *statistics, const struct config *config);

/* Stages only go forward. */
void notifier_enter(struct notifier *notifier, enum service_stage stage);

void notifier_stop(struct notifier *notifier);

#endif
