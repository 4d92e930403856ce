/* Who is at the other end of a client's connection, as far as the kernel can tell. */
#ifndef BATON_NET_CALLER_H
#define BATON_NET_CALLER_H

#include "common/config/address.h"
#include "common/wire/users.h"

#define NO_USER ((uid_t)-1)

struct caller {
    uid_t user;                      /* NO_USER unless it is on this host */
    pid_t pid;                       /* at the Unix socket only */
    struct sockaddr_storage address; /* over TCP only */
    bool privileged;                 /* it is the daemon's user, root, or in the group */
    bool is_operator;                /* by its own word, which earns it only a reserved session */

    /* What it has logged in as, if anything. */
    bool has_secret;
    struct rights login;
    char name[USER_NAME_BYTES];
};

/* A named user's role holds even for one that would be an admin without it. */
static inline struct rights caller_rights(const struct caller *caller)
{
    bool is_admin = caller->login.user == 0 && (caller->privileged || caller->has_secret);
    return is_admin ? ADMIN_RIGHTS : caller->login;
}

struct caller caller_at_socket(int fd);

/*
 * Gives a descriptor for asking the kernel's sock_diag, or -1 if that does not know `own`,
 * a socket of ours. Without one the slower tables in /proc/net are read.
 */
int socket_owner_open(int own);

/* The user who has the other end of `fd` open. False if none in this network namespace has. */
bool socket_owner_find(int diag, int fd, uid_t *owner);

/* The same for a single question. Gives NO_USER if there is none. */
uid_t socket_owner_of(int fd);

/* `diag` is from socket_owner_open(). Whether it is in the group is left to be looked up. */
struct caller caller_over_tcp(int diag, int fd, const struct sockaddr *from);

/* What a caller cannot change by connecting again. It has no padding. */
struct caller_source {
    struct in6_addr host;
    uid_t user;
    uint32_t login;
};

struct caller_source caller_source(const struct caller *caller);

struct caller_text {
    char text[ADDRESS_TEXT_BYTES + USER_NAME_BYTES + 48];
};

/* Such as "user 0 (pid 12)", "user 0 at 127.0.0.1:5000" or "user 'ada' at 10.0.0.9:5000". */
struct caller_text caller_text(const struct caller *caller);

#endif
