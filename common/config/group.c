#include "common/config/group.h"

#include <errno.h>
#include <grp.h>
#include <limits.h>
#include <pwd.h>
#include <stdlib.h>
#include <string.h>
#include <sys/socket.h>

#include "common/base/bounds.h"

/* An entry holds the names of all the group's users. */
#define MAX_ENTRY_TEXT_BYTES (16 * MIB)

/* Gives an errno value, and leaves `group` alone if there is no such name. */
static int look_up(const char *name, gid_t *group)
{
    int cause = ERANGE;
    for (size_t size = 4 * KIB; cause == ERANGE && size <= MAX_ENTRY_TEXT_BYTES; size *= 4) {
        char *text = malloc(size);
        struct group entry;
        struct group *found = NULL;
        cause = text == NULL ? ENOMEM : getgrnam_r(name, &entry, text, size, &found);
        if (found != NULL)
            *group = found->gr_gid;
        free(text);
    }
    return cause;
}

int group_find(const char *name, gid_t *group, struct error *error)
{
    *group = NO_GROUP;
    if (name[0] == '\0')
        return 0;
    if (name[strspn(name, "0123456789")] == '\0') {
        *group = (gid_t)min_u64(strtoull(name, NULL, 10), NO_GROUP);
    } else {
        errno = look_up(name, group);
        if (errno != 0 && errno != ENOENT)
            return error_system(error, "cannot look up the group %s", name);
    }
    if (*group == NO_GROUP)
        return error_set(error,
                         "this host has no group %s; make it with groupadd, or change group in "
                         "the hosts file",
                         name);
    return 0;
}

static bool is_supplementary(gid_t group, int socket)
{
    /* With no room, the kernel only says how much is needed. */
    socklen_t size = 0;
    (void)getsockopt(socket, SOL_SOCKET, SO_PEERGROUPS, NULL, &size);
    gid_t *groups = size > 0 ? malloc(size) : NULL;
    bool found = false;
    if (groups != NULL && getsockopt(socket, SOL_SOCKET, SO_PEERGROUPS, groups, &size) == 0) {
        for (size_t i = 0; i < size / sizeof *groups; i++)
            found = found || groups[i] == group;
    }
    free(groups);
    return found;
}

bool group_has_peer(const char *name, int socket)
{
    gid_t group;
    struct error ignored;
    struct ucred peer;
    if (group_find(name, &group, &ignored) != 0 || group == NO_GROUP ||
        getsockopt(socket, SOL_SOCKET, SO_PEERCRED, &peer, &(socklen_t){sizeof peer}) != 0)
        return false;
    return peer.gid == group || is_supplementary(group, socket);
}

static bool is_listed(gid_t group, const struct passwd *user)
{
    int count = NGROUPS_MAX;
    gid_t *groups = malloc((size_t)count * sizeof *groups);
    bool found = false;
    if (groups != NULL && getgrouplist(user->pw_name, user->pw_gid, groups, &count) >= 0) {
        for (int i = 0; i < count; i++)
            found = found || groups[i] == group;
    }
    free(groups);
    return found;
}

bool group_has_user(const char *name, uid_t user)
{
    gid_t group;
    struct error ignored;
    struct passwd entry;
    struct passwd *found = NULL;
    char text[16 * KIB];
    return group_find(name, &group, &ignored) == 0 && group != NO_GROUP &&
           getpwuid_r(user, &entry, text, sizeof text, &found) == 0 && found != NULL &&
           is_listed(group, found);
}
