/*
 * Who may connect as a client. One on this host is judged by its user, and one elsewhere by its
 * address. With a secret, any other may still get in by proving that to a port.
 */
#ifndef BATON_NET_ADMISSION_H
#define BATON_NET_ADMISSION_H

#include <sys/queue.h>

#include "net/caller.h"
#include "net/directory.h"

struct applicant {
    struct caller caller;
    const char *objection; /* why it has no way to get in, or NULL */
    bool stranger;         /* it has yet to be found in the group, or to prove the secret */
    bool needs_lookup;     /* of its user in the group, which settles the three above */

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
