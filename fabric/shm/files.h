/*
 * A member's own end of the shm fabric, which is the files in its runtime folder and the guard on
 * its ring, and how a peer opens those files.
 *
 * A peer's paths are input. Only a file of the expected kind and size, which belongs to our own
 * user, is ever mapped or written.
 */
#ifndef BATON_FABRIC_SHM_FILES_H
#define BATON_FABRIC_SHM_FILES_H

#include <limits.h>
#include <stdint.h>
#include <sys/stat.h>

#include "common/base/error.h"
#include "fabric/beacon.h"
#include "fabric/open.h"

/* The longest folder name that leaves room for the names below, and fits a hello. */
#define MAX_FOLDER_BYTES 3072

void beacon_path(char path[PATH_MAX], const char *folder);
void bell_path(char path[PATH_MAX], const char *folder);
void inbox_path(char path[PATH_MAX], const char *folder, int sender);

/* Gives a descriptor. `kind` is S_IFREG or S_IFIFO. */
int peer_file_open(const char *path, int access, mode_t kind, struct stat *status,
                   struct error *error);

/* Maps the whole of a file of exactly that size. `access` is O_RDONLY or O_RDWR. */
void *peer_file_map(const char *path, int access, uint64_t bytes, struct error *error);

/*
 * The doorbell is a named pipe that everyone opens for both reading and writing, without blocking.
 * So it always has a reader and never raises SIGPIPE, and if it is full it is ringing already.
 */
int bell_open(const char *path, struct error *error);
void bell_ring(int bell);
void bell_clear(int bell);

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
