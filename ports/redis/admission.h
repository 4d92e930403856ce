/*
 * Who may connect to the client port, and how many. A client on this host is judged by its user,
 * and one elsewhere by its address. With a secret, any other may still get in by giving that.
 */
#ifndef BATON_PORTS_REDIS_ADMISSION_H
#define BATON_PORTS_REDIS_ADMISSION_H

#include "ports/redis/redis.h"

struct admission {
    int diag; /* for net/socket_owner.h */

    /* One user at a time is looked up in the group, on a thread that may wait for a directory. */
    bool looking;
    uv_work_t lookup;
    uid_t user;
    bool in_group;
};

void admission_open(struct admission *admission, int listener);
void admission_close(struct admission *admission);

/* Takes over `fd`: opens a connection for it, or says why not and closes it. */
void admission_decide(struct redis *redis, int fd, const struct sockaddr *from);

#endif
