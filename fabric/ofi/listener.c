#include "fabric/ofi/listener.h"

#include <linux/tcp.h>
#include <netinet/in.h>
#include <poll.h>
#include <rdma/fi_cm.h>
#include <rdma/fi_endpoint.h>
#include <stdlib.h>
#include <string.h>
#include <sys/time.h>

#include "common/config/address.h"

#define SWEEP_INTERVAL_NS SECOND
#define CHANCES_PER_SWEEP 32
#define PATIENCE_MS 3000

/* Every peer at once makes fewer calls than this, and each is whole as it arrives. */
#define MOST_WAITING 64
#define MOST_PER_SWEEP 1024

/* How many descriptors in a row other threads may close while the provider makes a socket. */
#define WIDEST_GAP 64

struct caller {
    int fd;
    uint32_t age_ms;
};

/* A new socket gets the lowest free number, so just then there is no gap below it. */
static void cover_new_sockets(struct ofi_listener *listener)
{
    for (int start = -1; start != listener->fd_end;) {
        start = listener->fd_end;
        struct pollfd next[WIDEST_GAP];
        for (int i = 0; i < WIDEST_GAP; i++)
            next[i] = (struct pollfd){.fd = start + i};
        if (poll(next, WIDEST_GAP, 0) < 0)
            return;
        for (int i = 0; i < WIDEST_GAP; i++)
            if (next[i].revents != POLLNVAL)
                listener->fd_end = next[i].fd + 1;
    }
}

static bool is_bound_to(int fd, const struct sockaddr_storage *address)
{
    struct sockaddr_storage own = {0};
    return getsockname(fd, (struct sockaddr *)&own, &(socklen_t){sizeof own}) == 0 &&
           address_same_host((const struct sockaddr *)&own, (const struct sockaddr *)address) &&
           address_port((const struct sockaddr *)&own) ==
               address_port((const struct sockaddr *)address);
}

static bool listens(int fd)
{
    int yes = 0;
    return getsockopt(fd, SOL_SOCKET, SO_ACCEPTCONN, &yes, &(socklen_t){sizeof yes}) == 0 && yes;
}

/* Once the provider listens, and before it accepts anything. */
static int keep_from_blocking(struct ofi_listener *listener, struct error *error)
{
    cover_new_sockets(listener);
    for (int fd = 0; fd < listener->fd_end; fd++) {
        if (!is_bound_to(fd, &listener->address) || !listens(fd))
            continue;
        listener->on_sockets = true;
        /* To Linux this means no wait at all. Unlike O_NONBLOCK, accepted sockets inherit it. */
        struct timeval none = {.tv_sec = -1};
        if (setsockopt(fd, SOL_SOCKET, SO_RCVTIMEO, &none, sizeof none) != 0)
            return error_system(error, "cannot keep libfabric's socket from blocking");
    }
    return 0;
}

void ofi_listener_note_calls(struct ofi_listener *listener, unsigned calls)
{
    if (!listener->on_sockets)
        return;
    listener->chances += calls;
    cover_new_sockets(listener);
}

static int youngest_first(const void *left, const void *right)
{
    const struct caller *a = left;
    const struct caller *b = right;
    return (a->age_ms > b->age_ms) - (a->age_ms < b->age_ms);
}

/* Hangs up on those that are that old, and on the oldest beyond `most_waiting`. Counts them all. */
static int sweep(const struct ofi_listener *listener, uint32_t patience_ms, int most_waiting)
{
    struct caller callers[MOST_PER_SWEEP];
    int count = 0;
    for (int fd = 0; fd < listener->fd_end && count < MOST_PER_SWEEP; fd++) {
        /* Nothing is sent before a request is whole, so the time since sending is the age. */
        struct tcp_info info = {0};
        if (is_bound_to(fd, &listener->address) && !listens(fd) &&
            getsockopt(fd, IPPROTO_TCP, TCP_INFO, &info, &(socklen_t){sizeof info}) == 0 &&
            info.tcpi_data_segs_out == 0)
            callers[count++] = (struct caller){fd, info.tcpi_last_data_sent};
    }
    qsort(callers, (size_t)count, sizeof *callers, youngest_first);
    for (int i = 0; i < count; i++)
        if (i >= most_waiting || callers[i].age_ms >= patience_ms)
            shutdown(callers[i].fd, SHUT_RDWR);
    return count;
}

/* A sweep costs a system call for each descriptor, so an idle member makes none. */
void ofi_listener_tend(struct ofi_listener *listener, uint64_t now_ns)
{
    if (listener->sweep_due_ns == 0 && listener->chances > 0)
        listener->sweep_due_ns = now_ns + SWEEP_INTERVAL_NS;
    if (listener->sweep_due_ns == 0 ||
        (now_ns < listener->sweep_due_ns && listener->chances < CHANCES_PER_SWEEP))
        return;
    listener->chances = 0;
    listener->sweep_due_ns =
        sweep(listener, PATIENCE_MS, MOST_WAITING) > 0 ? now_ns + SWEEP_INTERVAL_NS : 0;
}

bool ofi_listener_hang_up(const struct ofi_listener *listener)
{
    return listener->on_sockets && sweep(listener, 0, 0) > 0;
}

static int start_listening(struct ofi_listener *listener, const struct ofi_provider *provider)
{
    socklen_t length = ofi_address_length(&listener->address);
    listener->info = ofi_library.dupinfo(provider->info);
    if (listener->info == NULL)
        return -FI_ENOMEM;
    if (listener->info->src_addrlen != length)
        return -FI_EADDRNOTAVAIL;
    memcpy(listener->info->src_addr, &listener->address, length);

    size_t room = sizeof listener->address;
    int result = fi_passive_ep(provider->fabric, listener->info, &listener->endpoint, NULL);
    if (result == 0)
        result = fi_pep_bind(listener->endpoint, &provider->events->fid, 0);
    if (result == 0)
        result = fi_control(&provider->events->fid, FI_GETWAIT, &listener->events_fd);
    if (result == 0)
        result = fi_listen(listener->endpoint);
    return result == 0 ? fi_getname(&listener->endpoint->fid, &listener->address, &room) : result;
}

int ofi_listener_open(struct ofi_listener *listener, const struct ofi_provider *provider,
                      const struct sockaddr_storage *member, struct error *error)
{
    uint16_t port = address_port((const struct sockaddr *)member);
    listener->address = address_with_port(member, port == 0 ? 0 : port + FABRIC_PORT_OFFSET);
    int result = start_listening(listener, provider);
    if (result == 0)
        return keep_from_blocking(listener, error);
    char text[ADDRESS_TEXT_BYTES];
    address_format((const struct sockaddr *)&listener->address, text, sizeof text);
    return error_set(error, "cannot listen on %s, the fabric's port (the member's plus %d): %s",
                     text, FABRIC_PORT_OFFSET, ofi_library.strerror(-result));
}

void ofi_listener_close(struct ofi_listener *listener)
{
    if (listener->endpoint != NULL)
        fi_close(&listener->endpoint->fid);
    if (listener->info != NULL)
        ofi_library.freeinfo(listener->info);
}
