/* Why a request failed, kept in a few bytes until someone asks for it in words. */
#ifndef BATON_CLIENT_FAILURE_H
#define BATON_CLIENT_FAILURE_H

#include <baton.h>

enum cause {
    CAUSE_NO_MEMBER,
    CAUSE_NO_LEADER,
    CAUSE_NO_ANSWER,
    CAUSE_FROZEN,
    CAUSE_CLOSED,
    CAUSE_GARBLED,
    CAUSE_LEADER_LOST,
    CAUSE_NEIGHBOUR, /* another append in the pipeline failed */
    CAUSE_REFUSED,
    CAUSE_CONDITION,
    CAUSE_FORGOTTEN,
    CAUSE_FORKED,
    CAUSE_BUG, /* where a program would assert, but a library must not end its caller */
};

struct failure {
    enum cause cause;
    int member;
};

/* The code for a request that ran out of time, and left nothing in doubt. */
enum baton_code failure_code(struct failure failure);

/* Words that follow "member N", if the failure names a member, and otherwise stand alone. */
const char *cause_text(enum cause cause);

/* Ends the line about a member whose socket took the connection, but gave no greeting. */
#define SILENT_SOCKET_TEXT "no answer"

#endif
