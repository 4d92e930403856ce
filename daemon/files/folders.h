/*
 * A running member's data folder and runtime folder: taken, labelled as its own, and watched. Only
 * its own user may reach into them, and for the socket alone, the clients' group.
 */
#ifndef BATON_DAEMON_FILES_FOLDERS_H
#define BATON_DAEMON_FILES_FOLDERS_H

#include <uv.h>

#include "common/config/group.h"
#include "common/config/place.h"
#include "storage/store.h"

#define RING_NAME "ring" /* in the runtime folder */

struct folders {
    const struct place *place;
    gid_t group;   /* of the clients, or NO_GROUP */
    int data_lock; /* descriptors, or -1 */
    int runtime_lock;
    bool foreign; /* a call failed because they are another cluster's, as a later start would */
    uv_timer_t watch;
};

/* Touches none of the member's files until it has the locks. Release them even if it fails. */
int folders_take(struct folders *folders, const struct place *place, struct error *error);
void folders_release(struct folders *folders);

/*
 * Closes a folder and all in it to other users, and refuses what one of them has left there. The
 * caller holds the folder's lock.
 */
int folders_make_private(const char *folder, struct error *error);

/* Lets the group pass through a closed folder to one socket in it. Only warns of closed parents. */
int folders_share_socket(const char *folder, const char *name, gid_t group, struct error *error);

/* Refuses a data folder with no label, if its saved list of members shows it to be another's. */
int folders_check_owner(struct folders *folders, const struct store_found *found,
                        struct error *error);

/* Once the member has accepted what is in them. */
void folders_label(const struct folders *folders);

/* Warns, once each: if the runtime files are likely to be deleted, and when they have been. */
void folders_watch(struct folders *folders, uv_loop_t *loop);
void folders_stop_watching(struct folders *folders);

#endif
