/*
 * Work that is put off until the loop has reported all its sockets. So one turn's requests share a
 * batch, its responses share a write, and nothing is freed under a caller. Users take turns, so
 * that one's flood holds up no other's renewals. All of this folder is for the main thread.
 */
#ifndef BATON_PORTS_ETCD_TURN_H
#define BATON_PORTS_ETCD_TURN_H

#include "ports/port.h"

extern struct port_host etcd_host;

/* Whose work a task is. The port's own is short, and never waits behind more than a slice. */
#define TASK_OF_PORT 0
#define TASK_OF_STRANGER 1
#define TASK_OF_USER(number) (2U + (number))

/* Its owner fills in the first three fields, and zeroes the rest. */
struct task {
    void (*run)(void *context);
    void *context;
    unsigned whose; /* may change at any time */

    bool is_planned;
    unsigned planned_as;
    TAILQ_ENTRY(task) siblings;
};

void turns_open(const struct port_host *host);

/* Runs the tasks that are planned, and those that they plan. */
void turns_drain(void);
void turns_close(void);

/* Both are fine to repeat. One user's tasks run in the order of their planning. */
void task_plan(struct task *task);
void task_cancel(struct task *task);

static inline uint64_t turn_now_ms(void)
{
    return uv_now(etcd_host.loop);
}

#endif
