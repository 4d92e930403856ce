/*
 * Mends damaged records with copies from peers. A member with damage still knows where its log
 * ends and which epochs it holds, so it has lost no promise and stays sound meanwhile.
 */
#ifndef BATON_MEMBER_REPAIR_H
#define BATON_MEMBER_REPAIR_H

#include "member/disk.h"

struct repair {
    /* Mending our own log, one place at a time. */
    bool damaged;
    struct log_point at;
    uint64_t cuts; /* the log's count when the damage was found */
    uint64_t since_ns;
    uint64_t refusals;
    int peer;
    uint64_t ask_at_ns;
    uint8_t *received;
    size_t received_bytes;
    struct disk_job patch_job;
    uint64_t mended; /* places, since this member started */

    /* Reading for a peer that mends its log. */
    struct disk_job lend_job;
    int borrower;
    uint64_t borrowed_bytes;
};

/* Notes that the stored record at `at` is bad. Whoever found it should read it again later. */
void repair_damage_at(struct member *node, struct log_point at);

/* Whether a majority is alive, and none of it has had a good copy for long. */
bool repair_is_hopeless(const struct member *node);

/* Sets the log aside from the damage on, once the disk allows that. Call it until it has. */
void repair_give_up(struct member *node, bool even_committed);

void repair_tend(struct member *node);
void repair_receive_request(struct member *node, int peer, const void *bytes, size_t length);
void repair_receive_reply(struct member *node, int peer, const void *bytes, size_t length);

#endif
