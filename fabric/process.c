#include "fabric/process.h"

#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <sched.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#define BOOT_ID_PATH "/proc/sys/kernel/random/boot_id"

/* Fields of /proc/PID/stat, numbered as in proc(5). */
enum {
    FIELD_STATE = 3,
    FIELD_THREADS = 20,
    FIELD_START = 22,
};

struct status {
    char state;
    uint64_t threads;
    uint64_t start_ticks;
};

static int read_text(const char *path, char *text, size_t size)
{
    int fd = open(path, O_RDONLY | O_CLOEXEC);
    if (fd < 0)
        return -1;
    ssize_t length = read(fd, text, size - 1);
    int cause = errno;
    close(fd);
    errno = cause;
    if (length < 0)
        return -1;
    text[length] = '\0';
    return 0;
}

static int read_status(const char *path, struct status *status)
{
    char text[1024];
    if (read_text(path, text, sizeof text) < 0)
        return -1;

    /* The second field is the command's name, in brackets, and may hold anything. */
    const char *at = strrchr(text, ')');
    for (int field = FIELD_STATE; at && (at = strchr(at, ' ')); field++) {
        at++;
        if (field == FIELD_STATE)
            status->state = *at;
        if (field == FIELD_THREADS)
            status->threads = strtoull(at, NULL, 10);
        if (field == FIELD_START) {
            status->start_ticks = strtoull(at, NULL, 10);
            return 0;
        }
    }
    errno = EINVAL;
    return -1;
}

int process_self(struct process *process, struct error *error)
{
    *process = (struct process){.pid = (uint64_t)getpid()};
    if (read_text(BOOT_ID_PATH, process->boot_id, sizeof process->boot_id) < 0)
        return error_system(error, "cannot read %s", BOOT_ID_PATH);
    struct status status = {0};
    if (read_status("/proc/self/stat", &status) < 0)
        return error_system(error, "cannot read /proc/self/stat");
    process->start_ticks = status.start_ticks;
    return 0;
}

static int read_status_of(uint64_t pid, struct status *status)
{
    char path[64];
    (void)snprintf(path, sizeof path, "/proc/%" PRIu64 "/stat", pid);
    return read_status(path, status);
}

int process_of(struct process *process, int pid)
{
    struct status status = {0};
    int result = read_status_of((uint64_t)pid, &status);
    *process = (struct process){.pid = (uint64_t)pid, .start_ticks = status.start_ticks};
    return result;
}

bool process_exited(const struct process *process)
{
    struct status status = {0};
    if (read_status_of(process->pid, &status) < 0)
        return errno == ENOENT || errno == ESRCH;
    if (status.start_ticks != process->start_ticks)
        return true;

    /* The main thread shows as a zombie while others still run, and they share its devices. */
    return (status.state == 'Z' || status.state == 'X') && status.threads <= 1;
}

void process_unpin_thread(void)
{
    cpu_set_t allowed;
    if (sched_getaffinity(getpid(), sizeof allowed, &allowed) == 0)
        (void)sched_setaffinity(0, sizeof allowed, &allowed);
}
