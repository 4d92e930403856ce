#include "tests/sim/agenda.h"

#include <stdlib.h>

void *sim_allocate(size_t size)
{
    void *memory = calloc(1, size);
    if (memory == NULL)
        abort();
    return memory;
}

uint64_t draw_bits(struct agenda *agenda)
{
    uint64_t bits = agenda->random += 0x9e3779b97f4a7c15U;
    bits = (bits ^ bits >> 32U) * 0xd6e8feb86659fd93U;
    bits = (bits ^ bits >> 32U) * 0xd6e8feb86659fd93U;
    return bits ^ bits >> 32U;
}

void agenda_free(struct agenda *agenda)
{
    free(agenda->heap);
    *agenda = (struct agenda){0};
}

static bool is_before(const struct agenda_item *a, const struct agenda_item *b)
{
    return a->at_ns != b->at_ns ? a->at_ns < b->at_ns : a->order < b->order;
}

void agenda_add(struct agenda *agenda, uint64_t delay_ns, agenda_action *action, void *subject,
                uint64_t argument)
{
    if (agenda->count == agenda->capacity) {
        agenda->capacity = max_u64(2 * agenda->capacity, 256);
        struct agenda_item *grown = realloc(agenda->heap, agenda->capacity * sizeof *grown);
        if (grown == NULL)
            abort();
        agenda->heap = grown;
    }
    struct agenda_item item = {agenda->now_ns + delay_ns, agenda->added++, action, subject,
                               argument};
    size_t hole = agenda->count++;
    for (; hole > 0 && is_before(&item, &agenda->heap[(hole - 1) / 2]); hole = (hole - 1) / 2)
        agenda->heap[hole] = agenda->heap[(hole - 1) / 2];
    agenda->heap[hole] = item;
}

static struct agenda_item take_first(struct agenda *agenda)
{
    struct agenda_item first = agenda->heap[0];
    struct agenda_item last = agenda->heap[--agenda->count];
    size_t hole = 0;
    for (size_t child = 1; child < agenda->count; child = 2 * hole + 1) {
        if (child + 1 < agenda->count && is_before(&agenda->heap[child + 1], &agenda->heap[child]))
            child++;
        if (!is_before(&agenda->heap[child], &last))
            break;
        agenda->heap[hole] = agenda->heap[child];
        hole = child;
    }
    agenda->heap[hole] = last;
    return first;
}

void agenda_run(struct agenda *agenda, uint64_t duration_ns)
{
    uint64_t end_ns = agenda->now_ns + duration_ns;
    while (agenda->count > 0 && agenda->heap[0].at_ns <= end_ns) {
        struct agenda_item item = take_first(agenda);
        agenda->now_ns = item.at_ns;
        item.action(item.subject, item.argument);
    }
    agenda->now_ns = max_u64(agenda->now_ns, end_ns);
}
