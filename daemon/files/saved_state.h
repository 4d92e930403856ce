/* What a member keeps from one run to the next: its store and its ring, which must match. */
#ifndef BATON_DAEMON_FILES_SAVED_STATE_H
#define BATON_DAEMON_FILES_SAVED_STATE_H

#include "daemon/files/folders.h"
#include "fabric/region.h"

struct saved_state {
    const struct place *place;
    struct files *files;
    struct store *store;
    struct region region;
    bool removed; /* opening failed because the member was removed, as a later start would */
};

/* Refuses what a newer Baton has left before it changes anything. Close it even if it fails. */
int saved_state_open(struct saved_state *state, struct folders *folders, struct error *error);

/* Only after a clean stop, when nothing that matters is in the ring alone. */
void saved_state_retire_ring(const struct saved_state *state);

/* Fine on one that is all zeros. */
void saved_state_close(struct saved_state *state);

#endif
