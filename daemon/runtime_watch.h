/* Noticing that a running member's runtime files were deleted, as a login manager may do. */
#ifndef BATON_DAEMON_RUNTIME_WATCH_H
#define BATON_DAEMON_RUNTIME_WATCH_H

#include <uv.h>

struct watch {
    uv_timer_t timer;
    const char *folder;
};

/* Warns in the log, once each: if the files are likely to be deleted, and when they have been. */
void watch_start(struct watch *watch, uv_loop_t *loop, const char *folder);
void watch_stop(struct watch *watch);

#endif
