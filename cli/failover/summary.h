/* The results of a failover test, for a terminal, as JSON, or as a plot. */
#ifndef BATON_CLI_FAILOVER_SUMMARY_H
#define BATON_CLI_FAILOVER_SUMMARY_H

#include "cli/failover/drill.h"
#include "cli/failover/round.h"
#include "common/base/amount.h"

struct results {
    const struct plan *plan;
    const struct round *rounds;
    size_t round_count;
    const struct ledger *ledger;
    const struct timeline *timeline;
    const struct drill *drill; /* or NULL */
    const char *failure;       /* NULL if the test passed */
    const char *logs;          /* the folder that was kept, or NULL */
};

/* The leader's faults or, if the plan has none, the holders'. */
static inline uint64_t results_rounds_done(const struct results *results)
{
    bool counts_drill = results->plan->fault_count == 0 && results->drill != NULL;
    return counts_drill ? results->drill->rounds : results->round_count;
}

/* "412 us", "52.1 ms", "1.5 s". */
struct amount time_text(uint64_t ns);

void summary_print(const struct results *results);
void summary_print_json(const struct results *results);

/* Changes nothing. It spares a long test whose plot could not be saved. */
int plot_file_check(const char *path, struct error *error);

/* What the file holds stays until a whole plot can take its place. */
int plot_file_save(const char *path, const struct results *results, struct error *error);

#endif
