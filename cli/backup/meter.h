/* Shows on standard error how far a long copy has come. */
#ifndef BATON_CLI_BACKUP_METER_H
#define BATON_CLI_BACKUP_METER_H

#include <stdbool.h>
#include <stdint.h>

struct meter {
    const char *doing;
    uint64_t total_bytes;
    uint64_t due_ns;
    bool on_terminal;
    bool line_is_open;
};

/* A terminal gets one line that is redrawn. Anything else gets a line every five seconds. */
struct meter meter_start(const char *doing, uint64_t total_bytes);
void meter_show(struct meter *meter, uint64_t done_bytes);

/* Must come before any other output. */
void meter_end(struct meter *meter);

#endif
