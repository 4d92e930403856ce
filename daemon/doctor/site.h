/* Looking at a member's folder, which may not exist yet, without making or changing it. */
#ifndef BATON_DAEMON_DOCTOR_SITE_H
#define BATON_DAEMON_DOCTOR_SITE_H

#include <limits.h>

#include "daemon/doctor/report.h"

struct site {
    char nearest[PATH_MAX]; /* the folder, or else the closest above it that exists */
    bool exists;
    bool in_memory;
    uint64_t free_bytes;
};

/* Gives false, having reported why, if batond could not use the folder as this user. */
bool site_survey(struct site *site, const char *folder, struct topic topic);

/* UINT64_MAX where there is no bound. */
uint64_t site_free_bytes(const char *path);

/* Makes a new private folder as close above `folder` as it can. Sets errno on failure. */
bool site_make_scratch(char scratch[PATH_MAX], const char *folder);

#endif
