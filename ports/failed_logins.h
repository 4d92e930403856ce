/*
 * Logs and slows failed logins. A source is a host, or a user of this one. Only refusals wait, so
 * failing on purpose keeps nobody out. All of this is for the main thread.
 */
#ifndef BATON_PORTS_FAILED_LOGINS_H
#define BATON_PORTS_FAILED_LOGINS_H

#include "net/caller.h"

#define LOGIN_FIRST_PAUSE_MS 50
#define LOGIN_LONGEST_PAUSE_MS 1600

/* Gives how long to hold the refusal back, which doubles with that source's recent failures. */
uint64_t failed_logins_add(const struct caller *caller, const char *why);

uint64_t failed_logins_count(void);

#endif
