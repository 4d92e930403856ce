#include "daemon/last_run.h"

#include <errno.h>
#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include "consensus/keep.h"
#include "member/member.h"

#define NOTE_NAME "last-run"

static int find_note(char path[PATH_MAX], const struct place *place, struct error *error)
{
    return config_node_path(path, place->config.runtime_dir, place->self, NOTE_NAME, error);
}

int last_run_leave(const struct place *place, const void *keep_area, struct error *error)
{
    char path[PATH_MAX];
    if (find_note(path, place, error) != 0)
        return -1;
    int fd = open(path, O_WRONLY | O_CREAT | O_TRUNC | O_NOFOLLOW | O_CLOEXEC, S_IRUSR | S_IWUSR);
    if (fd < 0)
        return error_system(error, "cannot create %s", path);
    int result = write(fd, keep_area, sizeof(struct keep_area)) == sizeof(struct keep_area)
                     ? 0
                     : error_system(error, "cannot write %s", path);
    close(fd);
    return result;
}

int last_run_check(const struct place *place, struct store *store, struct error *error)
{
    char path[PATH_MAX];
    if (find_note(path, place, error) != 0)
        return -1;
    int fd = open(path, O_RDONLY | O_NOFOLLOW | O_NONBLOCK | O_CLOEXEC);
    if (fd < 0)
        return errno == ENOENT ? 0 : error_system(error, "cannot open %s", path);
    struct keep_area area = {0}; /* one that was cut short fails its checksums */
    int result = read(fd, &area, sizeof area) < 0 ? error_system(error, "cannot read %s", path)
                                                  : member_check_ring(&area, store, error);
    close(fd);
    if (result < 0)
        return -1;
    return unlink(path) == 0 ? 0 : error_system(error, "cannot remove %s", path);
}
