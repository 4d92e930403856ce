#include "fabric/verbs/scout.h"

#include <errno.h>
#include <pthread.h>
#include <stdlib.h>
#include <sys/epoll.h>
#include <unistd.h>

#include "fabric/process.h"

struct errand {
    struct verbs_path path;
    int fd;
};

/* Making an address handle takes the same look-up, whose result the kernel keeps. */
static int look_up(struct verbs_path *path)
{
    struct ibv_context *context = verbs_device_open(path->local.device);
    struct ibv_pd *domain = context != NULL ? ibv_alloc_pd(context) : NULL;
    struct ibv_ah *handle = domain != NULL ? ibv_create_ah(domain, &path->course.address) : NULL;
    int cause = errno != 0 && errno != EINPROGRESS ? errno : EHOSTUNREACH;
    if (handle != NULL)
        ibv_destroy_ah(handle);
    if (domain != NULL)
        ibv_dealloc_pd(domain);
    if (context != NULL)
        ibv_close_device(context);
    return handle != NULL ? 0 : cause;
}

static void *run(void *argument)
{
    struct errand *errand = argument;
    process_unpin_thread();
    int cause = look_up(&errand->path);
    (void)send(errand->fd, &cause, sizeof cause, MSG_NOSIGNAL);
    close(errand->fd);
    free(errand);
    return NULL;
}

/* Takes over `fd` if it gives 0. */
static int start_thread(const struct verbs_path *path, int fd)
{
    struct errand *errand = malloc(sizeof *errand);
    if (errand == NULL)
        return ENOMEM;
    *errand = (struct errand){*path, fd};
    pthread_t thread;
    int cause = pthread_create(&thread, NULL, run, errand);
    if (cause == 0)
        pthread_detach(thread);
    else
        free(errand);
    return cause;
}

int verbs_scout_send(struct verbs_scout *scout, const struct verbs_path *path, int epoll_fd,
                     struct error *error)
{
    int ends[2];
    if (socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_NONBLOCK | SOCK_CLOEXEC, 0, ends) != 0)
        return error_system(error, "cannot make a socket pair");
    *scout = (struct verbs_scout){.out = true, .fd = ends[0]};
    struct epoll_event readable = {.events = EPOLLIN};
    if (epoll_ctl(epoll_fd, EPOLL_CTL_ADD, scout->fd, &readable) == 0)
        errno = start_thread(path, ends[1]);
    if (errno == 0)
        return 0;
    error_system(error, "cannot start looking for the peer's Ethernet address");
    close(ends[1]);
    verbs_scout_forget(scout, epoll_fd);
    return -1;
}

int verbs_scout_result(const struct verbs_scout *scout)
{
    int cause = 0;
    ssize_t length = recv(scout->fd, &cause, sizeof cause, 0);
    if (length < 0 && errno == EAGAIN)
        return EINPROGRESS;
    return length == sizeof cause ? cause : EIO;
}

void verbs_scout_forget(struct verbs_scout *scout, int epoll_fd)
{
    if (!scout->out)
        return;
    (void)epoll_ctl(epoll_fd, EPOLL_CTL_DEL, scout->fd, NULL);
    close(scout->fd);
    scout->out = false;
}
