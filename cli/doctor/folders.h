/* Looking at a member's folder, which may not exist yet, without making or changing it. */
#ifndef BATON_CLI_DOCTOR_FOLDERS_H
#define BATON_CLI_DOCTOR_FOLDERS_H

#include <limits.h>
#include <stdint.h>

#include "cli/doctor/report.h"

struct survey {
    char nearest[PATH_MAX]; /* the folder, or else the closest above it that exists */
    bool exists;
    bool in_memory;
    uint64_t free_bytes;
};

/* Gives false, having reported why, if batond could not use the folder as this user. */
bool survey_folder(struct survey *survey, const char *folder, struct topic topic);

/* UINT64_MAX where there is no bound. */
uint64_t free_bytes_at(const char *path);

/* Makes a new private folder as close above `folder` as it can. Sets errno on failure. */
bool make_scratch_near(char scratch[PATH_MAX], const char *folder);

#endif
