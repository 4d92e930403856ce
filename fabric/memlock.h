/* How much memory a member's device locks, and whether this process may lock that much. */
#ifndef BATON_FABRIC_MEMLOCK_H
#define BATON_FABRIC_MEMLOCK_H

#include "common/config/config.h"

#define MEMLOCK_REMEDY                                                                           \
    "raise it with `ulimit -l unlimited`, a memlock line in /etc/security/limits.conf, "         \
    "LimitMEMLOCK=infinity in a systemd unit, or --ulimit memlock=-1 for a container; or lower " \
    "ring_size"

/* In bytes, with room for the device's own queues. Zero for a fabric that uses no device. */
uint64_t memlock_needed(const struct config *config, size_t feed_bytes);

/* In bytes, or RLIM_INFINITY. */
uint64_t memlock_limit(void);

/* Fails, with the bytes needed and the limit, if the limit is too low. */
int memlock_check(uint64_t needed, struct error *error);

#endif
