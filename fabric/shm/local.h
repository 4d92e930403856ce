/* A member's own end of the shm fabric: its beacon, its doorbell and the guard on its ring. */
#ifndef BATON_FABRIC_SHM_LOCAL_H
#define BATON_FABRIC_SHM_LOCAL_H

#include "fabric/beacon.h"
#include "fabric/open.h"
#include "fabric/shm/files.h"

struct shm_local {
    struct fabric_options options;
    struct beacon *beacon;
    int bell;
    uint64_t last_id;
    char folder[MAX_FOLDER_BYTES];
};

/* Also clears away a killed run's files, and shuts out its writer. */
int shm_local_open(struct shm_local *local, const struct fabric_options *options,
                   struct error *error);

/* A number, good as a key, that is not zero and recurs neither in this run nor in another. */
uint64_t shm_local_fresh_id(struct shm_local *local);

/* With no grant in force and no link left. Sets the crash mark. */
void shm_local_close(struct shm_local *local);

#endif
