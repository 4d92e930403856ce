/*
 * Keeps a flood out of the log. The newest line of each kind that it held back is shown later with
 * a count, so the log still tells how a burst of events ended.
 */
#ifndef BATON_COMMON_BASE_LOG_FILTER_H
#define BATON_COMMON_BASE_LOG_FILTER_H

#include <stdbool.h>
#include <time.h>

#include "common/base/bounds.h"

#define LOG_TEXT_BYTES 1280
#define LOG_HELD_LINES 64
#define LOG_HOLD_NS (30 * SECOND)
#define LOG_SAME_BURST 4    /* lines with one key */
#define LOG_ALIKE_BURST 200 /* lines that differ only in their numbers */
#define REPEATS_EVENTS 128  /* kinds of line whose pace is remembered */

/* An event gets a burst of lines, and then one more for each interval that passes. */
struct pace {
    uint64_t burst;
    uint64_t interval_ns;
};

/* Whether an event gets a line now. `paid_ns` starts at zero, and is as in struct repeat. */
bool pace_admit(struct pace pace, uint64_t *paid_ns, uint64_t now_ns);

struct repeat {
    uint64_t key;
    uint64_t seen_ns;
    uint64_t paid_ns; /* when the lines shown so far will all have been earned back */
};

struct log_entry {
    struct timespec time;
    uint64_t key;
    uint64_t subject; /* lines are alike only if this is the same */
    char text[LOG_TEXT_BYTES];
};

struct held_line {
    uint64_t key; /* under which it was refused */
    uint64_t count;
    struct log_entry entry;
};

/* Starts out zeroed, but for `print`. */
struct log_filter {
    void (*print)(const struct log_entry *entry, const char *suffix);
    struct repeat same[REPEATS_EVENTS];
    struct repeat alike[REPEATS_EVENTS];
    uint64_t release_ns; /* while lines are held: when to show them */
    size_t held_count;
    struct held_line held[LOG_HELD_LINES]; /* oldest first */
};

/* Prints the line and gives true, or holds it back. */
bool log_filter_take(struct log_filter *filter, const struct log_entry *entry, uint64_t now_ns);

/* Prints all that is held. */
void log_filter_release(struct log_filter *filter, uint64_t now_ns);

#endif
