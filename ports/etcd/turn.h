/*
 * Work that is put off until the loop has reported all its sockets. So one turn's requests share a
 * batch, its responses share a write, and nothing is freed under a caller. All of this folder is
 * for the main thread.
 */
#ifndef BATON_PORTS_ETCD_TURN_H
#define BATON_PORTS_ETCD_TURN_H

#include "ports/port.h"

extern struct port_host etcd_host;

/* Its owner fills in the first two fields, and zeroes the rest. */
struct task {
    void (*run)(void *context);
    void *context;

    bool is_planned;
    TAILQ_ENTRY(task) siblings;
};

void turns_open(const struct port_host *host);

/* Runs the tasks that are planned, and those that they plan. */
void turns_drain(void);
void turns_close(void);

/* Both are fine to repeat. Tasks run in the order of their planning. */
void task_plan(struct task *task);
void task_cancel(struct task *task);

static inline uint64_t turn_now_ms(void)
{
    return uv_now(etcd_host.loop);
}

#endif
