#include "common/config/paths.h"

#include <errno.h>
#include <pwd.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "common/base/text.h"
#include "common/config/group.h"
#include "common/config/label.h"

#define LOCAL_FILE "hosts.conf"
#define SYSTEM_FILE "/etc/baton/hosts.conf"
#define SERVICE_GROUP "baton" /* as in packaging/baton.sysusers */
#define SYSTEM_DATA "/var/lib/baton"
#define SERVICE_RUNTIME "/run/baton"
#define ROOT_DATA "/var/lib/baton-0"
#define SYSTEM_RUNTIME "/dev/shm/baton-system"

/* A file that is there but out of reach counts, so that it is reported rather than skipped. */
static bool may_exist(const char *path)
{
    return access(path, F_OK) == 0 || errno != ENOENT;
}

/* Whoever writes the file chooses the folders that are written to and the hosts to call. */
static int check_not_planted(const struct stat *file, struct error *error)
{
    struct stat folder;
    if (file->st_uid == geteuid() || file->st_uid == 0)
        return 0;
    if (stat(".", &folder) == 0 && (folder.st_mode & S_IWOTH) == 0 &&
        ((folder.st_mode & S_IWGRP) == 0 || folder.st_uid == file->st_uid))
        return 0;
    return error_set(error,
                     "./" LOCAL_FILE " belongs to user %u, in a folder that other users can write "
                     "to: if you trust it, name it with -c or $BATON_HOSTS, and otherwise run this "
                     "from another folder",
                     (unsigned)file->st_uid);
}

const char *config_paths_find_file(struct error *error)
{
    const char *named = secure_getenv("BATON_HOSTS");
    if (named != NULL && *named != '\0')
        return named;
    struct stat local; /* of a link itself, since its maker chose where it leads */
    if (access(LOCAL_FILE, F_OK) == 0 && lstat(LOCAL_FILE, &local) == 0)
        return check_not_planted(&local, error) == 0 ? LOCAL_FILE : NULL;
    if (may_exist(SYSTEM_FILE))
        return SYSTEM_FILE;
    error_set(error,
              "there is no ./" LOCAL_FILE " or " SYSTEM_FILE ": write the members' addresses "
              "in one, one a line, or name another file with -c or $BATON_HOSTS");
    return NULL;
}

int config_paths_absolute(char absolute[PATH_MAX], const char *path, struct error *error)
{
    if (realpath(path, absolute) != NULL)
        return 0;
    /* A pipe has no real path, and a missing file is reported when it is opened. */
    if (path[0] == '/')
        return config_format_path(absolute, error, "%s", path);
    char current[PATH_MAX];
    if (getcwd(current, sizeof current) == NULL)
        return error_system(error, "cannot find the hosts file %s", path);
    return config_format_path(absolute, error, "%s/%s", current, path);
}

static int under_home(char path[PATH_MAX], const char *rest, struct error *error)
{
    const char *home = secure_getenv("HOME");
    if (home != NULL && home[0] == '/')
        return config_format_path(path, error, "%s%s", home, rest);

    struct passwd entry;
    struct passwd *found = NULL;
    char strings[4096];
    (void)getpwuid_r(geteuid(), &entry, strings, sizeof strings, &found);
    if (found == NULL || found->pw_dir[0] != '/')
        return error_set(error, "this user has no home folder: set $HOME, or write a full path");
    return config_format_path(path, error, "%s%s", found->pw_dir, rest);
}

/* Drops "." parts and spare slashes. ".." stays, since what precedes it may be a link. */
static void tidy(char *path)
{
    char *out = path;
    for (const char *at = path; *at != '\0';) {
        at += strspn(at, "/");
        size_t length = strcspn(at, "/");
        if (length > 1 || (length == 1 && *at != '.')) {
            *out++ = '/';
            memmove(out, at, length);
            out += length;
        }
        at += length;
    }
    out[out == path ? 1 : 0] = '\0';
}

int config_paths_expand(char path[PATH_MAX], const char *value, const char *file,
                        struct error *error)
{
    bool in_home = strcmp(value, "~") == 0 || text_starts_with(value, "~/");
    if (strchr(value, '$') != NULL || (value[0] == '~' && !in_home))
        return error_set(error,
                         "nothing but a leading ~/ is expanded in \"%.80s\": write the "
                         "path out",
                         value);
    int result;
    if (in_home)
        result = under_home(path, value + 1, error);
    else if (value[0] == '/')
        result = config_format_path(path, error, "%s", value);
    else
        result = config_format_path(path, error, "%.*s/%s", (int)(strrchr(file, '/') - file), file,
                                    value);
    if (result == 0)
        tidy(path);
    return result;
}

static bool is_system_file(const char *path)
{
    char system_file[PATH_MAX];
    return realpath(SYSTEM_FILE, system_file) != NULL && strcmp(path, system_file) == 0;
}

/* The service and its clients are different users, and must arrive at the same folders. */
static bool belongs_to_service(const struct config *config)
{
    gid_t group;
    struct error ignored;
    return is_system_file(config->path) && group_find(SERVICE_GROUP, &group, &ignored) == 0;
}

/* Root can run the system's cluster without the group, and no trial may share its folders. */
static bool is_roots_system_file(const struct config *config)
{
    return geteuid() == 0 && is_system_file(config->path);
}

static bool root_has_folder(const char *parent, const char *name)
{
    char path[PATH_MAX];
    struct stat found;
    struct error ignored;
    return config_format_path(path, &ignored, "%s/%s", parent, name) == 0 &&
           stat(path, &found) == 0 && found.st_uid == geteuid();
}

static bool was_used_with_system_file(const char *data_dir)
{
    struct label label;
    for (int member = 0; member < MAX_MEMBERS; member++) {
        if (label_read(&label, data_dir, member) && is_system_file(label.hosts_file))
            return true;
    }
    return false;
}

/*
 * Root's other files once had the same default as the system's file, and a log that one of them
 * left there is still found. It is not theirs if the service has used it, as any user.
 */
static int set_roots_data_dir(struct config *config, struct error *error)
{
    const char *name = config->name;
    if (config_format_path(config->data_dir, error, SYSTEM_DATA "/%s", name) < 0)
        return -1;
    if (!root_has_folder(ROOT_DATA, name) && root_has_folder(SYSTEM_DATA, name) &&
        !root_has_folder(SERVICE_RUNTIME, name) && !was_used_with_system_file(config->data_dir))
        return 0;
    return config_format_path(config->data_dir, error, ROOT_DATA "/%s", name);
}

static int set_default_data_dir(struct config *config, bool service, struct error *error)
{
    config->data_dir_is_default = true;
    if (service || is_roots_system_file(config))
        return config_format_path(config->data_dir, error, SYSTEM_DATA "/%s", config->name);
    if (geteuid() == 0)
        return set_roots_data_dir(config, error);
    const char *state = secure_getenv("XDG_STATE_HOME");
    char in_home[PATH_MAX];
    if (state == NULL || state[0] != '/') {
        if (under_home(in_home, "/.local/state", error) < 0)
            return error_set(error, "data_dir is not set, and %s", error->text);
        state = in_home;
    }
    if (config_format_path(config->data_dir, error, "%s/baton/%s", state, config->name) < 0)
        return -1;
    tidy(config->data_dir);
    return 0;
}

static int check_tls_files(const struct config_tls *tls, struct error *error)
{
    if (tls->cert[0] != '\0' && tls->key[0] == '\0')
        return error_set(error, "tls_cert needs tls_key: set it too, to the same file if that "
                                "holds both");
    if (tls->cert[0] == '\0' && tls->key[0] != '\0')
        return error_set(error, "tls_key needs tls_cert: set it too, to the same file if that "
                                "holds both");
    if (tls->cert[0] == '\0' && tls->ca[0] != '\0')
        return error_set(error, "tls_ca needs tls_cert and tls_key, since clients show their "
                                "certificates only over TLS: set those too");
    return 0;
}

int config_paths_set_defaults(struct config *config, bool group_chosen, struct error *error)
{
    if (check_tls_files(&config->tls, error) < 0)
        return -1;
    bool service = belongs_to_service(config);
    config->of_service = service;
    if (service && !group_chosen)
        memcpy(config->group, SERVICE_GROUP, sizeof SERVICE_GROUP);
    if (config->data_dir[0] == '\0' && set_default_data_dir(config, service, error) < 0)
        return -1;
    if (config->runtime_dir[0] != '\0')
        return 0;
    if (service)
        return config_format_path(config->runtime_dir, error, SERVICE_RUNTIME "/%s", config->name);
    if (config->group[0] != '\0')
        return error_set(error, "group needs runtime_dir, since its default differs for each user: "
                                "set it, as to /run/baton");
    config->runtime_dir_is_shared = true;
    if (is_roots_system_file(config))
        return config_format_path(config->runtime_dir, error, SYSTEM_RUNTIME "/%s", config->name);
    return config_format_path(config->runtime_dir, error, "/dev/shm/baton-%u/%s",
                              (unsigned)geteuid(), config->name);
}
