/* The revoke proof on a member's device, told for a person: at every start, and by the doctor. */
#ifndef BATON_FABRIC_DEVICE_PROOF_H
#define BATON_FABRIC_DEVICE_PROOF_H

#include <sys/socket.h>

#include "common/config/config.h"

/*
 * Says in `text` what happened. Gives NULL if the proof held, and else the remedy. `folder` is the
 * caller's alone, and is removed. `feed_bytes` are a member's, for the advice on locked memory.
 */
const char *device_prove(const struct config *config, const struct sockaddr_storage *address,
                         const char *folder, size_t feed_bytes, struct error *text);

#endif
