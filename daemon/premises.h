/* All that a member holds on its host: folders, locks, sockets, the store and the ring file. */
#ifndef BATON_DAEMON_PREMISES_H
#define BATON_DAEMON_PREMISES_H

#include "common/config/place.h"
#include "fabric/region.h"
#include "storage/store.h"

struct premises {
    const struct place *place;
    int data_lock; /* descriptors, or -1 */
    int runtime_lock;
    int peer_socket;
    int client_socket;
    struct files *files;
    struct store *store;
    bool hopeless; /* premises_open() failed, and no later start can succeed either */
    bool has_region;
    struct region region;
};

/* Touches none of the member's files until it has the locks. Releases all on failure. */
int premises_open(struct premises *premises, const struct place *place, struct error *error);

/* Marks the folders as this member's, once the node has accepted what is in them. */
void premises_label(const struct premises *premises);

/* Tells clients that nobody is here. Safe while other threads use the store. */
void premises_remove_socket(const struct premises *premises);

/* Only after a removal or a clean stop, when nothing that matters is in the ring alone. */
void premises_remove_ring(const struct premises *premises);

void premises_close(struct premises *premises);

#endif
