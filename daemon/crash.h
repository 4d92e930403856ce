/*
 * An injected kill. The daemon runs its own program again in place: the kernel ends the other
 * threads wherever they are, leaves the crash marks and closes every socket and device, as after
 * SIGKILL. The pid stays, so it comes back with a supervisor or without one.
 */
#ifndef BATON_DAEMON_CRASH_H
#define BATON_DAEMON_CRASH_H

#include <stdint.h>
#include <uv.h>

/* Crashes once the loop has had a turn, to pass the answer on to a client on another host. */
void crash_soon(uv_loop_t *loop, uint64_t down_ns);

/* The first thing in main(). After such a crash, it keeps the member down for the time asked. */
void crash_stay_down(void);

#endif
