/* A file that is written under a second name, and gets its real one only when it is whole. */
#ifndef BATON_CLI_DRAFT_H
#define BATON_CLI_DRAFT_H

#include <limits.h>
#include <stddef.h>

#include "common/base/error.h"

struct draft {
    char path[PATH_MAX];
    int fd;
};

/* One at a time. SIGINT, SIGTERM and SIGHUP remove the draft. */
int draft_open(struct draft *draft, const char *path, struct error *error);
int draft_write(struct draft *draft, const void *bytes, size_t length, struct error *error);
int draft_empty(struct draft *draft, struct error *error);

/* Durably gives it its name. */
int draft_publish(struct draft *draft, struct error *error);

/* Removes it, unless it was published. */
void draft_close(struct draft *draft);

#endif
