#include "cli/batond.h"
#include "fabric/process.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/file.h>
#include <sys/prctl.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

#include "cli/command.h"
#include "cli/sockets.h"
#include "common/base/program.h"
#include "common/config/label.h"
#include "common/wire/session.h"
#include "storage/folder.h"

#define LOG_NAME "batond.log"
#define SHOWN_LOG_BYTES 4096
#define EXIT_CANNOT_RUN 127
#define HOLDER_WAIT_NS SECOND
#define POLL_NS (5 * MILLISECOND)

/* Gives an errno value. It goes through a descriptor, since the path may not fit an address. */
static int ask_listener(const char *path, struct ucred *listener)
{
    int file = open(path, O_PATH | O_CLOEXEC);
    if (file < 0)
        return errno;
    struct sockaddr_un address = {.sun_family = AF_UNIX};
    (void)snprintf(address.sun_path, sizeof address.sun_path, "/proc/self/fd/%d", file);
    int probe = socket_find_listener(&address, listener);
    int cause = probe < 0 ? errno : 0;
    if (probe >= 0)
        close(probe);
    close(file);
    return cause;
}

int batond_find(struct batond *daemon, const struct config *config, struct error *error)
{
    char path[PATH_MAX];
    daemon->pid = 0;
    if (config_node_path(path, config->runtime_dir, daemon->member, SESSION_SOCKET_NAME, error))
        return -1;
    struct ucred listener = {0};
    int cause = ask_listener(path, &listener);
    if (cause == ENOENT || cause == ECONNREFUSED)
        return 0;
    errno = cause;
    if (cause != 0)
        return error_system(error, "cannot connect to %s", path);
    if (listener.pid <= 0)
        return error_set(error, "the daemon at %s runs in another PID namespace", path);
    if (label_check_folder(config, config->runtime_dir, daemon->member, error) != 0)
        return -1;
    daemon->pid = listener.pid;
    return 0;
}

static bool has_open(pid_t pid, const struct stat *file)
{
    char path[32];
    (void)snprintf(path, sizeof path, "/proc/%d/fd", pid);
    DIR *descriptors = opendir(path);
    if (descriptors == NULL)
        return false;
    bool found = false;
    const struct dirent *descriptor;
    while (!found && (descriptor = readdir(descriptors)) != NULL) {
        struct stat other;
        found = fstatat(dirfd(descriptors), descriptor->d_name, &other, 0) == 0 &&
                other.st_dev == file->st_dev && other.st_ino == file->st_ino;
    }
    closedir(descriptors);
    return found;
}

/* The written pid may be an earlier run's, or from another PID namespace. If so, gives zero. */
static pid_t read_holder(int lock)
{
    char text[16] = "";
    struct stat file;
    if (pread(lock, text, sizeof text - 1, 0) <= 0 || fstat(lock, &file) != 0)
        return 0;
    pid_t pid = (pid_t)strtol(text, NULL, 10);
    return pid > 0 && pid != getpid() && has_open(pid, &file) ? pid : 0;
}

/* A daemon that is starting or exiting holds the lock for a moment without a pid to match. */
static int await_holder(struct batond *daemon, int lock, const char *path, struct error *error)
{
    uint64_t deadline_ns = clock_now_ns() + HOLDER_WAIT_NS;
    while (flock(lock, LOCK_SH | LOCK_NB) != 0) {
        if (errno != EWOULDBLOCK)
            return error_system(error, "cannot test the lock on %s", path);
        daemon->pid = read_holder(lock);
        if (daemon->pid != 0)
            return 0;
        if (clock_now_ns() >= deadline_ns)
            return error_set(error, "%s is locked, but not by the process that it names", path);
        pause_for(POLL_NS);
    }
    return 0;
}

int batond_find_by_lock(struct batond *daemon, const struct config *config, struct error *error)
{
    char path[PATH_MAX];
    daemon->pid = 0;
    if (config_node_path(path, config->data_dir, daemon->member, FOLDER_LOCK_NAME, error) != 0)
        return -1;
    int lock = open(path, O_RDONLY | O_NOFOLLOW | O_NONBLOCK | O_CLOEXEC);
    if (lock < 0)
        return errno == ENOENT ? 0 : error_system(error, "cannot open %s", path);
    int result = await_holder(daemon, lock, path, error);
    close(lock);
    if (result != 0 || daemon->pid == 0)
        return result;
    return label_check_folder(config, config->data_dir, daemon->member, error);
}

/* Makes the folders on the way to a file. Opening the file reports whatever went wrong. */
static void make_parents(char *path)
{
    for (char *slash = strchr(path + 1, '/'); slash != NULL; slash = strchr(slash + 1, '/')) {
        *slash = '\0';
        (void)mkdir(path, S_IRWXU);
        *slash = '/';
    }
}

static int open_log(struct batond *daemon, const struct config *config, struct error *error)
{
    char *path = daemon->log_path;
    if (config_node_path(path, config->data_dir, daemon->member, LOG_NAME, error) != 0)
        return -1;
    make_parents(path);
    int log = open(path, O_WRONLY | O_CREAT | O_APPEND | O_NOFOLLOW | O_CLOEXEC, S_IRUSR | S_IWUSR);
    if (log < 0)
        return error_system(error, "cannot open %s", path);
    daemon->log_start = lseek(log, 0, SEEK_END);
    return log;
}

static _Noreturn void become_daemon(const struct config *config, int member, int log)
{
    char program[PATH_MAX];
    char index[16];
    program_find_beside(program, "batond");
    (void)snprintf(index, sizeof index, "%d", member);

    /* A pipe that it kept open would leave whoever ran this command waiting for its end. */
    setsid();
    dup2(open("/dev/null", O_RDONLY | O_CLOEXEC), STDIN_FILENO);
    dup2(log, STDOUT_FILENO);
    dup2(log, STDERR_FILENO);
#ifdef SYS_close_range
    syscall(SYS_close_range, STDERR_FILENO + 1, ~0U, 0);
#endif
    execlp(program, program, "-c", config->path, "--index", index, (char *)NULL);
    dprintf(STDERR_FILENO, "cannot run %s: %s; it must be beside baton, or on the PATH\n", program,
            strerror(errno));
    _exit(EXIT_CANNOT_RUN);
}

int batond_start(struct batond *daemon, const struct config *config, struct error *error)
{
    int log = open_log(daemon, config, error);
    if (log < 0)
        return -1;
    /* If our parent ignores this, the kernel would reap the child and lose its status. */
    (void)signal(SIGCHLD, SIG_DFL);
    pid_t parent = getpid();
    pid_t pid = fork();
    if (pid == 0 && daemon->dies_with_parent &&
        (prctl(PR_SET_PDEATHSIG, SIGKILL) != 0 || getppid() != parent))
        _exit(EXIT_CANNOT_RUN);
    if (pid == 0)
        become_daemon(config, daemon->member, log);
    int result = pid < 0 ? error_system(error, "cannot start a process") : 0;
    daemon->pid = pid < 0 ? 0 : pid;
    close(log);
    return result;
}

void batond_show_log(const struct batond *daemon)
{
    int log = open(daemon->log_path, O_RDONLY | O_CLOEXEC);
    if (log < 0)
        return;
    char text[SHOWN_LOG_BYTES];
    off_t start = lseek(log, 0, SEEK_END) - SHOWN_LOG_BYTES;
    ssize_t length =
        pread(log, text, sizeof text, start > daemon->log_start ? start : daemon->log_start);
    if (length > 0)
        fwrite(text, 1, (size_t)length, stderr);
    close(log);
}

int batond_stop(const struct batond *daemon, uint64_t deadline_ns, struct error *error)
{
    struct process process;
    bool known = process_of(&process, daemon->pid) == 0;
    if (kill(daemon->pid, SIGTERM) != 0 && errno != ESRCH)
        return error_system(error, "cannot signal batond (pid %d)", daemon->pid);
    kill(daemon->pid, SIGCONT); /* a suspended process would never act on the first */
    /* /proc may hide it. */
    while (known ? !process_exited(&process) : kill(daemon->pid, 0) == 0) {
        if (clock_now_ns() >= deadline_ns)
            return error_set(error, "batond (pid %d) was told to stop, but is still running",
                             daemon->pid);
        pause_for(POLL_NS);
    }
    return 0;
}

bool batond_reap(struct batond *daemon, int options)
{
    if (daemon->pid == 0 ||
        TEMP_FAILURE_RETRY(waitpid(daemon->pid, &daemon->wait_status, options)) != daemon->pid)
        return false;
    daemon->pid = 0;
    return true;
}
