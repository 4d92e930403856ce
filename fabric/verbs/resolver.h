/*
 * Finds a RoCE peer's Ethernet address, on a thread of its own.
 *
 * Connecting a queue pair waits for that address, for a second if nobody answers. It is known
 * already where the set-up connection runs between the same two addresses, but not otherwise.
 */
#ifndef BATON_FABRIC_VERBS_RESOLVER_H
#define BATON_FABRIC_VERBS_RESOLVER_H

#include "fabric/verbs/pair.h"

struct verbs_resolver {
    bool running;
    int fd; /* while it runs: in the epoll set, and readable once it has finished */
};

int verbs_resolver_start(struct verbs_resolver *resolver, const struct verbs_path *path,
                         int epoll_fd, struct error *error);

/* Gives 0 if the address is now known, EINPROGRESS if it is too early, or another errno value. */
int verbs_resolver_result(const struct verbs_resolver *resolver);

/* Does not wait: the thread shares nothing, and ends by itself. Fine if none runs. */
void verbs_resolver_cancel(struct verbs_resolver *resolver, int epoll_fd);

#endif
