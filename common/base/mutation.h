/*
 * Named points at which the simulator can break a rule, to show that its checks notice. Only
 * tests/sim/mutations.py builds with BATON_MUTATIONS; everywhere else each point is a constant.
 */
#ifndef BATON_COMMON_BASE_MUTATION_H
#define BATON_COMMON_BASE_MUTATION_H

#include <stdbool.h>

bool mutation_is_chosen(const char *name);

#ifdef BATON_MUTATIONS
#define MUTATED(name) mutation_is_chosen(name)
#else
#define MUTATED(name) false
#endif

#endif
