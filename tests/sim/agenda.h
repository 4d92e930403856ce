/* The simulator's time and chance. Everything that happens is an item here, drawn from one seed. */
#ifndef BATON_TESTS_SIM_AGENDA_H
#define BATON_TESTS_SIM_AGENDA_H

#include <stdbool.h>
#include <stddef.h>

#include "common/base/bounds.h"

typedef void agenda_action(void *subject, uint64_t argument);

struct agenda_item {
    uint64_t at_ns;
    uint64_t order; /* breaks ties, so that a run replays exactly */
    agenda_action *action;
    void *subject;
    uint64_t argument;
};

struct agenda {
    uint64_t now_ns;
    uint64_t random;
    uint64_t added;
    struct agenda_item *heap;
    size_t count;
    size_t capacity;
};

void agenda_free(struct agenda *agenda);
void agenda_add(struct agenda *agenda, uint64_t delay_ns, agenda_action *action, void *subject,
                uint64_t argument);

/* Runs all that is due within that time. An action may call this too. */
void agenda_run(struct agenda *agenda, uint64_t duration_ns);

uint64_t draw_bits(struct agenda *agenda);

static inline uint64_t draw_below(struct agenda *agenda, uint64_t bound)
{
    return draw_bits(agenda) % bound;
}

static inline uint64_t draw_between(struct agenda *agenda, uint64_t low, uint64_t high)
{
    return low + draw_below(agenda, high - low + 1);
}

/* Zero is never. */
static inline bool one_in(struct agenda *agenda, uint64_t odds)
{
    return odds != 0 && draw_below(agenda, odds) == 0;
}

/* From `low` up, with every doubling as likely as any other. */
static inline uint64_t draw_scale(struct agenda *agenda, uint64_t low, unsigned doublings)
{
    uint64_t base = low << draw_below(agenda, doublings);
    return base + draw_below(agenda, base);
}

/* Zeroed. Aborts if there is no memory. */
void *sim_allocate(size_t size);

#endif
