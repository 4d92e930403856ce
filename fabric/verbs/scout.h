/*
 * Finds a RoCE peer's Ethernet address, on a thread of its own.
 *
 * Connecting a queue pair waits for that address, for a second if nobody answers. It is known
 * already where the set-up connection runs between the same two addresses, but not otherwise.
 */
#ifndef BATON_FABRIC_VERBS_SCOUT_H
#define BATON_FABRIC_VERBS_SCOUT_H

#include "fabric/verbs/pair.h"

struct verbs_scout {
    bool out;
    int fd; /* while it is out: in the epoll set, and readable once it has finished */
};

int verbs_scout_send(struct verbs_scout *scout, const struct verbs_path *path, int epoll_fd,
                     struct error *error);

/* Gives 0 if the address is now known, EINPROGRESS if it is too early, or another errno value. */
int verbs_scout_result(const struct verbs_scout *scout);

/* Does not wait: the thread shares nothing, and ends by itself. Fine if none is out. */
void verbs_scout_forget(struct verbs_scout *scout, int epoll_fd);

#endif
