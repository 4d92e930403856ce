/* A member's own folders: private to its user, and used by one daemon at a time. */
#ifndef BATON_DAEMON_FOLDER_H
#define BATON_DAEMON_FOLDER_H

#include <stdbool.h>

#include "common/base/error.h"

#define FOLDER_LOCK_NAME "lock" /* holds the daemon's process id */

/*
 * Makes the absolute `path` and its missing parents, durably. Refuses a folder that another user
 * owns, could have planted files in, or could swap for one of their own. It changes
 * no mode of what exists, which a running daemon may be using: see privacy.h.
 */
int folder_make(const char *path, struct error *error);

/* The same, but any user may pass through the parents that it makes, as far as the folder. */
int folder_make_reachable(const char *path, struct error *error);

/* Gives a descriptor that holds the folder's lock, or -1. Waits a moment for a dying holder. */
int folder_lock(const char *path, struct error *error);

bool folder_is_same(const char *path, const char *other);
bool folder_is_in_memory(const char *path);

#endif
