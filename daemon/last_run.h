/*
 * Rule 13. A clean stop removes the ring, and that is just when folders are put back. So it leaves
 * the ring's keep behind, which names the run that the data folder must recall.
 */
#ifndef BATON_DAEMON_LAST_RUN_H
#define BATON_DAEMON_LAST_RUN_H

#include "common/config/place.h"
#include "storage/store.h"

int last_run_leave(const struct place *place, const void *keep_area, struct error *error);

/* Makes the store blank if it is from before that run, and removes the note. */
int last_run_check(const struct place *place, struct store *store, struct error *error);

#endif
