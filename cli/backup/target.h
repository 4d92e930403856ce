/* A member on this host whose data folder is to be restored. */
#ifndef BATON_CLI_BACKUP_TARGET_H
#define BATON_CLI_BACKUP_TARGET_H

#include "common/config/config.h"
#include "storage/files.h"

struct target {
    int member;
    bool of_service;
    char data_folder[PATH_MAX];
    char runtime_folder[PATH_MAX];
    int lock;            /* -1 until it is taken */
    struct files *files; /* NULL until then */
};

int target_init(struct target *target, const struct config *config, int member,
                struct error *error);

/* Refuses a member that runs, has data, or is another user's. Changes nothing. */
int target_check(const struct target *target, struct error *error);

/* Makes the folder if it is missing, locks it, and checks again that it has no data. */
int target_take(struct target *target, struct error *error);

void target_release(struct target *target);

#endif
