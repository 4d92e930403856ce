/* A failover test as an SVG picture: commits over time, and each fault with its gap. */
#ifndef BATON_CLI_FAILOVER_PLOT_H
#define BATON_CLI_FAILOVER_PLOT_H

#include <stdio.h>

#include "cli/failover/summary.h"

void plot_draw(FILE *file, const struct results *results);

#endif
