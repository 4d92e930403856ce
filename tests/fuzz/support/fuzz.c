#include "tests/fuzz/support/fuzz.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

int LLVMFuzzerInitialize(const int *argc, char ***argv);

void fuzz_fail(const char *condition, const char *file, int line)
{
    (void)fprintf(stderr, "%s:%d: this does not hold: %s\n", file, line, condition);
    abort();
}

void fuzz_seed(const void *bytes, size_t length)
{
    static int count;
    char name[32];
    (void)snprintf(name, sizeof name, "seed-%03d", count++);
    FILE *file = fopen(name, "wb");
    fuzz_require(file != NULL);
    fuzz_require(length == 0 || fwrite(bytes, length, 1, file) == 1);
    fuzz_require(fclose(file) == 0);
}

/* With --seeds, the program only writes its seeds into the current folder. */
int LLVMFuzzerInitialize(const int *argc, char ***argv)
{
    if (*argc == 2 && strcmp((*argv)[1], "--seeds") == 0) {
        fuzz_seeds();
        _Exit(EXIT_SUCCESS);
    }
    return 0;
}
