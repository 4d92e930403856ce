/* A member's own end of the shm fabric: its beacon, its doorbell and the guard on its ring. */
#ifndef BATON_FABRIC_SHM_HOME_H
#define BATON_FABRIC_SHM_HOME_H

#include "fabric/beacon.h"
#include "fabric/open.h"
#include "fabric/shm/files.h"

struct home {
    struct fabric_options options;
    struct beacon *beacon;
    int bell;
    uint64_t last_id;
    char folder[MAX_FOLDER_BYTES];
};

/* Also clears away a killed run's files, and shuts out its writer. */
int home_open(struct home *home, const struct fabric_options *options, struct error *error);

/* A number, good as a key, that is not zero and recurs neither in this run nor in another. */
uint64_t home_fresh_id(struct home *home);

/* With no grant in force and no link left. Sets the crash mark. */
void home_close(struct home *home);

#endif
