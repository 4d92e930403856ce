/*
 * The parts of a member. Each owns its state, and is given only the parts above it here.
 * Only the files that join them include this: open.c, member.c, calls.c and statistics.c.
 */
#ifndef BATON_MEMBER_PARTS_H
#define BATON_MEMBER_PARTS_H

#include "member/beats.h"
#include "member/bypass.h"
#include "member/clients/requests.h"
#include "member/disk/lend.h"
#include "member/members.h"
#include "member/observer.h"
#include "member/stop.h"

struct member {
    struct context context; /* first: the core's calls get one pointer, to both */
    unsigned waiting;       /* work that is not ready, but may be after a heartbeat or some news */
    uint64_t commit;        /* the position that such work last saw */
    uint8_t *buffers;

    struct election election;
    struct meter meter;
    struct disk disk;
    struct state state;
    struct copier copier;
    struct repair repair;
    struct lender lender;
    struct log_reader feeds[REPLICA_FEEDS];
    struct handover handover;
    struct leadership leadership;
    struct pace pace;
    struct member_sessions sessions;
    struct bypass bypass;
    struct detours detours;
    struct forwarder forwarder;
    struct rounds rounds;
    struct reads reads;
    struct backups backups;
    struct verifier verifier;
    struct users_table users;
    struct user_changes user_changes;
    struct users_gate gate;
    struct keys keys;
    struct stop stop;
    struct member_peers peers;
    struct members members;
    struct beats beats;
    struct member_status status;
    struct observer observer;
    struct requests requests;
};

#endif
