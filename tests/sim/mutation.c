/* The points of common/base/mutation.h that are switched on: those named in $BATON_MUTATIONS. */
#include "common/base/mutation.h"

#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

/* Some points are passed for every record, so each answer is kept under its name's address. */
#define ANSWERS 1021

bool mutation_is_chosen(const char *name)
{
    static struct answer {
        const char *name;
        bool is_chosen;
    } answers[ANSWERS];
    struct answer *answer = &answers[(uintptr_t)name % ANSWERS];
    if (answer->name != name) {
        const char *chosen = getenv("BATON_MUTATIONS");
        char word[128];
        (void)snprintf(word, sizeof word, "[%s]", name);
        *answer = (struct answer){name, chosen != NULL && strstr(chosen, word) != NULL};
    }
    return answer->is_chosen;
}
