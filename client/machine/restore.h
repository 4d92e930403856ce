/* Streams a snapshot out of the log, and into the application. */
#ifndef BATON_CLIENT_MACHINE_RESTORE_H
#define BATON_CLIENT_MACHINE_RESTORE_H

#include "client/handle.h"

/*
 * Restores the snapshot that `registered` names, through a handle that it opens and closes, since a
 * member keeps its segments for a session that has fetched. It avoids the members in `*shunned`,
 * and adds one that could not serve. BATON_MACHINE_FAILED is the application's failure.
 */
enum baton_code restore_snapshot(const struct baton_options *options,
                                 const struct baton_machine_options *application,
                                 const struct machine *registered, uint16_t *shunned,
                                 struct error *error);

#endif
