/*
 * The files that the shm fabric keeps in a member's runtime folder, and how a peer opens them.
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
int bell_create(const char *path, struct error *error);
int bell_open(const char *path, struct error *error);
void bell_ring(int bell);
void bell_clear(int bell);

#endif
