#include "fabric/ofi/strangers.h"

#include <linux/tcp.h>
#include <netinet/in.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/time.h>

#include "fabric/ofi/endpoint_address.h"

/* These bound the time that one sweep takes from heartbeats. */
#define MOST_SOCKETS 1024
#define MOST_SETS 16

struct search {
    uint16_t port;
    int sockets[MOST_SOCKETS]; /* those found on the port */
    int socket_count;
    int sets[MOST_SETS]; /* what is no socket may be an epoll set: later versions nest them */
    int set_count;
};

static void consider(struct search *search, int fd)
{
    struct sockaddr_storage address = {0};
    socklen_t length = sizeof address;
    if (getsockname(fd, (struct sockaddr *)&address, &length) != 0) {
        if (search->set_count < MOST_SETS)
            search->sets[search->set_count++] = fd;
    } else if ((address.ss_family == AF_INET || address.ss_family == AF_INET6) &&
               ofi_address_port(&address) == search->port) {
        search->sockets[search->socket_count++] = fd;
    }
}

static int search_set(struct search *search, int epoll_fd)
{
    static const char heading[] = "tfd:";
    char line[256];
    (void)snprintf(line, sizeof line, "/proc/self/fdinfo/%d", epoll_fd);
    FILE *listing = fopen(line, "re");
    if (listing == NULL)
        return -1;
    while (search->socket_count < MOST_SOCKETS && fgets(line, sizeof line, listing) != NULL)
        if (strncmp(line, heading, strlen(heading)) == 0)
            consider(search, (int)strtol(line + strlen(heading), NULL, 10));
    (void)fclose(listing);
    return 0;
}

static int find_sockets(struct search *search, int epoll_fd, uint16_t port)
{
    *search = (struct search){.port = port, .sets = {epoll_fd}, .set_count = 1};
    for (int i = 0; i < search->set_count; i++)
        if (search_set(search, search->sets[i]) != 0)
            return -1;
    return 0;
}

int ofi_strangers_never_block(int epoll_fd, uint16_t port, struct error *error)
{
    struct search search;
    if (find_sockets(&search, epoll_fd, port) != 0)
        return error_system(error, "cannot look in /proc/self/fdinfo for libfabric's socket");
    /* To Linux this means no wait at all. Unlike O_NONBLOCK, accepted sockets inherit it. */
    struct timeval none = {.tv_sec = -1};
    for (int i = 0; i < search.socket_count; i++)
        if (setsockopt(search.sockets[i], SOL_SOCKET, SO_RCVTIMEO, &none, sizeof none) != 0)
            return error_system(error, "cannot keep libfabric's socket from blocking");
    return 0;
}

struct stranger {
    int fd;
    uint32_t age_ms;
};

/* Nothing is sent before a request is whole, so the time since sending is the socket's age. */
static bool is_stranger(int fd, struct stranger *stranger)
{
    int listens = 1;
    socklen_t length = sizeof listens;
    if (getsockopt(fd, SOL_SOCKET, SO_ACCEPTCONN, &listens, &length) != 0 || listens)
        return false;
    struct tcp_info info = {0};
    length = sizeof info;
    if (getsockopt(fd, IPPROTO_TCP, TCP_INFO, &info, &length) != 0 || info.tcpi_data_segs_out != 0)
        return false;
    *stranger = (struct stranger){fd, info.tcpi_last_data_sent};
    return true;
}

static int youngest_first(const void *left, const void *right)
{
    const struct stranger *a = left;
    const struct stranger *b = right;
    return (a->age_ms > b->age_ms) - (a->age_ms < b->age_ms);
}

int ofi_strangers_expel(int epoll_fd, uint16_t port, uint32_t patience_ms, int most_waiting)
{
    struct search search;
    find_sockets(&search, epoll_fd, port); /* what a failure hides, the next sweep finds */
    struct stranger strangers[MOST_SOCKETS];
    int count = 0;
    for (int i = 0; i < search.socket_count; i++)
        count += is_stranger(search.sockets[i], &strangers[count]);
    qsort(strangers, (size_t)count, sizeof *strangers, youngest_first);

    int expelled = 0;
    for (int i = 0; i < count; i++) {
        if (i >= most_waiting || strangers[i].age_ms >= patience_ms) {
            shutdown(strangers[i].fd, SHUT_RDWR);
            expelled++;
        }
    }
    return expelled;
}
