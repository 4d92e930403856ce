/*
 * The member's keyring, and its two files: the durable one in the data folder, and the copy in the
 * runtime folder by which this host's admins reach the other members. It is the main thread's.
 */
#ifndef BATON_DAEMON_FILES_KEYRING_FILE_H
#define BATON_DAEMON_FILES_KEYRING_FILE_H

#include <uv.h>

#include "common/config/place.h"
#include "net/keyring.h"

struct keyring_file {
    struct keyring keyring; /* in force. Follow a change with keyring_file_update() */
    struct keyring saved;

    const struct place *place;
    gid_t group;
    uv_loop_t *loop;
    void (*on_saved)(void *context);
    void *context;
    struct keyring published;
    bool is_busy; /* saving, or waiting to try again */
    bool is_stopped;
    uv_timer_t retry;
    uv_work_t work;
    struct keyring saving; /* the worker's, as is the next */
    struct error failure;
};

/* Whether secret_file, if it is set, will do for a member. */
int keyring_file_check_setting(const struct config *config, struct error *error);

/* The caller holds both folders. It writes nothing yet. */
int keyring_file_open(struct keyring_file *file, const struct place *place, gid_t group,
                      struct error *error);

void keyring_file_start(struct keyring_file *file, uv_loop_t *loop, void (*on_saved)(void *context),
                        void *context);

/* Reads secret_file again. */
int keyring_file_reload(struct keyring_file *file, struct error *error);

/* Saves in the background, and goes on trying if that fails. */
void keyring_file_update(struct keyring_file *file);

/* A save that is under way keeps `is_busy` set until the loop has run to its end. */
void keyring_file_stop(struct keyring_file *file);

#endif
