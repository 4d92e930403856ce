#include "consensus/keep.h"

#include <stdatomic.h>

static uint64_t copy_checksum(const struct keep_copy *copy)
{
    return checksum_of(&copy->version, sizeof *copy - sizeof copy->checksum, 0);
}

static const struct keep_copy *newest_copy(const struct keep_area *area)
{
    const struct keep_copy *newest = NULL;
    for (size_t i = 0; i < 2; i++) {
        const struct keep_copy *copy = &area->copies[i];
        if (copy->version == KEEP_VERSION && copy->checksum == copy_checksum(copy) &&
            (newest == NULL || copy->sequence > newest->sequence))
            newest = copy;
    }
    return newest;
}

uint64_t keep_version(const struct keep_area *area)
{
    return max_u64(area->copies[0].version, area->copies[1].version);
}

bool keep_load(const struct keep_area *area, struct keep *keep)
{
    const struct keep_copy *copy = newest_copy(area);
    if (copy != NULL)
        *keep = copy->keep;
    return copy != NULL;
}

void keep_save(struct keep_area *area, const struct keep *keep)
{
    const struct keep_copy *newest = newest_copy(area);
    struct keep_copy copy = {
        .version = KEEP_VERSION,
        .sequence = newest != NULL ? newest->sequence + 1 : 0,
        .keep = *keep,
    };
    copy.checksum = copy_checksum(&copy);
    /* A kill can come between any two instructions, so the compiler must keep their order. */
    atomic_signal_fence(memory_order_seq_cst);
    area->copies[copy.sequence % 2] = copy;
    atomic_signal_fence(memory_order_seq_cst);
}
