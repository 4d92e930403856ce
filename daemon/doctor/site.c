#include "daemon/doctor/site.h"

#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <sys/statvfs.h>
#include <unistd.h>

#include "daemon/folder.h"

#define ANOTHER_FOLDER "or name another folder in the hosts file"

static void go_up(char *path)
{
    char *slash = strrchr(path, '/');
    slash[slash == path ? 1 : 0] = '\0';
}

static void climb_to_existing(char *path, struct stat *found)
{
    while (stat(path, found) != 0 && strcmp(path, "/") != 0)
        go_up(path);
}

uint64_t site_free_bytes(const char *path)
{
    /* ramfs, and tmpfs without a size, report no blocks at all. */
    struct statvfs system;
    bool bounded = statvfs(path, &system) == 0 && system.f_blocks > 0;
    return bounded ? (uint64_t)system.f_bavail * system.f_frsize : UINT64_MAX;
}

bool site_make_scratch(char scratch[PATH_MAX], const char *folder)
{
    char parent[PATH_MAX];
    struct stat found;
    (void)snprintf(parent, sizeof parent, "%s", folder);
    go_up(parent);
    climb_to_existing(parent, &found);
    errno = ENAMETOOLONG;
    return snprintf(scratch, PATH_MAX, "%s/baton-doctor-XXXXXX", parent) < PATH_MAX &&
           mkdtemp(scratch) != NULL;
}

/* The daemon's own tests of the folders on the way, tried on a scratch folder beside its own. */
static bool way_is_safe(const char *folder, struct topic topic)
{
    char scratch[PATH_MAX];
    if (!site_make_scratch(scratch, folder))
        return true;
    struct error error;
    bool safe = folder_make(scratch, &error) == 0;
    rmdir(scratch);
    if (safe)
        return true;
    /* Its text may name the scratch folder, which means nothing to the reader. */
    char *name = strstr(error.text, scratch);
    if (name != NULL) {
        *name = '\0';
        error_set(&error, "%s%s%s", error.text, folder, name + strlen(scratch));
    }
    report_failure(topic, "correct the owner and mode, " ANOTHER_FOLDER, "%s", error.text);
    return false;
}

static bool is_usable(const struct site *site, const struct stat *found, const char *folder,
                      struct topic topic)
{
    if (!S_ISDIR(found->st_mode)) {
        report_failure(topic, "move it away, " ANOTHER_FOLDER, "%s is not a folder", site->nearest);
        return false;
    }
    bool closed = faccessat(AT_FDCWD, site->nearest, X_OK, AT_EACCESS) != 0;
    if ((site->exists || closed) && found->st_uid != geteuid()) {
        report_warning(topic, "run batond and `baton doctor` as that user, " ANOTHER_FOLDER,
                       "%s belongs to user %u, not to this one, so it was not checked",
                       site->nearest, found->st_uid);
        return false;
    }
    if (faccessat(AT_FDCWD, site->nearest, W_OK | X_OK, AT_EACCESS) != 0) {
        struct error error;
        error_system(&error, "cannot write in %s", site->nearest);
        report_failure(topic, "make the folder and give it to batond's user, " ANOTHER_FOLDER,
                       "%s cannot be used: %s", folder, error.text);
        return false;
    }
    if (site->exists && (found->st_mode & S_IWOTH) != 0) {
        report_failure(topic, "check its files, then run chmod 700 on it",
                       "any user can write to %s", folder);
        return false;
    }
    return way_is_safe(folder, topic);
}

bool site_survey(struct site *site, const char *folder, struct topic topic)
{
    struct stat found = {0};
    (void)snprintf(site->nearest, sizeof site->nearest, "%s", folder);
    climb_to_existing(site->nearest, &found);
    site->exists = strcmp(site->nearest, folder) == 0;
    site->in_memory = folder_is_in_memory(site->nearest);
    site->free_bytes = site_free_bytes(site->nearest);
    return is_usable(site, &found, folder, topic);
}
