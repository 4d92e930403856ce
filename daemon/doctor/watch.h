/* Noticing that a running member's runtime files were deleted, as a login manager may do. */
#ifndef BATON_DAEMON_DOCTOR_WATCH_H
#define BATON_DAEMON_DOCTOR_WATCH_H

#include <uv.h>

#include "common/base/error.h"

#define WATCH_REMEDY "stop this member with SIGTERM, which loses nothing, and start it again"

struct watch {
    uv_timer_t timer;
    const char *folder;
};

/* Fails, saying what follows from it, if a file that a running member has there is gone. */
int watch_check(const char *folder, struct error *error);

/* Warns in the log, once each: if the files are likely to be deleted, and when they have been. */
void watch_start(struct watch *watch, uv_loop_t *loop, const char *folder);
void watch_stop(struct watch *watch);

#endif
