#include "storage/logind.h"

#include <glob.h>
#include <ini.h>
#include <limits.h>
#include <pwd.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

#include "common/base/text.h"

#define LAST_SYSTEM_UID 999
#define RUNNING_MARK "/run/systemd/seats"

/* Of two files with one name, that in the earlier folder counts. */
static const char *const config_folders[] = {"/etc/systemd", "/run/systemd",
                                             "/usr/local/lib/systemd", "/usr/lib/systemd"};
#define CONFIG_FOLDERS (sizeof config_folders / sizeof config_folders[0])

enum setting {
    UNSET,
    YES,
    NO,
};

static int take_line(void *context, const char *section, const char *name, const char *value)
{
    static const char *const noes[] = {"0", "no", "n", "false", "f", "off"};
    enum setting *setting = context;
    if (strcmp(section, "Login") != 0 || strcmp(name, "RemoveIPC") != 0 || value == NULL)
        return 1;
    *setting = YES;
    for (size_t i = 0; i < sizeof noes / sizeof noes[0]; i++)
        if (text_equals_ignoring_case(value, noes[i]))
            *setting = NO;
    return 1;
}

static enum setting main_setting(void)
{
    enum setting setting = UNSET;
    for (size_t i = 0; i < CONFIG_FOLDERS; i++) {
        char path[PATH_MAX];
        (void)snprintf(path, sizeof path, "%s/logind.conf", config_folders[i]);
        if (ini_parse(path, take_line, &setting) >= 0)
            break;
    }
    return setting;
}

static bool is_hidden(const glob_t *files, size_t index)
{
    for (size_t i = 0; i < index; i++)
        if (strcmp(basename(files->gl_pathv[i]), basename(files->gl_pathv[index])) == 0)
            return true;
    return false;
}

/* Of the drop-in files that set it, the one whose name sorts last decides. */
static bool removes_ipc(void)
{
    glob_t files = {0};
    for (size_t i = 0; i < CONFIG_FOLDERS; i++) {
        char pattern[PATH_MAX];
        (void)snprintf(pattern, sizeof pattern, "%s/logind.conf.d/*.conf", config_folders[i]);
        (void)glob(pattern, i > 0 ? GLOB_APPEND : 0, NULL, &files);
    }
    enum setting setting = main_setting();
    const char *decider = "";
    for (size_t i = 0; i < files.gl_pathc; i++) {
        const char *name = basename(files.gl_pathv[i]);
        enum setting found = UNSET;
        if (!is_hidden(&files, i) && strcmp(name, decider) > 0)
            (void)ini_parse(files.gl_pathv[i], take_line, &found);
        if (found != UNSET) {
            setting = found;
            decider = name;
        }
    }
    globfree(&files);
    return setting != NO;
}

static bool lingers(void)
{
    struct passwd entry;
    struct passwd *user = NULL;
    char strings[4096];
    (void)getpwuid_r(geteuid(), &entry, strings, sizeof strings, &user);
    if (user == NULL)
        return false;
    char path[PATH_MAX];
    (void)snprintf(path, sizeof path, "/var/lib/systemd/linger/%s", user->pw_name);
    return access(path, F_OK) == 0;
}

int logind_check(const char *folder, struct error *error)
{
    if (access(RUNNING_MARK, F_OK) != 0 || lingers())
        return 0;
    if (text_starts_with(folder, "/run/user/"))
        return error_set(error, "systemd-logind deletes %s when this user logs out", folder);
    if (text_starts_with(folder, "/dev/shm/") && geteuid() > LAST_SYSTEM_UID && removes_ipc())
        return error_set(error,
                         "systemd-logind has RemoveIPC=yes, so it deletes %s when this user logs "
                         "out",
                         folder);
    return 0;
}
