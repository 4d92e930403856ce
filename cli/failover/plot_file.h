/* The file that --plot names. What it holds stays until a whole plot can take its place. */
#ifndef BATON_CLI_FAILOVER_PLOT_FILE_H
#define BATON_CLI_FAILOVER_PLOT_FILE_H

#include "cli/failover/summary.h"
#include "common/base/error.h"

/* Changes nothing. It spares a long test whose plot could not be saved. */
int plot_file_check(const char *path, struct error *error);

int plot_file_save(const char *path, const struct results *results, struct error *error);

#endif
