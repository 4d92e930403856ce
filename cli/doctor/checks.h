/* The doctor's checks. None changes a member's files, or says anything to a running member. */
#ifndef BATON_CLI_DOCTOR_CHECKS_H
#define BATON_CLI_DOCTOR_CHECKS_H

#include <sys/socket.h>

#include "common/base/amount.h"
#include "common/config/config.h"

enum finding_level {
    FINDING_OK,
    FINDING_WARNING,
    FINDING_FAILURE,
    FINDING_LEVELS,
};

/* What a finding is about. */
struct topic {
    const char *check;
    int member; /* or NO_MEMBER */
};

/* Findings are printed one by one as text, or at the close as JSON. */
void report_open(bool json);
bool report_close(void); /* false if there was a failure */

void report_add(struct topic topic, enum finding_level level, const char *remedy,
                const char *format, ...) __attribute__((format(printf, 4, 5)));

#define finding_ok(topic, ...) report_add(topic, FINDING_OK, NULL, __VA_ARGS__)
#define finding_warning(topic, remedy, ...) report_add(topic, FINDING_WARNING, remedy, __VA_ARGS__)
#define finding_failure(topic, remedy, ...) report_add(topic, FINDING_FAILURE, remedy, __VA_ARGS__)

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
    struct config config;
    size_t feed_bytes; /* a member's */
    struct local_member locals[MAX_MEMBERS];
    size_t local_count;
};

void check_certificates(const struct doctor *doctor);
void check_devices(const struct doctor *doctor);
void check_memlock(const struct doctor *doctor);
void check_limits(const struct doctor *doctor);
void check_runtime(const struct doctor *doctor);
void check_data(const struct doctor *doctor);
void check_ports(const struct doctor *doctor);
void check_reach(const struct doctor *doctor);
void check_revoke(const struct doctor *doctor);

/* A new private folder, for a check to fill. Sets errno on failure. */
bool make_scratch_folder(char folder[PATH_MAX], const struct local_member *local);

#endif
