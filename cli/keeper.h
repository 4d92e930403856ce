/*
 * The process that starts and stops the command of `baton lead`, one run at a time.
 *
 * It is apart from the one that watches the cluster, so that it can still stop the command when
 * that one is suspended or killed. It prints nothing, since printing can block.
 */
#ifndef BATON_CLI_KEEPER_H
#define BATON_CLI_KEEPER_H

#include <stdbool.h>
#include <stdint.h>
#include <sys/types.h>

#include "common/base/bounds.h"

#define KEEPER_ORDER_NS SECOND /* for which an order holds, unless it is repeated */

struct keeper {
    pid_t pid;
    int socket; /* readable when there is a report */
};

enum keeper_event {
    KEEPER_NO_NEWS,
    KEEPER_WAITING,      /* value: the pid of another keeper, which runs the same command */
    KEEPER_STARTED,      /* value: the command's pid */
    KEEPER_CANNOT_START, /* value: an errno. That epoch gets no other run */
    KEEPER_KILLING,      /* the grace time is over */
    KEEPER_STOPPED,
    KEEPER_EXITED, /* by itself. Value: its status. That epoch gets no other run */
    KEEPER_GONE,
};

struct keeper_report {
    enum keeper_event event;
    int value;
    uint64_t epoch;
};

/* Forks. The caller has blocked the signals that should not end the keeper. */
bool keeper_start(struct keeper *keeper, char *const *words, uint64_t grace_ns);

/* The command should be running for `epoch`, or not at all if that is zero. Never blocks. */
void keeper_order(const struct keeper *keeper, uint64_t epoch);

/* The last order: the keeper stops the command, and goes. */
void keeper_dismiss(const struct keeper *keeper);

/* Never blocks. After KEEPER_GONE, only keeper_reap() is left to do. */
struct keeper_report keeper_hear(const struct keeper *keeper);

/* False if the keeper did not end in good order. */
bool keeper_reap(const struct keeper *keeper);

#endif
