#include "net/caller.h"

#include <linux/inet_diag.h>
#include <linux/netlink.h>
#include <linux/sock_diag.h>
#include <netinet/tcp.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "common/base/text.h"
#include "net/socket.h"

/* A socket's two ends, as its holder sees them. IPv4 is in its IPv6-mapped form. */
struct ends {
    struct sockaddr_in6 near;
    struct sockaddr_in6 far;
};

struct holder {
    unsigned state;
    uid_t user;
    unsigned long inode;
};

static bool end_of(int fd, bool of_peer, struct sockaddr_in6 *end)
{
    struct sockaddr_storage storage = {0};
    struct sockaddr *address = (struct sockaddr *)&storage;
    socklen_t size = sizeof storage;
    return (of_peer ? getpeername(fd, address, &size) : getsockname(fd, address, &size)) == 0 &&
           address_as_ipv6(address, end);
}

static bool ask_kernel(int diag, const struct ends *ends, struct holder *holder)
{
    /* This also finds an IPv6 socket that has connected to a mapped address. */
    bool ipv4 = IN6_IS_ADDR_V4MAPPED(&ends->near.sin6_addr);
    struct {
        struct nlmsghdr header;
        struct inet_diag_req_v2 body;
    } question = {
        {sizeof question, SOCK_DIAG_BY_FAMILY, NLM_F_REQUEST, 0, 0},
        {.sdiag_family = ipv4 ? AF_INET : AF_INET6,
         .sdiag_protocol = IPPROTO_TCP,
         .id = {.idiag_sport = ends->near.sin6_port,
                .idiag_dport = ends->far.sin6_port,
                .idiag_if = ends->near.sin6_scope_id,
                .idiag_cookie = {INET_DIAG_NOCOOKIE, INET_DIAG_NOCOOKIE}}},
    };
    size_t size = ipv4 ? sizeof(struct in_addr) : sizeof(struct in6_addr);
    size_t skip = sizeof(struct in6_addr) - size;
    memcpy(question.body.id.idiag_src, ends->near.sin6_addr.s6_addr + skip, size);
    memcpy(question.body.id.idiag_dst, ends->far.sin6_addr.s6_addr + skip, size);

    /* The kernel has answered, with one message, by the time that send() returns. */
    struct {
        struct nlmsghdr header;
        struct inet_diag_msg body;
    } answer;
    if (send(diag, &question, sizeof question, 0) != sizeof question ||
        recv(diag, &answer, sizeof answer, MSG_DONTWAIT) != sizeof answer ||
        answer.header.nlmsg_type != SOCK_DIAG_BY_FAMILY)
        return false;
    *holder =
        (struct holder){answer.body.idiag_state, answer.body.idiag_uid, answer.body.idiag_inode};
    return true;
}

int socket_owner_open(int own)
{
    int diag = socket(AF_NETLINK, SOCK_DGRAM | SOCK_CLOEXEC, NETLINK_SOCK_DIAG);
    struct ends ends = {0};
    struct holder holder;
    (void)end_of(own, true, &ends.far); /* a listening one has none */
    /* A kernel without the module gives the same error as for a socket that is not there. */
    if (diag < 0 || (end_of(own, false, &ends.near) && ask_kernel(diag, &ends, &holder)))
        return diag;
    close(diag);
    return -1;
}

/* As the tables have it: the address's words from `first` on, as they lie in memory. */
static void add_end(char *text, size_t capacity, const struct sockaddr_in6 *end, int first)
{
    for (int i = first; i < 4; i++)
        text_append(text, capacity, "%08X", end->sin6_addr.s6_addr32[i]);
    text_append(text, capacity, ":%04X ", ntohs(end->sin6_port));
}

/* After the ends come: state, queues, timer, retransmissions, user, probes, inode. */
static bool read_row(char *row, struct holder *holder)
{
    const char *columns[7];
    char *rest = NULL;
    for (size_t i = 0; i < sizeof columns / sizeof *columns; i++) {
        columns[i] = strtok_r(i == 0 ? row : NULL, " ", &rest);
        if (columns[i] == NULL)
            return false;
    }
    *holder = (struct holder){(unsigned)strtoul(columns[0], NULL, 16),
                              (uid_t)strtoul(columns[4], NULL, 10), strtoul(columns[6], NULL, 10)};
    return true;
}

static bool search_table(const char *path, int first_word, const struct ends *ends,
                         struct holder *holder)
{
    char wanted[96] = ": ";
    add_end(wanted, sizeof wanted, &ends->near, first_word);
    add_end(wanted, sizeof wanted, &ends->far, first_word);
    FILE *table = fopen(path, "re");
    if (table == NULL)
        return false;
    char row[256];
    char *match = NULL;
    while (match == NULL && fgets(row, sizeof row, table) != NULL)
        match = strstr(row, wanted);
    (void)fclose(table);
    return match != NULL && read_row(match + strlen(wanted), holder);
}

static bool search_tables(const struct ends *ends, struct holder *holder)
{
    return (IN6_IS_ADDR_V4MAPPED(&ends->near.sin6_addr) &&
            search_table("/proc/net/tcp", 3, ends, holder)) ||
           search_table("/proc/net/tcp6", 0, ends, holder);
}

/*
 * One that has been closed has no inode, and shows as root's. One that listens, or has yet to
 * connect, is somebody else's on the same port.
 */
static bool is_held(const struct holder *holder)
{
    return holder->inode != 0 && (holder->state == TCP_ESTABLISHED ||
                                  holder->state == TCP_FIN_WAIT1 || holder->state == TCP_FIN_WAIT2);
}

bool socket_owner_find(int diag, int fd, uid_t *owner)
{
    struct ends ends;
    struct holder holder;
    if (!end_of(fd, true, &ends.near) || !end_of(fd, false, &ends.far) ||
        !(diag >= 0 ? ask_kernel(diag, &ends, &holder) : search_tables(&ends, &holder)))
        return false;
    /* Had it been reset meanwhile, its ports could now be those of another connection. */
    if (!is_held(&holder) || !end_of(fd, true, &ends.near))
        return false;
    *owner = holder.user;
    return true;
}

uid_t socket_owner_of(int fd)
{
    uid_t owner = NO_USER;
    int diag = socket_owner_open(fd);
    (void)socket_owner_find(diag, fd, &owner);
    if (diag >= 0)
        close(diag);
    return owner;
}

/* The socket's mode has kept out everybody else. */
struct caller caller_at_socket(int fd)
{
    struct ucred peer = {.uid = NO_USER};
    (void)getsockopt(fd, SOL_SOCKET, SO_PEERCRED, &peer, &(socklen_t){sizeof peer});
    return (struct caller){.user = peer.uid, .pid = peer.pid, .privileged = true};
}

struct caller caller_over_tcp(int diag, int fd, const struct sockaddr *from)
{
    struct caller caller = {.user = NO_USER};
    memcpy(&caller.address, from, socket_address_length(from));
    caller.privileged =
        socket_owner_find(diag, fd, &caller.user) && (caller.user == 0 || caller.user == geteuid());
    return caller;
}

struct caller_source caller_source(const struct caller *caller)
{
    struct caller_source source = {.user = caller->user, .login = caller->login.user};
    struct sockaddr_in6 address;
    if (address_as_ipv6((const struct sockaddr *)&caller->address, &address))
        source.host = address.sin6_addr;
    return source;
}

struct caller_text caller_text(const struct caller *caller)
{
    struct caller_text name = {""};
    if (caller->login.user != 0)
        text_append(name.text, sizeof name.text, "user '%s'", caller->name);
    else if (caller->user != NO_USER)
        text_append(name.text, sizeof name.text, "user %u", (unsigned)caller->user);
    else
        text_append(name.text, sizeof name.text,
                    caller->has_secret ? "a holder of the secret" : "the client");
    if (caller->address.ss_family == AF_UNSPEC) {
        text_append(name.text, sizeof name.text, " (pid %d)", caller->pid);
        return name;
    }
    char address[ADDRESS_TEXT_BYTES];
    address_format((const struct sockaddr *)&caller->address, address, sizeof address);
    text_append(name.text, sizeof name.text, " at %s", address);
    return name;
}
