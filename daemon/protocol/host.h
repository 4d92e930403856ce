/* Opens the fabric and the member, and joins their callbacks to the protocol thread's parts. */
#ifndef BATON_DAEMON_PROTOCOL_HOST_H
#define BATON_DAEMON_PROTOCOL_HOST_H

#include "daemon/faults.h"
#include "daemon/files/saved_state.h"
#include "daemon/peers/links.h"
#include "daemon/protocol/disk_thread.h"
#include "daemon/protocol/sessions.h"
#include "ports/statistics_buffer.h"

struct host_parts {
    struct disk_thread *disk;
    struct links *links;
    struct sessions *sessions;
    struct faults *faults;
    struct statistics_buffer *statistics;
    uv_async_t *main_thread;
};

struct host {
    struct host_parts parts;
    struct fabric *fabric;
    struct member *member;
    uint8_t *feed;
    size_t feed_bytes;
    struct known_commit told_commit;          /* when the main thread was last woken for that */
    struct trim_tally trims[1 + MAX_MEMBERS]; /* made as leader: for `retain`, then each member */
};

/* Blocks on the store, to recover the member. */
int host_open(struct host *host, const struct host_parts *parts, struct saved_state *state,
              struct error *error);

/* After a clean stop, once the disk thread has ended. */
void host_close(struct host *host);

/* After a failure. Closes only the fabric, since a hung disk thread may still use the rest. */
void host_abandon(struct host *host);

#endif
