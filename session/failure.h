/* Why a request failed, kept in a few bytes until someone asks for it in words. */
#ifndef BATON_SESSION_FAILURE_H
#define BATON_SESSION_FAILURE_H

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

#endif
