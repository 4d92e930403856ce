#include "tests/unit/runner.h"

#include <stdlib.h>

/* Only a test that hangs takes this long, so it allows for a busy machine and sanitizers. */
#define TIMEOUT_S 120

int run_cases(const char *name, TCase *cases)
{
    Suite *suite = suite_create(name);
    tcase_set_timeout(cases, TIMEOUT_S);
    suite_add_tcase(suite, cases);
    SRunner *runner = srunner_create(suite);
    srunner_run_all(runner, CK_ENV);
    int failed = srunner_ntests_failed(runner);
    srunner_free(runner);
    return failed == 0 ? EXIT_SUCCESS : EXIT_FAILURE;
}
