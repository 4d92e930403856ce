/* The setting `cpu`: one processor for the protocol thread, and the rest for the other threads. */
#ifndef BATON_DAEMON_PINNING_H
#define BATON_DAEMON_PINNING_H

#include "common/config/config.h"

/*
 * Before any thread starts. Checks that the processor can be had, and keeps the caller and its
 * future threads off it, unless they would have no other.
 */
int pinning_reserve(const struct config *config, struct error *error);

/* Moves the calling thread there. Both do nothing if `cpu` is not set. */
int pinning_take(const struct config *config, struct error *error);

#endif
