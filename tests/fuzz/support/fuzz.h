/*
 * What a fuzz target defines, and what it may call. Each C file in tests/fuzz is a target, and
 * scripts/fuzz builds it from lines in its opening comment: see docs/internals/testing.md.
 */
#ifndef BATON_TESTS_FUZZ_SUPPORT_FUZZ_H
#define BATON_TESTS_FUZZ_SUPPORT_FUZZ_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

/* The target defines these two. The second calls fuzz_seed() for each input to start from. */
int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);
void fuzz_seeds(void);

void fuzz_seed(const void *bytes, size_t length);

/* Ends the run with a finding unless the condition holds. */
#define fuzz_require(condition) ((condition) ? (void)0 : fuzz_fail(#condition, __FILE__, __LINE__))
_Noreturn void fuzz_fail(const char *condition, const char *file, int line);

#endif
