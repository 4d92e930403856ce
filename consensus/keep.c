#include "consensus/keep.h"

#include <stdatomic.h>

_Static_assert(sizeof(struct first_keep_copy) == 184, "a stored format");

static uint64_t copy_checksum(const struct keep_head *head, size_t copy_bytes)
{
    return checksum_of((const uint8_t *)head + sizeof head->checksum,
                       copy_bytes - sizeof head->checksum, 0);
}

/* Of the two that lie one after the other there. */
static const void *newest_copy(const void *copies, size_t copy_bytes, uint64_t version)
{
    const struct keep_head *newest = NULL;
    for (size_t i = 0; i < 2; i++) {
        const struct keep_head *head = (const void *)((const uint8_t *)copies + i * copy_bytes);
        if (head->version == version && head->checksum == copy_checksum(head, copy_bytes) &&
            (newest == NULL || head->sequence > newest->sequence))
            newest = head;
    }
    return newest;
}

uint64_t keep_version(const struct keep_area *area)
{
    return area->first_copies[0].head.version;
}

static bool load_first_version(const struct keep_area *area, struct keep *keep)
{
    const struct first_keep_copy *copy = newest_copy(area->first_copies, sizeof *copy, 1);
    if (copy == NULL)
        return false;
    *keep = (struct keep){.void_commit_index = copy->void_commit_index};
    memcpy(keep, copy->keep, sizeof copy->keep);
    return true;
}

bool keep_load(const struct keep_area *area, struct keep *keep)
{
    const struct keep_copy *copy = newest_copy(area->copies, sizeof *copy, KEEP_VERSION);
    if (copy == NULL)
        return keep_version(area) <= 1 && load_first_version(area, keep);
    *keep = copy->keep;
    return keep_version(area) <= KEEP_VERSION;
}

void keep_save(struct keep_area *area, const struct keep *keep)
{
    const struct keep_copy *newest = newest_copy(area->copies, sizeof *newest, KEEP_VERSION);
    struct keep_copy copy = {
        .head = {.version = KEEP_VERSION,
                 .sequence = newest != NULL ? newest->head.sequence + 1 : 0},
        .keep = *keep,
    };
    copy.head.checksum = copy_checksum(&copy.head, sizeof copy);
    /* A kill can come between any two instructions, so the compiler must keep their order. */
    atomic_signal_fence(memory_order_seq_cst);
    area->copies[copy.head.sequence % 2] = copy;
    atomic_signal_fence(memory_order_seq_cst);
    area->first_copies[0].head.version = KEEP_VERSION;
}
