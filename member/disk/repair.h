/* Asks the peers in turn for a copy of damaged records, and patches that in. lend.c answers. */
#ifndef BATON_MEMBER_DISK_REPAIR_H
#define BATON_MEMBER_DISK_REPAIR_H

#include "member/disk/disk.h"

/* A reply is followed by the bytes from `offset` on. A total of zero means "I cannot help". */
struct repair_message {
    struct message_head head;
    struct log_point at;
    uint64_t offset;
    uint64_t total;
    struct log_point first; /* where the replying member's log begins */
    struct span span;       /* of the record before that */
};

struct repair {
    struct context *context;
    struct disk *disk;
    uint8_t *received; /* a write span */
    size_t received_bytes;
    int peer;
    uint64_t ask_at_ns;
    struct disk_job job;
    uint64_t mended; /* places, since this member started */
};

/* Notes that the stored record at `at` is bad. Whoever found it should read it again later. */
void repair_damage_at(struct repair *repair, struct log_point at);

/* True while there is damage. */
bool repair_tend(struct repair *repair);
void repair_receive(struct repair *repair, int peer, const void *bytes, size_t length);

#endif
