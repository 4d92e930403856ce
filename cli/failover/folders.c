#include "cli/failover/folders.h"

#include <errno.h>
#include <fcntl.h>
#include <ftw.h>
#include <linux/magic.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/vfs.h>
#include <sys/wait.h>
#include <unistd.h>

#include "cli/waiting.h"
#include "common/base/text.h"

#define NAME_PATTERN "baton-failover-XXXXXX"
#define SHARED_MEMORY "/dev/shm"
#define OPEN_FOLDERS 8
#define SWEEPS 50
#define SWEEP_PAUSE_NS (100 * MILLISECOND)

static int make_folder(char path[PATH_MAX], const char *parent, struct error *error)
{
    char pattern[PATH_MAX];
    if (realpath(parent, pattern) == NULL)
        return error_system(error, "cannot use %s for the scratch cluster", parent);
    text_append(pattern, sizeof pattern, "/" NAME_PATTERN);
    if (mkdtemp(pattern) == NULL)
        return error_system(error, "cannot make a folder for the scratch cluster in %s", parent);
    memcpy(path, pattern, PATH_MAX);
    return 0;
}

/* Not /tmp, which is often in memory, where a sync would cost nothing. */
static const char *data_parent(void)
{
    const char *chosen = getenv("TMPDIR");
    return chosen != NULL && *chosen != '\0' ? chosen : "/var/tmp";
}

/* Whoever moved runtime_dir to another tmpfs may have no room in the usual one. */
static const char *runtime_parent(char parent[PATH_MAX], const struct config *real)
{
    memcpy(parent, real->runtime_dir, PATH_MAX);
    *strrchr(parent, '/') = '\0';
    struct statfs system;
    bool moved = !text_starts_with(real->runtime_dir, SHARED_MEMORY) &&
                 statfs(parent, &system) == 0 && system.f_type == TMPFS_MAGIC &&
                 access(parent, W_OK) == 0;
    return moved ? parent : SHARED_MEMORY;
}

static int remove_name(const char *path, const struct stat *status, int kind, struct FTW *place)
{
    (void)status, (void)kind, (void)place;
    (void)remove(path);
    return 0;
}

static bool remove_tree(const char *path)
{
    if (*path == '\0')
        return true;
    (void)nftw(path, remove_name, OPEN_FOLDERS, FTW_DEPTH | FTW_PHYS);
    return access(path, F_OK) != 0;
}

/* The daemons die with this process's parent, but may make a last file as they do. */
static _Noreturn void sweep(const struct folders *folders, int lifeline)
{
    setsid();
    sigset_t all;
    sigfillset(&all);
    sigprocmask(SIG_SETMASK, &all, NULL);
    dup2(lifeline, STDIN_FILENO);
    closefrom(STDIN_FILENO + 1);
    char byte;
    while (read(STDIN_FILENO, &byte, 1) < 0 && errno == EINTR)
        continue;
    for (int i = 0; i < SWEEPS; i++) {
        pause_for(SWEEP_PAUSE_NS);
        bool runtime_is_gone = remove_tree(folders->runtime);
        if (remove_tree(folders->data) && runtime_is_gone)
            break;
    }
    _exit(EXIT_SUCCESS);
}

static int start_sweeper(struct folders *folders, struct error *error)
{
    int ends[2];
    if (pipe2(ends, O_CLOEXEC) != 0)
        return error_system(error, "cannot make a pipe");
    pid_t pid = fork();
    if (pid == 0)
        sweep(folders, ends[0]);
    if (pid < 0) {
        error_system(error, "cannot start a process");
        close(ends[1]);
    } else {
        folders->sweeper = pid;
        folders->lifeline = ends[1];
    }
    close(ends[0]);
    return pid < 0 ? -1 : 0;
}

int folders_make(struct folders *folders, const struct config *real, struct error *error)
{
    char parent[PATH_MAX];
    if (make_folder(folders->data, data_parent(), error) != 0 ||
        make_folder(folders->runtime, runtime_parent(parent, real), error) != 0)
        return -1;
    return start_sweeper(folders, error);
}

void folders_remove(struct folders *folders, bool keep_data)
{
    remove_tree(folders->runtime);
    if (!keep_data)
        remove_tree(folders->data);
    if (folders->sweeper == 0)
        return;
    kill(folders->sweeper, SIGKILL);
    while (waitpid(folders->sweeper, NULL, 0) < 0 && errno == EINTR)
        continue;
    close(folders->lifeline);
    folders->sweeper = 0;
}
