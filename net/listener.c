#include "net/listener.h"

#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <string.h>
#include <sys/un.h>
#include <unistd.h>

#include "common/base/log.h"
#include "common/config/address.h"

#define PAUSE_MS 100
#define ACCEPTS_PER_TURN 16

int listener_bind_tcp(const char *whom, const struct sockaddr_storage *address, struct error *error)
{
    int fd = socket_listen((const struct sockaddr *)address);
    if (fd >= 0)
        return fd;
    char text[ADDRESS_TEXT_BYTES];
    address_format((const struct sockaddr *)address, text, sizeof text);
    errno = -fd;
    error_system(error, "cannot listen for %s on %s", whom, text);
    if (fd == -EADDRINUSE)
        error_set(error, "%s; stop what uses that port, or change it in the hosts file",
                  error->text);
    return -1;
}

static int bind_in_folder(int fd, int folder_fd, const char *folder, const char *name)
{
    struct sockaddr_un address = {.sun_family = AF_UNIX};
    /* A socket's address holds about a hundred bytes, and the folder's path may be longer. */
    if (snprintf(address.sun_path, sizeof address.sun_path, "%s/%s", folder, name) >=
        (int)sizeof address.sun_path)
        (void)snprintf(address.sun_path, sizeof address.sun_path, "/proc/self/fd/%d/%s", folder_fd,
                       name);
    (void)unlinkat(folder_fd, name, 0);
    return bind(fd, (struct sockaddr *)&address, sizeof address);
}

int listener_bind_unix(const char *folder, const char *name, struct error *error)
{
    int folder_fd = open(folder, O_PATH | O_DIRECTORY | O_CLOEXEC);
    if (folder_fd < 0)
        return error_system(error, "cannot open %s", folder);
    int fd = socket(AF_UNIX, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0);
    if (fd < 0 || bind_in_folder(fd, folder_fd, folder, name) != 0) {
        error_system(error, "cannot make the socket %s/%s", folder, name);
        if (fd >= 0)
            close(fd);
        fd = -1;
    }
    close(folder_fd);
    return fd;
}

static void on_readable(uv_poll_t *poll, int status, int events);

static void on_pause_over(uv_timer_t *pause)
{
    struct listener *listener = pause->data;
    uv_poll_start(&listener->poll, UV_READABLE, on_readable);
}

static void pause_after_failure(struct listener *listener)
{
    struct error error;
    error_system(&error, "cannot accept %s for now", listener->whom);
    log_line("%s", error.text);
    uv_poll_stop(&listener->poll);
    uv_timer_start(&listener->pause, on_pause_over, PAUSE_MS, 0);
}

static void on_readable(uv_poll_t *poll, int status, int events)
{
    (void)status;
    (void)events;
    struct listener *listener = poll->data;
    for (int i = 0; i < ACCEPTS_PER_TURN; i++) {
        struct sockaddr_storage from = {0};
        socklen_t length = sizeof from;
        int fd =
            accept4(listener->fd, (struct sockaddr *)&from, &length, SOCK_NONBLOCK | SOCK_CLOEXEC);
        if (fd < 0) {
            if (errno != EAGAIN && errno != EINTR && errno != ECONNABORTED)
                pause_after_failure(listener);
            return;
        }
        listener->accepted(listener->context, fd, (struct sockaddr *)&from);
    }
}

int listener_start(struct listener *listener, uv_loop_t *loop, struct error *error)
{
    if (listen(listener->fd, SOMAXCONN) != 0)
        return error_system(error, "cannot listen for %s", listener->whom);
    int result = uv_poll_init(loop, &listener->poll, listener->fd);
    if (result != 0)
        return error_set(error, "cannot listen for %s: %s", listener->whom, uv_strerror(result));
    uv_timer_init(loop, &listener->pause);
    listener->poll.data = listener;
    listener->pause.data = listener;
    listener->started = true;
    uv_poll_start(&listener->poll, UV_READABLE, on_readable);
    return 0;
}

void listener_stop(struct listener *listener)
{
    if (!listener->started)
        return;
    listener->started = false;
    uv_close((uv_handle_t *)&listener->poll, NULL);
    uv_close((uv_handle_t *)&listener->pause, NULL);
}

void listener_refuse(int fd, const char *reply)
{
    struct net_socket socket = {.fd = fd};
    /* Closing on unread input would reset the connection, and might take the reply with it. */
    (void)socket_discard_input(&socket);
    (void)socket_write(&socket, &(struct iovec){(void *)reply, strlen(reply)}, 1);
    socket_end_output(&socket);
    socket_close(&socket);
}
