/* The revoke proof as a member runs it at every start. */
#ifndef BATON_DAEMON_START_PROOF_H
#define BATON_DAEMON_START_PROOF_H

#include "common/config/place.h"

/* Logs a pass, and fails on anything else. The caller holds the runtime folder's lock. */
int start_proof_run(const struct place *place, struct error *error);

#endif
