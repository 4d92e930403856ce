/*
 * One direction of a link's messages: a queue in a file that the receiver makes for each link.
 * A frame is its length in eight bytes, then that many bytes padded to a multiple of eight.
 */
#ifndef BATON_FABRIC_SHM_INBOX_H
#define BATON_FABRIC_SHM_INBOX_H

#include "common/base/error.h"
#include "common/base/queue.h"
#include "common/wire/remote.h"

#define INBOX_QUEUE_BYTES (256 * KIB)

struct inbox_file {
    alignas(128) uint64_t id; /* tells this link's file from any other at the same path */
    /* How often the receiver's ring has moved since before it sent its hello. */
    _Atomic uint32_t ring_moves;
    struct queue_counters counters;
    alignas(128) _Atomic uint32_t resting;
    alignas(128) uint8_t bytes[INBOX_QUEUE_BYTES];
};

/* Either end's view. */
struct inbox {
    struct inbox_file *file; /* NULL while closed */
    struct queue queue;
};

int inbox_create(struct inbox *inbox, const char *path, uint64_t id, struct error *error);
int inbox_attach(struct inbox *inbox, const char *path, uint64_t id, struct error *error);
void inbox_close(struct inbox *inbox);

/* Sender: false if it is full. Rings `bell` only if the receiver rests. */
bool inbox_send(struct inbox *inbox, int bell, const void *bytes, size_t length);

static inline bool inbox_has_mail(const struct inbox *inbox)
{
    return queue_waiting(&inbox->queue) != 0;
}

/* Receiver, when there is mail: gives the message's length, or 0 if the queue is garbled. */
size_t inbox_receive(struct inbox *inbox, uint8_t message[MAX_MESSAGE_BYTES]);

/* Receiver: after this, a message either shows in inbox_has_mail() or rings the bell. */
void inbox_rest(struct inbox *inbox);
void inbox_wake(struct inbox *inbox);

#endif
