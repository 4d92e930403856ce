/* Pipelines numbered entries into the log, prints their indexes, and accounts for every failure. */
#ifndef BATON_CLI_APPENDER_H
#define BATON_CLI_APPENDER_H

#include "cli/command.h"
#include "common/base/error.h"

struct appender {
    struct baton *client;
    struct baton_append_options options;
    bool json;
    bool atomic;      /* entries are gathered, and go as one batch at the finish */
    const char *noun; /* what the numbers count: "line" or "argument" */
    enum exit_status status;
    bool stopped;   /* an entry failed in a way that must leave no later one behind it */
    bool left_some; /* so input was, or may have been, left unsent */

    /* What is in flight, as a queue. Each has a number; refused input leaves gaps in them. */
    uint64_t numbers[BATON_MAX_IN_FLIGHT];
    uint64_t submitted;
    uint64_t collected;
    uint64_t last_number;

    /* Consecutive failures of one kind, not yet reported. */
    struct {
        enum baton_code code;
        uint64_t first;
        uint64_t last;
        struct error message;
    } run;
};

/* Does nothing once the appender has stopped. */
void appender_add(struct appender *appender, uint64_t number, const void *data, size_t length);

/* Sends what was added, and prints the outcomes that are in. With `wait`, at least one. */
void appender_collect(struct appender *appender, bool wait);

/* Waits for all outcomes, and reports the failures. */
enum exit_status appender_finish(struct appender *appender);

static inline bool appender_is_idle(const struct appender *appender)
{
    return appender->collected == appender->submitted;
}

#endif
