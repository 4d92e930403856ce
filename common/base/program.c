#include "common/base/program.h"

#include <string.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <unistd.h>

void program_find_beside(char path[PATH_MAX], const char *name)
{
    size_t name_bytes = strlen(name) + 1;
    ssize_t length = readlink("/proc/self/exe", path, PATH_MAX - name_bytes);
    char *slash = length > 0 ? memrchr(path, '/', (size_t)length) : NULL;
    if (slash != NULL) {
        memcpy(slash + 1, name, name_bytes);
        if (access(path, X_OK) == 0)
            return;
    }
    memcpy(path, name, name_bytes);
}

static void raise_limit(int resource)
{
    struct rlimit limit;
    if (getrlimit(resource, &limit) != 0)
        return;
    limit.rlim_cur = limit.rlim_max;
    (void)setrlimit(resource, &limit);
}

void program_set_member_limits(void)
{
    umask(S_IRWXG | S_IRWXO);
    raise_limit(RLIMIT_NOFILE);
    raise_limit(RLIMIT_MEMLOCK);
}
