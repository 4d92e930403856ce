#include "cli/sockets.h"

#include <errno.h>
#include <stdarg.h>
#include <unistd.h>

#include "common/base/text.h"
#include "common/config/address.h"

struct sockaddr_un socket_abstract_name(const char *format, ...)
{
    struct sockaddr_un name = {.sun_family = AF_UNIX};
    va_list arguments;
    va_start(arguments, format);
    text_append_list(name.sun_path + 1, sizeof name.sun_path - 1, format, arguments);
    va_end(arguments);
    return name;
}

static int close_after_failure(int fd)
{
    int cause = errno;
    if (fd >= 0)
        close(fd);
    errno = cause;
    return -1;
}

int socket_hold_name(const struct sockaddr_un *name)
{
    int fd = socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0);
    if (fd < 0 || bind(fd, (const struct sockaddr *)name, sizeof *name) != 0 ||
        listen(fd, SOMAXCONN) != 0)
        return close_after_failure(fd);
    return fd;
}

int socket_find_listener(const struct sockaddr_un *name, struct ucred *listener)
{
    int fd = socket(AF_UNIX, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0);
    if (fd < 0 || connect(fd, (const struct sockaddr *)name, sizeof *name) != 0 ||
        getsockopt(fd, SOL_SOCKET, SO_PEERCRED, listener, &(socklen_t){sizeof *listener}) != 0)
        return close_after_failure(fd);
    return fd;
}

int socket_try_port(const struct sockaddr_storage *address, int port)
{
    struct sockaddr_storage wanted = address_with_port(address, port);
    int fd = socket(wanted.ss_family, SOCK_STREAM | SOCK_CLOEXEC, 0);
    if (fd < 0)
        return errno;
    (void)setsockopt(fd, SOL_SOCKET, SO_REUSEADDR, &(int){1}, sizeof(int));
    int cause = bind(fd, (struct sockaddr *)&wanted, sizeof wanted) == 0 ? 0 : errno;
    close(fd);
    return cause;
}
