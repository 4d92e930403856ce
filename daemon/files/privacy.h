/* Who may reach a member's files: its own user, and for the socket alone, the clients' group. */
#ifndef BATON_DAEMON_FILES_PRIVACY_H
#define BATON_DAEMON_FILES_PRIVACY_H

#include "common/config/group.h"

/* Like group_find(), but refuses a group that this process cannot give its files to. */
int privacy_find_group(const char *name, gid_t *group, struct error *error);

/*
 * Closes a folder and all in it to other users, and refuses what one of them has left there. The
 * caller holds the folder's lock.
 */
int privacy_close(const char *folder, struct error *error);

/* Refuses a folder that the group's users could swap for one of their own. */
int privacy_check_parents(const char *folder, gid_t group, struct error *error);

/* Lets the group pass through a closed folder to one socket in it. Only warns of closed parents. */
int privacy_share_socket(const char *folder, const char *name, gid_t group, struct error *error);

#endif
