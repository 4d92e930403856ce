/* How a test case drives a member in a child process: one order, then one answer, in packets. */
#ifndef BATON_TESTS_FABRIC_ORDERS_H
#define BATON_TESTS_FABRIC_ORDERS_H

#include "fabric/fabric.h"

/* The child is this same program, run as: PROGRAM --member INDEX FOLDER. */
#define PUPPET_OPTION "--member"
#define PUPPET_SOCKET 0

enum order_kind {
    /* One call on the fabric each. */
    ORDER_CONNECT,
    ORDER_SETUP,
    ORDER_DISCONNECT,
    ORDER_READ_BEAT,
    ORDER_SEND,
    ORDER_ASK,
    ORDER_GRANT,
    ORDER_ACCEPT,
    ORDER_REVOKE,
    ORDER_WRITE,
    ORDER_NEXT,

    /* Described in child.h. */
    ORDER_FREEZE_IN_WRITE,
    ORDER_STREAM,
    ORDER_ECHO,
    ORDER_END_THREAD,
    ORDER_FORBID_SYSTEM_CALLS,

    /* From the child. Any number of set-up messages may come before an answer. */
    ORDER_CARRY_SETUP,
    ORDER_ANSWER,
};

struct order {
    enum order_kind kind;
    int peer;
    bool result;
    enum fabric_event_kind event;
    uint64_t token;
    uint64_t offset; /* of a write: in the child's feed and in the peer's region alike */
    size_t length;   /* of a write, or of `bytes` */
    struct ticket ticket;
    uint8_t bytes[FABRIC_SETUP_BYTES]; /* data, or a failure's reason */
};

/* What a streaming child fills its write with. */
static inline uint8_t stream_value(uint64_t token)
{
    return (uint8_t)(token % 255 + 1);
}

/* The child's main(). */
int puppet_main(int index, const char *folder);

#endif
