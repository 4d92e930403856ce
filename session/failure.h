/* Why a request failed, kept in a few bytes until someone asks for it in words. */
#ifndef BATON_SESSION_FAILURE_H
#define BATON_SESSION_FAILURE_H

#include "common/wire/access.h"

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
    CAUSE_SHUT_OUT,
    CAUSE_USER_GONE,
    CAUSE_NEEDS_READ, /* these three are roles that the client lacks */
    CAUSE_NEEDS_WRITE,
    CAUSE_NEEDS_ADMIN,
    CAUSE_BUG, /* where a program would assert, but a library must not end its caller */
};

struct failure {
    enum cause cause;
    int member;
};

static inline enum cause cause_of_denial(const struct reply *denial)
{
    switch (denial->value) {
    case USER_NOBODY:
        return CAUSE_USER_GONE;
    case USER_READ:
        return CAUSE_NEEDS_READ;
    case USER_WRITE:
        return CAUSE_NEEDS_WRITE;
    case USER_ADMIN:
        return CAUSE_NEEDS_ADMIN;
    default:
        return CAUSE_REFUSED;
    }
}

#endif
