#include "ports/redis/eras.h"

#include <stdlib.h>

void eras_restart(struct eras *eras, struct lineage lineage)
{
    free(eras->spans);
    *eras = (struct eras){.lineage = lineage};
}

bool eras_lack(const struct eras *eras, uint64_t *index)
{
    if (eras->lineage.era == 0 || (eras->count > 0 && eras->spans[eras->count - 1].first == 0))
        return false;
    *index = eras->count > 0 ? eras->spans[eras->count - 1].first - 1 : UINT64_MAX;
    return true;
}

void eras_learn(struct eras *eras, struct era_span span)
{
    struct era_span *grown = realloc(eras->spans, (eras->count + 1) * sizeof span);
    if (grown == NULL)
        return;
    eras->spans = grown;
    eras->spans[eras->count++] = span;
}

uint64_t eras_of(const struct eras *eras, uint64_t index)
{
    for (size_t i = 0; i < eras->count && index > 0; i++) {
        if (eras->spans[i].first <= index)
            return eras->spans[i].era;
    }
    return 0;
}
