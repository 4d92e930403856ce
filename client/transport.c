#include "client/transport.h"

#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <sched.h>
#include <stdio.h>
#include <sys/mman.h>
#include <sys/random.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/un.h>
#include <unistd.h>

#include "client/remote/remote.h"
#include "common/base/clock.h"
#include "common/config/group.h"
#include "fabric/binding.h"

#define FIRST_PAUSE_NS (5 * MILLISECOND)
#define LONGEST_PAUSE_NS (200 * MILLISECOND)
#define DENIED_PAUSE_NS SECOND
#define FOREIGN_PAUSE_NS SECOND
#define RESEND_NS (500 * MILLISECOND) /* in which TCP has mended an ordinary loss */

struct transport transport_renewed(const struct transport *transport)
{
    struct transport renewed = {.link = transport->link,
                                .dialer = transport->dialer,
                                .device = transport->device,
                                .socket = -1,
                                .wants_ring = transport->wants_ring,
                                .is_operators = transport->is_operators,
                                .endpoint = transport->endpoint};
    link_reset(&renewed.link);
    return renewed;
}

void transport_close(struct transport *transport, const char *why)
{
    struct remote *remote = transport->remote;
    struct transport closed = transport_renewed(transport);
    closed.denied = remote != NULL && remote->denied;
    closed.tried_network = remote != NULL;
    (void)snprintf(closed.why_down, sizeof closed.why_down, "%s",
                   remote != NULL && remote->stage == REMOTE_OVER ? remote->why : why);
    if (closed.denied)
        closed.endpoint.dial_at_ns += DENIED_PAUSE_NS;
    if (remote != NULL) {
        remote_close(remote);
    } else if (transport->link.state != LINK_DOWN) {
        if (transport->holds_mark)
            crash_mark_set(binding_mark(transport->link.page));
        if (transport->link.page != NULL)
            munmap(transport->link.page, SESSION_BYTES);
        if (transport->ring_file.bytes != NULL)
            munmap(transport->ring_file.bytes, transport->ring_file.size);
        close(transport->socket);
    }
    *transport = closed;
}

static void open_link(struct transport *transport, struct session_page *page)
{
    link_open(&transport->link, page, (uint8_t *)page + SESSION_PAGE_BYTES, SESSION_QUEUE_BYTES);
}

static void close_for_errno(struct transport *transport)
{
    char buffer[sizeof transport->why_down];
    if (errno == ENOENT || errno == ECONNREFUSED)
        transport_close(transport, "not running");
    else
        transport_close(transport, strerror_r(errno, buffer, sizeof buffer));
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

/* If this fails, it is a client like any other. */
static void name_as_operators(int socket)
{
    uint64_t unique = 0;
    if (getrandom(&unique, sizeof unique, 0) < 0)
        return;
    struct sockaddr_un name = {.sun_family = AF_UNIX};
    (void)snprintf(name.sun_path + 1, sizeof name.sun_path - 1, SESSION_OPERATOR_NAME "%" PRIx64,
                   unique);
    (void)bind(socket, (struct sockaddr *)&name, sizeof name);
}

static bool peer_is_trusted(const struct config *config, int socket)
{
    struct ucred peer;
    socklen_t size = sizeof peer;
    return getsockopt(socket, SOL_SOCKET, SO_PEERCRED, &peer, &size) == 0 &&
           keys_trust_owner(config, peer.uid);
}

void transport_dial(struct transport *transport, const struct config *config)
{
    char path[PATH_MAX];
    struct error error;
    if (config_node_path(path, config->runtime_dir, transport->link.member, SESSION_SOCKET_NAME,
                         &error) < 0) {
        transport_close(transport, "the path is too long");
        return;
    }
    transport->socket = socket(AF_UNIX, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0);
    if (transport->socket < 0) {
        close_for_errno(transport);
        return;
    }
    transport->link.state = LINK_GREETING;
    if (transport->is_operators)
        name_as_operators(transport->socket);
    if (connect_to_path(transport->socket, path) < 0)
        close_for_errno(transport);
    else if (!peer_is_trusted(config, transport->socket) &&
             !group_has_peer(config->group, transport->socket))
        transport_close(transport, "it belongs to another user");
    else
        transport->endpoint.here = true;
}

/* Brings the link's state up to date with its connection's. */
static void follow_remote(struct transport *transport)
{
    struct remote *remote = transport->remote;
    if (remote->stage == REMOTE_OVER && transport->link.state == LINK_GREETING) {
        transport_close(transport, remote->why);
    } else if (remote->stage == REMOTE_OVER) {
        transport->link.state = LINK_ENDED;
    } else if (remote->stage == REMOTE_OPEN && transport->link.state == LINK_GREETING) {
        transport->members = remote->members;
        open_link(transport, remote->page);
    }
}

void transport_dial_network(struct transport *transport, const struct config *config,
                            const struct identification *identification, bool forced,
                            uint64_t now_ns)
{
    struct endpoint *endpoint = &transport->endpoint;
    endpoint->awaits_name = false;
    if (now_ns < endpoint->dial_at_ns ||
        (!forced && (endpoint->here || config->fabric == FABRIC_SHM)))
        return;
    struct error error;
    bool is_known = endpoint_resolve(endpoint, now_ns, &error) == 0;
    if (!endpoint->awaits_name) {
        endpoint->pause_ns =
            min_u64(max_u64(2 * endpoint->pause_ns, FIRST_PAUSE_NS), LONGEST_PAUSE_NS);
        endpoint->dial_at_ns = now_ns + endpoint->pause_ns;
    }
    if (!is_known) {
        transport_close(transport, error.text);
        transport->tried_network = true;
        return;
    }
    if (!forced && address_is_loopback((const struct sockaddr *)&endpoint->addresses[0])) {
        endpoint->here = true;
        return;
    }
    transport->remote =
        remote_dial(config, identification, transport->link.member, endpoint, transport->device);
    if (transport->remote == NULL) {
        close_for_errno(transport);
        return;
    }
    transport->remote->is_operators = transport->is_operators;
    transport->link.is_remote = true;
    transport->socket = transport->remote->events;
    transport->denied = transport->foreign = false;
    transport->link.state = LINK_GREETING;
    follow_remote(transport);
}

void transport_tend(struct transport *transport, uint64_t now_ns, bool watched)
{
    remote_tend(transport->remote, now_ns, watched);
    follow_remote(transport);
}

/* Gives up to `wanted` attached descriptors. */
static ssize_t receive_hello(int socket, struct session_hello *hello, int *fds, size_t wanted)
{
    alignas(struct cmsghdr) char control[CMSG_SPACE(2 * sizeof *fds)];
    struct iovec bytes = {hello, sizeof *hello};
    /* Without the padding, so that the kernel drops any beyond those. */
    struct msghdr message = {.msg_iov = &bytes,
                             .msg_iovlen = 1,
                             .msg_control = control,
                             .msg_controllen = CMSG_LEN(wanted * sizeof *fds)};
    ssize_t length = recvmsg(socket, &message, MSG_CMSG_CLOEXEC);
    const struct cmsghdr *header = length > 0 ? CMSG_FIRSTHDR(&message) : NULL;
    if (header != NULL && header->cmsg_level == SOL_SOCKET && header->cmsg_type == SCM_RIGHTS)
        memcpy(fds, CMSG_DATA(header), header->cmsg_len - CMSG_LEN(0));
    return length;
}

/* Without the ring, entries come through the session. A ring file never changes its size. */
static void map_ring(struct transport *transport, const struct session_hello *hello, int fd)
{
    struct stat file;
    if (fstat(fd, &file) != 0 || hello->ring_offset >= (uint64_t)file.st_size ||
        hello->ring_bytes == 0 || hello->ring_bytes > (uint64_t)file.st_size - hello->ring_offset)
        return;
    uint8_t *mapping = mmap(NULL, (size_t)file.st_size, PROT_READ, MAP_SHARED, fd, 0);
    if (mapping == MAP_FAILED)
        return;
    transport->ring_file = (struct ring){mapping, (uint64_t)file.st_size};
    transport->link.ring = (struct ring){mapping + hello->ring_offset, hello->ring_bytes};
}

/* Memory that is short, or could shrink, would kill the caller with SIGBUS. */
static bool memory_is_safe(int memory)
{
    struct stat file;
    int seals = fcntl(memory, F_GET_SEALS);
    return seals >= 0 && (seals & F_SEAL_SHRINK) != 0 && fstat(memory, &file) == 0 &&
           (uint64_t)file.st_size >= SESSION_BYTES;
}

static const char *hello_fault(const struct transport *transport, const struct session_hello *hello,
                               size_t length, int memory)
{
    if (length == 0)
        return "it closed the connection";
    if (length < offsetof(struct session_hello, member) || hello->magic != SESSION_MAGIC)
        return "it is not a Baton member";
    if (hello->version != SESSION_VERSION || length != sizeof *hello)
        return "it speaks another version of the session protocol";
    if (hello->member != (uint32_t)transport->link.member)
        return "another member answers there";
    if (hello->busy != 0)
        return TOO_MANY_CLIENTS;
    if (memory < 0 || !memory_is_safe(memory))
        return "no usable shared memory came from it";
    return NULL;
}

void transport_shun(struct transport *transport)
{
    uint64_t until_ns = clock_now_ns() + FOREIGN_PAUSE_NS;
    if (transport->tried_network) {
        transport->endpoint.dial_at_ns = until_ns;
        return;
    }
    /* The member that was wanted may be on another host, so the network is still to be tried. */
    transport->endpoint.here = false;
    transport->endpoint.foreign_until_ns = until_ns;
    transport->foreign = true;
}

static void take_hello(struct transport *transport, const struct directory *directory)
{
    struct error error;
    struct session_hello hello;
    int fds[] = {-1, -1};
    ssize_t length = receive_hello(transport->socket, &hello, fds, transport->wants_ring ? 2 : 1);
    int memory = fds[0];
    if (length < 0) {
        if (errno != EAGAIN && errno != EINTR)
            close_for_errno(transport);
        return;
    }
    const char *fault = hello_fault(transport, &hello, (size_t)length, memory);
    if (fault != NULL) {
        transport_close(transport, fault);
    } else if (directory_check_hello(&hello, directory, &transport->endpoint, &error) != 0) {
        transport_close(transport, error.text);
        transport_shun(transport);
    } else {
        transport->members = hello.members;
        void *mapping = mmap(NULL, SESSION_BYTES, PROT_READ | PROT_WRITE, MAP_SHARED, memory, 0);
        if (mapping != MAP_FAILED)
            open_link(transport, mapping);
        else
            close_for_errno(transport);
    }
    if (fds[1] >= 0 && transport->link.state == LINK_UP)
        map_ring(transport, &hello, fds[1]);
    for (size_t i = 0; i < 2 && fds[i] >= 0; i++)
        close(fds[i]);
}

void transport_listen(struct transport *transport, const struct directory *directory, bool hung_up)
{
    if (transport->remote != NULL) {
        remote_serve(transport->remote);
        follow_remote(transport);
    } else if (transport->link.state == LINK_GREETING) {
        take_hello(transport, directory);
    } else {
        char doorbells[256];
        ssize_t length = recv(transport->socket, doorbells, sizeof doorbells, 0);
        hung_up |= length == 0 || (length < 0 && errno != EAGAIN && errno != EINTR);
    }
    if (hung_up && transport->link.state == LINK_UP)
        transport->link.state = LINK_ENDED;
}

void transport_end_if_cut_off(struct transport *transport, const struct route *route,
                              uint64_t now_ns)
{
    if (!remote_is_silent(transport->remote, now_ns, route->silence_ns + RESEND_NS))
        return;
    remote_fail(transport->remote, "it has stopped responding");
    route_distrust(route, &transport->link, now_ns);
    follow_remote(transport);
}

void transport_ring(struct link *link)
{
    struct transport *transport = transport_of(link);
    if (link->is_remote) {
        remote_send(transport->remote);
        return;
    }
    atomic_store_explicit(&link->page->member_asleep, 0, memory_order_relaxed);
    /* A full socket already holds a doorbell, and transport_listen() finds a closed one. */
    uint8_t ring = doorbell_from(sched_getcpu());
    (void)send(transport->socket, &ring, 1, MSG_NOSIGNAL);
}

void transport_bind(struct transport *transport, int64_t lease)
{
    struct link *link = &transport->link;
    if (link->state != LINK_UP || link->is_remote || binding_lease(link->page) == lease)
        return;
    struct error ignored; /* without a mark, the lease still ends by its time */
    if (!transport->holds_mark)
        transport->holds_mark = crash_mark_arm(binding_mark(link->page), &ignored) == 0;
    atomic_store_explicit(&link->page->bound_lease, lease, memory_order_release);
    transport_ring(link);
}

bool transport_is_silent(const struct link *link, uint64_t now_ns, uint64_t silence_ns)
{
    return remote_is_silent(((const struct transport *)link)->remote, now_ns, silence_ns);
}
