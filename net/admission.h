/*
 * Who is an admin with no login: a client on this host, by its user. Any other is a stranger until
 * it has logged in at a port, wherever it comes from.
 */
#ifndef BATON_NET_ADMISSION_H
#define BATON_NET_ADMISSION_H

#include <sys/queue.h>

#include "net/caller.h"
#include "net/directory.h"

struct applicant {
    struct caller caller;
    bool needs_lookup; /* of its user in the group, which may yet make it privileged */

    void (*looked_up)(void *context);
    void *context; /* NULL unless it waits for that */
    TAILQ_ENTRY(applicant) siblings;
};

struct admission {
    struct directory *directory;
    int diag; /* from socket_owner_open() */

    /* One user at a time is looked up, on a thread that may wait for a name service. */
    TAILQ_HEAD(, applicant) waiting;
    bool looking;
    uv_work_t lookup;
    uid_t user;
    bool in_group;
};

/* `admission` must outlast the loop. */
void admission_open(struct admission *admission, struct directory *directory, int listener);
void admission_close(struct admission *admission);

struct applicant admission_judge(struct admission *admission, int fd, const struct sockaddr *from);

/* Ends in one call of looked_up(), from the loop, unless the applicant is withdrawn. */
void admission_look_up(struct admission *admission, struct applicant *applicant,
                       void (*looked_up)(void *context), void *context);
void admission_withdraw(struct admission *admission, struct applicant *applicant);

/* A lookup cannot be cancelled, and the loop does not end while there is one. */
static inline bool admission_is_busy(const struct admission *admission)
{
    return admission->looking;
}

#endif
