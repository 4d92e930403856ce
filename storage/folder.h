/* A member's own folders: private to its user, and used by one daemon at a time. */
#ifndef BATON_STORAGE_FOLDER_H
#define BATON_STORAGE_FOLDER_H

#include <limits.h>
#include <stdbool.h>
#include <sys/stat.h>

#include "common/base/error.h"

#define FOLDER_LOCK_NAME "lock" /* holds the daemon's process id */

/*
 * Makes the absolute `path` and its missing parents, durably. Refuses a folder that another user
 * owns, could have planted files in, or could swap for one of their own. It changes no mode of
 * what exists, which a running daemon may be using.
 */
int folder_make(const char *path, struct error *error);

/* The same, but any user may pass through the parents that it makes, as far as the folder. */
int folder_make_reachable(const char *path, struct error *error);

/* Gives a descriptor that holds the folder's lock, or -1. Waits a moment for a dying holder. */
int folder_lock(const char *path, struct error *error);

/*
 * Gives EWOULDBLOCK if somebody holds that lock, and else 0 or why it could not be tried. It holds
 * the lock for an instant, and a daemon that starts just then waits.
 */
int folder_probe_lock(const char *path);

/* Shortens the absolute `path` to the longest part that exists. */
void folder_find_nearest(char path[PATH_MAX], struct stat *found);

int folder_sync(const char *path, struct error *error);
bool folder_is_same(const char *path, const char *other);
bool folder_is_in_memory(const char *path);

/* Fails, saying what follows, if a file of a running member is gone from its runtime folder. */
int folder_check_runtime_files(const char *folder, struct error *error);
#define FOLDER_RUNTIME_REMEDY \
    "stop this member with SIGTERM, which loses nothing, and start it again"

#endif
