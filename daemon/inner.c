#include "daemon/inner.h"

#include <errno.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <sys/socket.h>
#include <unistd.h>

#include "common/wire/session_hello.h"

/* The greeter has answered by the time that it returns, so this does not wait. */
static int receive_memory(int socket)
{
    struct session_hello hello;
    struct iovec part = {.iov_base = &hello, .iov_len = sizeof hello};
    alignas(struct cmsghdr) char control[CMSG_SPACE(sizeof(int))];
    struct msghdr message = {.msg_iov = &part,
                             .msg_iovlen = 1,
                             .msg_control = control,
                             .msg_controllen = sizeof control};
    int fd = -1;
    if (recvmsg(socket, &message, MSG_CMSG_CLOEXEC) == sizeof hello &&
        CMSG_FIRSTHDR(&message) != NULL)
        memcpy(&fd, CMSG_DATA(CMSG_FIRSTHDR(&message)), sizeof fd);
    return fd;
}

static int map_memory(struct inner *inner, struct error *error)
{
    int fd = receive_memory(inner->socket);
    if (fd < 0)
        return error_set(error, "the member has all the sessions it can take");
    uint8_t *memory = mmap(NULL, SESSION_BYTES, PROT_READ | PROT_WRITE, MAP_SHARED, fd, 0);
    close(fd);
    if (memory == MAP_FAILED)
        return error_system(error, "cannot map a session's memory");
    uint8_t *queues = memory + SESSION_PAGE_BYTES;
    inner->page = (struct session_page *)memory;
    inner->requests = queue_end(&inner->page->requests, queues, SESSION_QUEUE_BYTES);
    inner->replies =
        queue_end(&inner->page->replies, queues + SESSION_QUEUE_BYTES, SESSION_QUEUE_BYTES);
    return 0;
}

static void on_doorbell(uv_poll_t *poll, int status, int events)
{
    (void)events;
    struct inner *inner = poll->data;
    char bells[256];
    ssize_t length = recv(inner->socket, bells, sizeof bells, 0);
    if (status < 0 || length == 0 || (length < 0 && errno != EAGAIN && errno != EINTR)) {
        inner->ended = true;
        uv_poll_stop(poll);
    }
    inner->news(inner->context);
}

static void release(struct inner *inner)
{
    if (inner->page != NULL)
        munmap(inner->page, SESSION_BYTES);
    close(inner->socket);
    free(inner);
}

struct inner *inner_open(struct greeter *greeter, const struct caller *caller, uv_loop_t *loop,
                         void (*news)(void *context), void *context, struct error *error)
{
    int ends[2];
    struct inner *inner = calloc(1, sizeof *inner);
    if (inner == NULL ||
        socketpair(AF_UNIX, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0, ends) != 0) {
        error_system(error, "cannot open a session");
        free(inner);
        return NULL;
    }
    *inner = (struct inner){.news = news, .context = context, .socket = ends[0]};
    greeter_admit(greeter, ends[1], caller);
    int result = map_memory(inner, error);
    if (result == 0 && uv_poll_init(loop, &inner->poll, inner->socket) != 0)
        result = error_set(error, "cannot watch a session's socket");
    if (result != 0) {
        release(inner);
        return NULL;
    }
    inner->poll.data = inner;
    uv_poll_start(&inner->poll, UV_READABLE, on_doorbell);
    return inner;
}

static void on_closed(uv_handle_t *poll)
{
    release(poll->data);
}

void inner_close(struct inner *inner)
{
    uv_close((uv_handle_t *)&inner->poll, on_closed);
}

void inner_publish(struct inner *inner)
{
    queue_publish(&inner->requests);
    atomic_thread_fence(memory_order_seq_cst);
    if (atomic_load_explicit(&inner->page->member_asleep, memory_order_relaxed) != 0 &&
        atomic_exchange(&inner->page->member_asleep, 0) != 0)
        (void)send(inner->socket, "", 1, MSG_NOSIGNAL);
}

bool inner_listen(struct inner *inner)
{
    atomic_store_explicit(&inner->page->client_asleep, 1, memory_order_relaxed);
    atomic_thread_fence(memory_order_seq_cst);
    return queue_waiting(&inner->replies) == 0;
}
