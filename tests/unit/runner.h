/* How every unit test program runs its cases. */
#ifndef BATON_TESTS_UNIT_RUNNER_H
#define BATON_TESTS_UNIT_RUNNER_H

#include <check.h>

/* Gives main()'s exit status. */
int run_cases(const char *name, TCase *cases);

#endif
