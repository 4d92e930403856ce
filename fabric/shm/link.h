/*
 * A link: everything of one peer's that we map, and the handshake that finds it.
 *
 * Each end makes an inbox and sends a hello with its paths. On a hello it opens the other's files
 * and answers that it is ready. The link is up once both have; the inboxes then lose their names.
 */
#ifndef BATON_FABRIC_SHM_LINK_H
#define BATON_FABRIC_SHM_LINK_H

#include <semaphore.h>

#include "fabric/shm/files.h"
#include "fabric/shm/guard.h"
#include "fabric/shm/inbox.h"

#define SHM_VERSION 1

enum link_state {
    LINK_IDLE,
    LINK_GREETING, /* our hello is sent */
    LINK_ATTACHED, /* the peer's files are open */
    LINK_UP,
    LINK_BROKEN,
};

enum setup_kind {
    SETUP_HELLO = 1,
    SETUP_READY = 2,
};

struct setup_header {
    uint32_t version;
    uint32_t kind;
};

struct hello {
    struct setup_header header;
    uint64_t inbox_id;
    char folder[MAX_FOLDER_BYTES];
    char ring_path[PATH_MAX];
};

struct link {
    enum link_state state;
    int peer;
    struct shm_local *local;
    struct inbox inbox;
    struct inbox outbox; /* the peer's inbox for us */
    const struct beacon *beacon;
    struct target target;
    int bell;
    uint32_t ring_moves; /* as of our mapping */
    pthread_t watcher;
    atomic_bool watching; /* that thread was started, and has not been told to stop */
    sem_t released;       /* and so may end */
    bool greeted;         /* the peer's hello may come before our own shm_link_connect() */
    struct hello hello;
    struct error error; /* why it is broken */
};

void shm_link_init(struct link *link, int peer, struct shm_local *local);

/* These two advance `state`: the first from idle, the second unless broken. Both may fail. */
int shm_link_connect(struct link *link);
int shm_link_setup(struct link *link, const void *bytes, size_t length);

/* Tells the peer that our ring file was replaced. */
void shm_link_announce_move(struct link *link);

/* Maps the peer's ring afresh if it announced a move. May fail too. */
int shm_link_follow_move(struct link *link);

/* Leaves it idle, from any state. */
void shm_link_close(struct link *link);

#endif
