/* The doctor's checks. None changes a member's files, or says anything to a running member. */
#ifndef BATON_CLI_DOCTOR_CHECKS_H
#define BATON_CLI_DOCTOR_CHECKS_H

#include <sys/socket.h>

#include "cli/doctor/report.h"
#include "common/base/amount.h"
#include "common/config/config.h"

enum presence {
    PRESENCE_STOPPED,
    PRESENCE_RUNNING,
    PRESENCE_UNKNOWN, /* its data folder is closed to this user */
};

/* A member on this host. */
struct local_member {
    int index;
    struct sockaddr_storage address;
    char data_folder[PATH_MAX];
    char runtime_folder[PATH_MAX];
    enum presence presence;
};

struct doctor {
    struct report report;
    struct config config;
    size_t feed_bytes; /* a member's */
    struct local_member locals[MAX_MEMBERS];
    size_t local_count;
};

static inline struct topic topic_of(struct doctor *doctor, const char *check, int member)
{
    return (struct topic){&doctor->report, check, member};
}

/* Finds the local members: `wanted`, or with NO_MEMBER all that are on this host. */
void check_members(struct doctor *doctor, int wanted);

void check_secret(struct doctor *doctor);
void check_devices(struct doctor *doctor);
void check_memlock(struct doctor *doctor);
void check_runtime(struct doctor *doctor);
void check_data(struct doctor *doctor);
void check_ports(struct doctor *doctor);
void check_reach(struct doctor *doctor);
void check_revoke(struct doctor *doctor);

#endif
