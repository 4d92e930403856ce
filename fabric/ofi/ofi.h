/* The ofi fabric's state, shared by its calls (ofi.c) and its reading of the queues (queues.c). */
#ifndef BATON_FABRIC_OFI_OFI_H
#define BATON_FABRIC_OFI_OFI_H

#include "fabric/ofi/link.h"

struct ofi_fabric {
    struct fabric fabric;
    struct ofi_local local;
    struct beacon *beacon;
    char beacon_path[PATH_MAX];
    bool started;

    int holder;             /* of the latest grant on our ring, or NO_MEMBER */
    unsigned touched;       /* the links that may have an event, a bit each */
    unsigned turn;          /* those of them still to be asked in this round */
    uint64_t events_due_ns; /* when next to read the event queue */
    bool events_left;       /* in it, for which its descriptor may not turn readable */

    struct ofi_link links[MAX_MEMBERS];
    struct ofi_link_buffers buffers[MAX_MEMBERS];
};

/* Both let the provider make progress, and hand what it reports to the links. */
void ofi_collect_completions(struct ofi_fabric *ofi);
void ofi_collect_events(struct ofi_fabric *ofi);

bool ofi_may_have_events(const struct ofi_fabric *ofi);

#endif
