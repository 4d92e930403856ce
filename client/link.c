#include "client/link.h"

#include <errno.h>
#include <fcntl.h>
#include <sched.h>
#include <stdio.h>
#include <sys/mman.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/un.h>
#include <unistd.h>

#include "client/kinship.h"
#include "client/remote/remote.h"
#include "common/base/clock.h"
#include "common/config/group.h"

#define DENIED_PAUSE_NS SECOND
#define FOREIGN_PAUSE_NS SECOND

/* Each try of a way that is still bad costs a few timeouts, so tries are kept far apart. */
#define DISTRUST_NS (10 * SECOND)
#define DISTRUST_TIMEOUTS 20

void link_close(struct link *link, const char *why)
{
    struct remote *remote = link->remote;
    struct link closed = {.member = link->member,
                          .socket = -1,
                          .denied = remote != NULL && remote->denied,
                          .tried_network = remote != NULL,
                          .whereabouts = link->whereabouts};
    (void)snprintf(closed.why_down, sizeof closed.why_down, "%s",
                   remote != NULL && remote->stage == REMOTE_OVER ? remote->why : why);
    if (closed.denied)
        closed.whereabouts.dial_at_ns += DENIED_PAUSE_NS;
    if (remote != NULL) {
        remote_close(remote);
    } else if (link->state != LINK_DOWN) {
        if (link->page != NULL)
            munmap(link->page, SESSION_BYTES);
        close(link->socket);
    }
    *link = closed;
}

static void close_for_errno(struct link *link)
{
    char buffer[sizeof link->why_down];
    if (errno == ENOENT || errno == ECONNREFUSED)
        link_close(link, "not running");
    else
        link_close(link, strerror_r(errno, buffer, sizeof buffer));
}

/* A path too long for a socket address is reached through a descriptor for it. */
static int connect_to_path(int socket, const char *path)
{
    struct sockaddr_un address = {.sun_family = AF_UNIX};
    size_t length = strlen(path);
    if (length < sizeof address.sun_path) {
        memcpy(address.sun_path, path, length + 1);
        return connect(socket, (struct sockaddr *)&address, sizeof address);
    }
    int place = open(path, O_PATH | O_CLOEXEC);
    if (place < 0)
        return -1;
    (void)snprintf(address.sun_path, sizeof address.sun_path, "/proc/self/fd/%d", place);
    int result = connect(socket, (struct sockaddr *)&address, sizeof address);
    int cause = errno;
    close(place);
    errno = cause;
    return result;
}

static bool peer_is_trusted(int socket)
{
    struct ucred peer;
    socklen_t size = sizeof peer;
    if (getsockopt(socket, SOL_SOCKET, SO_PEERCRED, &peer, &size) < 0)
        return false;
    uid_t self = geteuid();
    return self == 0 || peer.uid == 0 || peer.uid == self;
}

void link_dial(struct link *link, const struct config *config)
{
    char path[PATH_MAX];
    struct error error;
    if (config_node_path(path, config->runtime_dir, link->member, SESSION_SOCKET_NAME, &error) <
        0) {
        link_close(link, "the path is too long");
        return;
    }
    link->socket = socket(AF_UNIX, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0);
    if (link->socket < 0) {
        close_for_errno(link);
        return;
    }
    link->state = LINK_GREETING;
    if (connect_to_path(link->socket, path) < 0)
        close_for_errno(link);
    else if (!peer_is_trusted(link->socket) && !group_has_peer(config->group, link->socket))
        link_close(link, "it belongs to another user");
    else
        link->whereabouts.here = true;
}

/* Brings the link's state up to date with its connection's. */
static void follow_remote(struct link *link)
{
    struct remote *remote = link->remote;
    if (remote->stage == REMOTE_OVER && link->state == LINK_GREETING) {
        link_close(link, remote->why);
    } else if (remote->stage == REMOTE_OVER) {
        link->state = LINK_ENDED;
    } else if (remote->stage == REMOTE_OPEN && link->state == LINK_GREETING) {
        link->members = remote->members;
        link->page = remote->page;
        link_queue_ends(link->page, &link->requests, &link->replies);
        link->state = LINK_UP;
    }
}

void link_dial_network(struct link *link, const struct config *config, bool forced, uint64_t now_ns)
{
    struct whereabouts *whereabouts = &link->whereabouts;
    if (now_ns < whereabouts->dial_at_ns ||
        (!forced && (whereabouts->here || config->fabric == FABRIC_SHM)))
        return;
    whereabouts_back_off(whereabouts, now_ns);
    struct error error;
    if (whereabouts_resolve(whereabouts, now_ns, &error) != 0) {
        link_close(link, error.text);
        link->tried_network = true;
        return;
    }
    if (!forced && address_is_loopback((const struct sockaddr *)&whereabouts->addresses[0])) {
        whereabouts->here = true;
        return;
    }
    link->remote = remote_dial(config, link->member, whereabouts);
    if (link->remote == NULL) {
        close_for_errno(link);
        return;
    }
    link->socket = link->remote->events;
    link->denied = link->foreign = false;
    link->state = LINK_GREETING;
    follow_remote(link);
}

void link_tend(struct link *link, uint64_t now_ns, bool watched)
{
    remote_tend(link->remote, now_ns, watched);
    follow_remote(link);
}

/* Gives the attached descriptor in `memory`, or -1. */
static ssize_t receive_hello(int socket, struct session_hello *hello, int *memory)
{
    alignas(struct cmsghdr) char control[CMSG_SPACE(sizeof(int))];
    struct iovec bytes = {hello, sizeof *hello};
    /* Without the padding, so that the kernel drops any descriptor beyond the first. */
    struct msghdr message = {.msg_iov = &bytes,
                             .msg_iovlen = 1,
                             .msg_control = control,
                             .msg_controllen = CMSG_LEN(sizeof(int))};
    *memory = -1;
    ssize_t length = recvmsg(socket, &message, MSG_CMSG_CLOEXEC);
    const struct cmsghdr *header = length > 0 ? CMSG_FIRSTHDR(&message) : NULL;
    if (header != NULL && header->cmsg_level == SOL_SOCKET && header->cmsg_type == SCM_RIGHTS &&
        header->cmsg_len == CMSG_LEN(sizeof(int)))
        memcpy(memory, CMSG_DATA(header), sizeof(int));
    return length;
}

/* Memory that is short, or could shrink, would kill the caller with SIGBUS. */
static bool memory_is_safe(int memory)
{
    struct stat file;
    int seals = fcntl(memory, F_GET_SEALS);
    return seals >= 0 && (seals & F_SEAL_SHRINK) != 0 && fstat(memory, &file) == 0 &&
           (uint64_t)file.st_size >= SESSION_BYTES;
}

static const char *hello_fault(const struct link *link, const struct session_hello *hello,
                               size_t length, int memory)
{
    if (length == 0)
        return "it closed the connection";
    if (length < offsetof(struct session_hello, member) || hello->magic != SESSION_MAGIC)
        return "it is not a Baton member";
    if (hello->version != SESSION_VERSION || length != sizeof *hello)
        return "it speaks another version of the session protocol";
    if (hello->member != (uint32_t)link->member)
        return "another member answers there";
    if (hello->busy != 0)
        return "it has all the clients it can take";
    if (memory < 0 || !memory_is_safe(memory))
        return "no usable shared memory came from it";
    return NULL;
}

static void map_session(struct link *link, int memory)
{
    void *mapping = mmap(NULL, SESSION_BYTES, PROT_READ | PROT_WRITE, MAP_SHARED, memory, 0);
    if (mapping == MAP_FAILED) {
        close_for_errno(link);
        return;
    }
    link->page = mapping;
    link_queue_ends(link->page, &link->requests, &link->replies);
    link->state = LINK_UP;
}

void link_shun(struct link *link)
{
    uint64_t until_ns = clock_now_ns() + FOREIGN_PAUSE_NS;
    if (link->tried_network) {
        link->whereabouts.dial_at_ns = until_ns;
        return;
    }
    /* The member that was wanted may be on another host, so the network is still to be tried. */
    link->whereabouts.here = false;
    link->whereabouts.foreign_until_ns = until_ns;
    link->foreign = true;
}

static void take_hello(struct link *link, const struct directory *directory)
{
    struct error error;
    struct session_hello hello;
    int memory;
    ssize_t length = receive_hello(link->socket, &hello, &memory);
    if (length < 0) {
        if (errno != EAGAIN && errno != EINTR)
            close_for_errno(link);
        return;
    }
    const char *fault = hello_fault(link, &hello, (size_t)length, memory);
    if (fault != NULL) {
        link_close(link, fault);
    } else if (kinship_check(&hello, directory, &link->whereabouts, &error) != 0) {
        link_close(link, error.text);
        link_shun(link);
    } else {
        link->members = hello.members;
        map_session(link, memory);
    }
    if (memory >= 0)
        close(memory);
}

void link_listen(struct link *link, const struct directory *directory, bool hung_up)
{
    if (link->remote != NULL) {
        remote_serve(link->remote);
        follow_remote(link);
    } else if (link->state == LINK_GREETING) {
        take_hello(link, directory);
    } else {
        char doorbells[256];
        ssize_t length = recv(link->socket, doorbells, sizeof doorbells, 0);
        hung_up |= length == 0 || (length < 0 && errno != EAGAIN && errno != EINTR);
    }
    if (hung_up && link->state == LINK_UP)
        link->state = LINK_ENDED;
}

static void distrust(struct link *link, uint64_t now_ns, uint64_t silence_ns)
{
    link->whereabouts.failed_epoch = link->epoch;
    link->whereabouts.forgive_at_ns = now_ns + max_u64(DISTRUST_NS, DISTRUST_TIMEOUTS * silence_ns);
}

void link_observe(struct link *link, uint64_t now_ns, uint64_t silence_ns)
{
    uint64_t pulse = atomic_load_explicit(&link->page->pulse, memory_order_relaxed);
    if (pulse != link->pulse || link->pulse_changed_ns == 0) {
        link->pulse = pulse;
        link->pulse_changed_ns = now_ns;
    }
    link->silent = link->remote != NULL ? remote_is_silent(link->remote, now_ns, silence_ns)
                                        : now_ns >= link->pulse_changed_ns + silence_ns;
    uint64_t epoch = link_leader_epoch(link);
    if (epoch == 0 && link->epoch != 0)
        distrust(link, now_ns, silence_ns);
    else if (now_ns >= link->whereabouts.forgive_at_ns)
        link->whereabouts.failed_epoch = 0;
    link->epoch = epoch;
}

void link_end_if_cut_off(struct link *link, uint64_t now_ns, uint64_t silence_ns)
{
    if (!remote_end_if_mute(link->remote, now_ns, silence_ns))
        return;
    distrust(link, now_ns, silence_ns);
    follow_remote(link);
}

void link_ring_doorbell(struct link *link)
{
    if (link->remote != NULL) {
        remote_send(link->remote);
        return;
    }
    atomic_store_explicit(&link->page->member_asleep, 0, memory_order_relaxed);
    /* A full socket already holds a doorbell, and link_listen() finds a closed one. */
    uint8_t ring = doorbell_from(sched_getcpu());
    (void)send(link->socket, &ring, 1, MSG_NOSIGNAL);
}
