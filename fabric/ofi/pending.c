#include "fabric/ofi/pending.h"

#include <linux/tcp.h>
#include <netinet/in.h>
#include <poll.h>
#include <stdlib.h>
#include <sys/time.h>

#include "common/config/address.h"
#include "fabric/ofi/endpoint_address.h"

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
static void cover_new_sockets(struct ofi_pending *pending)
{
    for (int start = -1; start != pending->fd_end;) {
        start = pending->fd_end;
        struct pollfd next[WIDEST_GAP];
        for (int i = 0; i < WIDEST_GAP; i++)
            next[i] = (struct pollfd){.fd = start + i};
        if (poll(next, WIDEST_GAP, 0) < 0)
            return;
        for (int i = 0; i < WIDEST_GAP; i++)
            if (next[i].revents != POLLNVAL)
                pending->fd_end = next[i].fd + 1;
    }
}

static bool is_bound_to(int fd, const struct sockaddr_storage *address)
{
    struct sockaddr_storage own = {0};
    return getsockname(fd, (struct sockaddr *)&own, &(socklen_t){sizeof own}) == 0 &&
           address_same_host((const struct sockaddr *)&own, (const struct sockaddr *)address) &&
           ofi_address_port(&own) == ofi_address_port(address);
}

static bool listens(int fd)
{
    int yes = 0;
    return getsockopt(fd, SOL_SOCKET, SO_ACCEPTCONN, &yes, &(socklen_t){sizeof yes}) == 0 && yes;
}

int ofi_pending_start(struct ofi_pending *pending, const struct sockaddr_storage *address,
                      struct error *error)
{
    pending->address = *address;
    cover_new_sockets(pending);
    for (int fd = 0; fd < pending->fd_end; fd++) {
        if (!is_bound_to(fd, address) || !listens(fd))
            continue;
        pending->on_sockets = true;
        /* To Linux this means no wait at all. Unlike O_NONBLOCK, accepted sockets inherit it. */
        struct timeval none = {.tv_sec = -1};
        if (setsockopt(fd, SOL_SOCKET, SO_RCVTIMEO, &none, sizeof none) != 0)
            return error_system(error, "cannot keep libfabric's socket from blocking");
    }
    return 0;
}

void ofi_pending_note_calls(struct ofi_pending *pending, unsigned calls)
{
    if (!pending->on_sockets)
        return;
    pending->chances += calls;
    cover_new_sockets(pending);
}

static int youngest_first(const void *left, const void *right)
{
    const struct caller *a = left;
    const struct caller *b = right;
    return (a->age_ms > b->age_ms) - (a->age_ms < b->age_ms);
}

/* Hangs up on those that are that old, and on the oldest beyond `most_waiting`. Counts them all. */
static int sweep(const struct ofi_pending *pending, uint32_t patience_ms, int most_waiting)
{
    struct caller callers[MOST_PER_SWEEP];
    int count = 0;
    for (int fd = 0; fd < pending->fd_end && count < MOST_PER_SWEEP; fd++) {
        /* Nothing is sent before a request is whole, so the time since sending is the age. */
        struct tcp_info info = {0};
        if (is_bound_to(fd, &pending->address) && !listens(fd) &&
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
void ofi_pending_tend(struct ofi_pending *pending, uint64_t now_ns)
{
    if (pending->sweep_due_ns == 0 && pending->chances > 0)
        pending->sweep_due_ns = now_ns + SWEEP_INTERVAL_NS;
    if (pending->sweep_due_ns == 0 ||
        (now_ns < pending->sweep_due_ns && pending->chances < CHANCES_PER_SWEEP))
        return;
    pending->chances = 0;
    pending->sweep_due_ns =
        sweep(pending, PATIENCE_MS, MOST_WAITING) > 0 ? now_ns + SWEEP_INTERVAL_NS : 0;
}

bool ofi_pending_hang_up(const struct ofi_pending *pending)
{
    return pending->on_sockets && sweep(pending, 0, 0) > 0;
}
