#include "cli/supervisor/orphans.h"

#include <dirent.h>
#include <signal.h>
#include <stdlib.h>
#include <sys/prctl.h>
#include <sys/wait.h>

static bool has_child(idtype_t kind, pid_t pid)
{
    siginfo_t state;
    return waitid(kind, (id_t)pid, &state, WEXITED | WNOHANG | WNOWAIT) == 0;
}

static DIR *list_processes(void)
{
    return has_child(P_ALL, 0) ? opendir("/proc") : NULL;
}

/* Zero after the last, and then the list is closed. /proc only suggests: the kernel is asked. */
static pid_t next_child(DIR *processes)
{
    if (processes == NULL)
        return 0;
    for (const struct dirent *entry; (entry = readdir(processes)) != NULL;) {
        pid_t pid = (pid_t)strtol(entry->d_name, NULL, 10);
        if (pid > 0 && has_child(P_PID, pid))
            return pid;
    }
    closedir(processes);
    return 0;
}

bool orphans_adopt(struct spared *spared)
{
    spared->count = 0;
    DIR *processes = list_processes();
    for (pid_t child; (child = next_child(processes)) != 0;) {
        if (spared->count < MAX_SPARED)
            spared->pids[spared->count++] = child;
    }
    return prctl(PR_SET_CHILD_SUBREAPER, 1) == 0;
}

static bool is_spared(const struct spared *spared, pid_t child)
{
    for (size_t i = 0; i < spared->count; i++) {
        if (spared->pids[i] == child)
            return true;
    }
    return false;
}

bool orphans_kill(const struct spared *spared)
{
    bool found = false;
    DIR *processes = list_processes();
    for (pid_t child; (child = next_child(processes)) != 0;) {
        if (is_spared(spared, child))
            continue;
        found = true;
        (void)kill(child, SIGKILL);
        (void)waitpid(child, NULL, WNOHANG);
    }
    return found;
}
