/*
 * The daemon's log: one timestamped line an event, on standard error.
 *
 * Any thread may log, and none ever waits. Lines pass through a bounded queue to a thread of their
 * own, so a reader that stalls costs lines, which are counted, and holds up nothing else.
 */
#ifndef BATON_COMMON_BASE_LOG_H
#define BATON_COMMON_BASE_LOG_H

#include <stddef.h>
#include <stdint.h>

#include "common/base/error.h"

int log_open(int member, struct error *error);

/* Writes what is queued, but gives up soon if standard error takes nothing. */
void log_close(void);

/* Repeats are thinned out, as log_filter.h says. */
void log_line(const char *format, ...) __attribute__((format(printf, 1, 2)));

/* The same, but lines about different subjects are never alike. Any bytes can be a subject. */
void log_about(const void *subject, size_t length, const char *format, ...)
    __attribute__((format(printf, 3, 4)));

/* For what a stranger can cause at will: all lines with the same format count as repeats. */
void log_nuisance(const char *format, ...) __attribute__((format(printf, 1, 2)));

/* Says how the run ended, after any lines that were held back. */
void log_last(const char *format, ...) __attribute__((format(printf, 1, 2)));

/* Lines that were lost or held back. */
uint64_t log_dropped_count(void);

#endif
