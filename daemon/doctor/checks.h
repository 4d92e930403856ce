/* The doctor's checks. None changes a member's files, or says anything to a running member. */
#ifndef BATON_DAEMON_DOCTOR_CHECKS_H
#define BATON_DAEMON_DOCTOR_CHECKS_H

#include "common/config/place.h"
#include "daemon/doctor/report.h"

enum presence {
    PRESENCE_STOPPED,
    PRESENCE_RUNNING,
    PRESENCE_UNKNOWN, /* its data folder is closed to this user */
};

/* A member on this host. */
struct patient {
    int index;
    struct sockaddr_storage address;
    char data_folder[PATH_MAX];
    char runtime_folder[PATH_MAX];
    enum presence presence;
};

struct visit {
    struct report report;
    struct config config;
    struct patient patients[MAX_MEMBERS];
    size_t patient_count;
};

static inline struct topic topic_of(struct visit *visit, const char *check, int member)
{
    return (struct topic){&visit->report, check, member};
}

/* Finds the patients: the member `wanted`, or with NO_MEMBER all that are on this host. */
void check_members(struct visit *visit, int wanted);

void check_secret(struct visit *visit);
void check_devices(struct visit *visit);
void check_memlock(struct visit *visit);
void check_runtime(struct visit *visit);
void check_data(struct visit *visit);
void check_ports(struct visit *visit);
void check_reach(struct visit *visit);
void check_revoke(struct visit *visit);

#endif
