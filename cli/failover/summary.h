/* The results of a failover test, for a terminal or as JSON. */
#ifndef BATON_CLI_FAILOVER_SUMMARY_H
#define BATON_CLI_FAILOVER_SUMMARY_H

#include "cli/failover/round.h"

struct results {
    const struct plan *plan;
    const struct round *rounds;
    size_t round_count;
    const struct ledger *ledger;
    const struct timeline *timeline;
    const char *failure; /* NULL if the test passed */
    const char *logs;    /* the folder that was kept, or NULL */
};

/* "412 us", "52.1 ms", "1.5 s". */
struct time_text {
    char text[24];
};
struct time_text time_text(uint64_t ns);

void summary_print(const struct results *results);
void summary_print_json(const struct results *results);

#endif
