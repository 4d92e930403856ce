/*
 * Named points at which the simulator can break a rule, to show that its checks notice. Only
 * tests/sim/mutations.py builds with BATON_MUTATIONS; everywhere else each point is a constant.
 */
#ifndef BATON_COMMON_BASE_MUTATION_H
#define BATON_COMMON_BASE_MUTATION_H

#include <stdbool.h>

#ifdef BATON_MUTATIONS
bool mutation_is_chosen(const char *name);
#define MUTATED(name) mutation_is_chosen(name)
#else
#define MUTATED(name) false
#endif

#endif
