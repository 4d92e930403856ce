/* The protocol thread. It alone uses the fabric and the member, which it steps in a loop. */
#ifndef BATON_DAEMON_PROTOCOL_PROTOCOL_H
#define BATON_DAEMON_PROTOCOL_PROTOCOL_H

#include "daemon/files/saved_state.h"
#include "daemon/mailbox.h"
#include "daemon/protocol/access.h"
#include "ports/session_queue.h"
#include "ports/statistics_buffer.h"

/* All that passes between it and the main thread, which calls the functions below. */
struct protocol {
    struct mailbox inbox;
    struct mailbox outbox;
    struct session_queue sessions;
    struct statistics_buffer statistics;
    struct shared_access access;

    struct saved_state *state;
    uv_async_t *main_thread;
    pthread_t thread;
    struct waker waker;
    atomic_bool stop_wanted;
    _Atomic enum member_life life; /* MEMBER_RUNNING until it has ended, and logged any failure */
};

/* `protocol` must be all zeros, but for `access`. `main_thread` is sent when there is mail, and at
 * the end. */
int protocol_start(struct protocol *protocol, struct saved_state *state, uv_async_t *main_thread,
                   struct error *error);

/* Asks for a clean stop. */
void protocol_stop(struct protocol *protocol);

/* Only after MEMBER_STOPPED, once nothing posts to it any more. */
void protocol_close(struct protocol *protocol);

#endif
