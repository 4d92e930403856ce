#include "fabric/ofi/strangers.h"

#include <linux/tcp.h>
#include <netinet/in.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/time.h>

#include "fabric/ofi/endpoint_address.h"

/* Bounds the time that one sweep takes from heartbeats. */
#define MOST_SOCKETS 1024

static bool is_on_port(int fd, uint16_t port)
{
    struct sockaddr_storage address = {0};
    socklen_t length = sizeof address;
    return getsockname(fd, (struct sockaddr *)&address, &length) == 0 &&
           (address.ss_family == AF_INET || address.ss_family == AF_INET6) &&
           ofi_address_port(&address) == port;
}

/* Stores the set's sockets that are on `port`, and gives their number, or -1. */
static int find_sockets(int epoll_fd, uint16_t port, int sockets[MOST_SOCKETS])
{
    static const char heading[] = "tfd:";
    char line[256];
    (void)snprintf(line, sizeof line, "/proc/self/fdinfo/%d", epoll_fd);
    FILE *listing = fopen(line, "re");
    if (listing == NULL)
        return -1;
    int count = 0;
    while (count < MOST_SOCKETS && fgets(line, sizeof line, listing) != NULL) {
        if (strncmp(line, heading, strlen(heading)) != 0)
            continue;
        int fd = (int)strtol(line + strlen(heading), NULL, 10);
        if (is_on_port(fd, port))
            sockets[count++] = fd;
    }
    (void)fclose(listing);
    return count;
}

int ofi_strangers_never_block(int epoll_fd, uint16_t port, struct error *error)
{
    int sockets[MOST_SOCKETS];
    int count = find_sockets(epoll_fd, port, sockets);
    if (count < 0)
        return error_system(error, "cannot look in /proc/self/fdinfo for libfabric's socket");
    /* To Linux this means no wait at all. Unlike O_NONBLOCK, accepted sockets inherit it. */
    struct timeval none = {.tv_sec = -1};
    for (int i = 0; i < count; i++)
        if (setsockopt(sockets[i], SOL_SOCKET, SO_RCVTIMEO, &none, sizeof none) != 0)
            return error_system(error, "cannot keep libfabric's socket from blocking");
    return 0;
}

/* Nothing is sent before a request is whole, so the time since sending is the socket's age. */
static bool has_overstayed(int fd, uint32_t patience_ms)
{
    int listens = 1;
    socklen_t length = sizeof listens;
    if (getsockopt(fd, SOL_SOCKET, SO_ACCEPTCONN, &listens, &length) != 0 || listens)
        return false;
    struct tcp_info info = {0};
    length = sizeof info;
    return getsockopt(fd, IPPROTO_TCP, TCP_INFO, &info, &length) == 0 &&
           info.tcpi_data_segs_out == 0 && info.tcpi_last_data_sent >= patience_ms;
}

int ofi_strangers_expel(int epoll_fd, uint16_t port, uint32_t patience_ms)
{
    int sockets[MOST_SOCKETS];
    int count = find_sockets(epoll_fd, port, sockets);
    int expelled = 0;
    for (int i = 0; i < count; i++) {
        if (has_overstayed(sockets[i], patience_ms)) {
            shutdown(sockets[i], SHUT_RDWR);
            expelled++;
        }
    }
    return expelled;
}
