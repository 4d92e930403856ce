/*
 * Whom a handle may dial, and where. The cluster's list decides once a member has shown it. The
 * hosts file serves before that, and again whenever the list leads nowhere.
 */
#ifndef BATON_CLIENT_DIRECTORY_H
#define BATON_CLIENT_DIRECTORY_H

#include "common/config/config.h"

#define MEMBER_PLACES 2

struct directory {
    struct configuration listed; /* the cluster's, or empty */
    struct configuration filed;
    uint32_t version; /* of `listed`, or zero if any list is to be believed over it */
    uint16_t members; /* to be dialled */
    uint16_t own; /* those of `filed` that the handle's own cluster has listed: see own_cluster.h */
    uint32_t revision; /* advances when those or their addresses may have changed */
};

void directory_init(struct directory *directory, const struct config *config);

/* Takes a member's list, if that is committed and is news. */
void directory_learn(struct directory *directory, const struct configuration *configuration);

/* Adds the members that the file has now. One that cannot be read adds those that it had. */
void directory_reread(struct directory *directory, const char *path);

/* Gives how many addresses are known for the member, and stores them, the likelier first. */
size_t directory_places(const struct directory *directory, int member,
                        struct config_member places[MEMBER_PLACES]);

#endif
