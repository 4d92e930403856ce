#include "fabric/verbs/resolver.h"

#include <errno.h>
#include <pthread.h>
#include <stdlib.h>
#include <sys/epoll.h>
#include <unistd.h>

#include "fabric/process.h"

struct lookup {
    struct verbs_path path;
    int fd;
};

/* Making an address handle takes the same look-up, whose result the kernel keeps. */
static int look_up(struct verbs_path *path)
{
    struct ibv_context *context = verbs_device_open(path->local.device);
    struct ibv_pd *domain = context != NULL ? ibv_alloc_pd(context) : NULL;
    struct ibv_ah *handle = domain != NULL ? ibv_create_ah(domain, &path->record.address) : NULL;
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
    struct lookup *lookup = argument;
    process_unpin_thread();
    int cause = look_up(&lookup->path);
    (void)send(lookup->fd, &cause, sizeof cause, MSG_NOSIGNAL);
    close(lookup->fd);
    free(lookup);
    return NULL;
}

/* Takes over `fd` if it gives 0. */
static int start_thread(const struct verbs_path *path, int fd)
{
    struct lookup *lookup = malloc(sizeof *lookup);
    if (lookup == NULL)
        return ENOMEM;
    *lookup = (struct lookup){*path, fd};
    pthread_t thread;
    int cause = pthread_create(&thread, NULL, run, lookup);
    if (cause == 0)
        pthread_detach(thread);
    else
        free(lookup);
    return cause;
}

int verbs_resolver_start(struct verbs_resolver *resolver, const struct verbs_path *path,
                         int epoll_fd, struct error *error)
{
    int ends[2];
    if (socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_NONBLOCK | SOCK_CLOEXEC, 0, ends) != 0)
        return error_system(error, "cannot make a socket pair");
    *resolver = (struct verbs_resolver){.running = true, .fd = ends[0]};
    struct epoll_event readable = {.events = EPOLLIN};
    if (epoll_ctl(epoll_fd, EPOLL_CTL_ADD, resolver->fd, &readable) == 0)
        errno = start_thread(path, ends[1]);
    if (errno == 0)
        return 0;
    error_system(error, "cannot start looking for the peer's Ethernet address");
    close(ends[1]);
    verbs_resolver_cancel(resolver, epoll_fd);
    return -1;
}

int verbs_resolver_result(const struct verbs_resolver *resolver)
{
    int cause = 0;
    ssize_t length = recv(resolver->fd, &cause, sizeof cause, 0);
    if (length < 0 && errno == EAGAIN)
        return EINPROGRESS;
    return length == sizeof cause ? cause : EIO;
}

void verbs_resolver_cancel(struct verbs_resolver *resolver, int epoll_fd)
{
    if (!resolver->running)
        return;
    (void)epoll_ctl(epoll_fd, EPOLL_CTL_DEL, resolver->fd, NULL);
    close(resolver->fd);
    resolver->running = false;
}
