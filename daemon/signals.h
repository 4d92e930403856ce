/* The first SIGTERM or SIGINT asks for a clean stop. A second one ends the process at once. */
#ifndef BATON_DAEMON_SIGNALS_H
#define BATON_DAEMON_SIGNALS_H

#include <stdbool.h>
#include <uv.h>

/* Also ignores the signals that a closed socket or a file size limit would raise. */
void signals_catch(void);

/* From now on the first signal also sends `async`, unless that is NULL. */
void signals_notify(uv_async_t *async);

bool signals_want_stop(void);

/* Whether a SIGHUP has come since the last call. */
bool signals_take_reload(void);

#endif
