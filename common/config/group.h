/* The hosts file's `group`, whose users may be clients on a member's host. */
#ifndef BATON_COMMON_CONFIG_GROUP_H
#define BATON_COMMON_CONFIG_GROUP_H

#include <stdbool.h>
#include <sys/types.h>

#include "common/base/error.h"

#define NO_GROUP ((gid_t)-1)

/* Takes a name or a number. The empty name gives NO_GROUP. May block on the name service. */
int group_find(const char *name, gid_t *group, struct error *error);

/* Whether the process at the other end of a Unix socket is in that group. */
bool group_has_peer(const char *name, int socket);

/* Whether the user database has that user in that group. May block on the name service. */
bool group_has_user(const char *name, uid_t user);

#endif
