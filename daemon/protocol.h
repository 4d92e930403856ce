/* The protocol thread. It alone opens, uses and closes the fabric and the node. */
#ifndef BATON_DAEMON_PROTOCOL_H
#define BATON_DAEMON_PROTOCOL_H

#include "common/config/place.h"
#include "daemon/mailbox.h"
#include "fabric/region.h"
#include "ports/session_queue.h"
#include "ports/statistics_buffer.h"

struct protocol;

/* `notify` is called on the protocol thread when it has sent mail, and when it has ended. */
struct protocol *protocol_start(const struct place *place, struct region *region,
                                struct store *store, struct statistics_buffer *statistics,
                                struct session_queue *queue, uv_loop_t *loop,
                                void (*notify)(void *context), void *context, struct error *error);

/* All that follows is for the thread that started it. */
struct mailbox *protocol_inbox(struct protocol *protocol);
struct mailbox *protocol_outbox(struct protocol *protocol);

/* Asks for a clean stop. */
void protocol_stop(struct protocol *protocol);

/* MEMBER_RUNNING until the thread has ended, and has logged why if it failed. */
enum member_life protocol_life(const struct protocol *protocol);

/* Only after MEMBER_STOPPED: after a failure, a hung disk thread may still use all of it. */
void protocol_free(struct protocol *protocol);

#endif
