/* This process, and naming one so that neither a reused pid nor a reboot can be taken for it. */
#ifndef BATON_FABRIC_PROCESS_H
#define BATON_FABRIC_PROCESS_H

#include <stdbool.h>
#include <stdint.h>

#include "common/base/error.h"

struct process {
    char boot_id[40];
    uint64_t pid;
    uint64_t start_ticks; /* since boot */
};

int process_self(struct process *process, struct error *error);

/* Any process, for process_exited() alone: it leaves out the boot. */
int process_of(struct process *process, int pid);

/*
 * Whether every thread of a process from this boot has exited, so that the kernel has released
 * its devices. It need not have been reaped.
 */
bool process_exited(const struct process *process);

/* For a thread whose parent may be pinned: lets it run where the process's first thread does. */
void process_unpin_thread(void);

#endif
