#include "cli/doctor/folders.h"

#include <errno.h>
#include <fcntl.h>
#include <libgen.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <sys/statvfs.h>
#include <unistd.h>

#include "storage/folder.h"

#define ANOTHER_FOLDER "or name another folder in the hosts file"

uint64_t free_bytes_at(const char *path)
{
    /* ramfs, and tmpfs without a size, report no blocks at all. */
    struct statvfs system;
    bool bounded = statvfs(path, &system) == 0 && system.f_blocks > 0;
    return bounded ? (uint64_t)system.f_bavail * system.f_frsize : UINT64_MAX;
}

bool make_scratch_near(char scratch[PATH_MAX], const char *folder)
{
    char copy[PATH_MAX];
    struct stat found;
    (void)snprintf(copy, sizeof copy, "%s", folder);
    char *parent = dirname(copy);
    folder_find_nearest(parent, &found);
    errno = ENAMETOOLONG;
    return snprintf(scratch, PATH_MAX, "%s/baton-doctor-XXXXXX", parent) < PATH_MAX &&
           mkdtemp(scratch) != NULL;
}

/* The daemon's own tests of the folders on the way, tried on a scratch folder beside its own. */
static bool parents_are_safe(const char *folder, struct topic topic)
{
    char scratch[PATH_MAX];
    if (!make_scratch_near(scratch, folder))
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
    finding_failure(topic, "correct the owner and mode, " ANOTHER_FOLDER, "%s", error.text);
    return false;
}

static bool is_usable(const struct survey *survey, const struct stat *found, const char *folder,
                      struct topic topic)
{
    if (!S_ISDIR(found->st_mode)) {
        finding_failure(topic, "move it away, " ANOTHER_FOLDER, "%s is not a folder",
                        survey->nearest);
        return false;
    }
    bool closed = faccessat(AT_FDCWD, survey->nearest, X_OK, AT_EACCESS) != 0;
    if ((survey->exists || closed) && found->st_uid != geteuid()) {
        finding_warning(topic, "run batond and `baton doctor` as that user, " ANOTHER_FOLDER,
                        "%s belongs to user %u, not to this one, so it was not checked",
                        survey->nearest, found->st_uid);
        return false;
    }
    if (faccessat(AT_FDCWD, survey->nearest, W_OK | X_OK, AT_EACCESS) != 0) {
        struct error error;
        error_system(&error, "cannot write in %s", survey->nearest);
        finding_failure(topic, "make the folder and give it to batond's user, " ANOTHER_FOLDER,
                        "%s cannot be used: %s", folder, error.text);
        return false;
    }
    if (survey->exists && (found->st_mode & S_IWOTH) != 0) {
        finding_failure(topic, "check its files, then run chmod 700 on it",
                        "any user can write to %s", folder);
        return false;
    }
    return parents_are_safe(folder, topic);
}

bool survey_folder(struct survey *survey, const char *folder, struct topic topic)
{
    struct stat found = {0};
    (void)snprintf(survey->nearest, sizeof survey->nearest, "%s", folder);
    folder_find_nearest(survey->nearest, &found);
    survey->exists = strcmp(survey->nearest, folder) == 0;
    survey->in_memory = folder_is_in_memory(survey->nearest);
    survey->free_bytes = free_bytes_at(survey->nearest);
    return is_usable(survey, &found, folder, topic);
}
