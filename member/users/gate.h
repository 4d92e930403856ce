/*
 * Decides which users the host may let in. A member's committed log can be far behind, and must
 * not bring back a user who was removed. So members tell each other which table they have.
 */
#ifndef BATON_MEMBER_USERS_GATE_H
#define BATON_MEMBER_USERS_GATE_H

#include "member/users/table.h"

/* That table was the committed one when its sender had committed up to `position`. */
struct users_word {
    uint64_t era;
    uint64_t position; /* zero if it has said nothing */
    uint64_t id;
    uint64_t is_shown;
};

struct users_gate {
    struct context *context;
    const struct users_table *table;
    uint64_t opened_ns;
    bool is_open;           /* the host has been shown a table, and not NULL */
    uint64_t shown_id;      /* of that table */
    bool has_been_current;  /* in this run */
    uint64_t doubted_ns;    /* since when the table on show may be outdated, or zero */
    struct users_word news; /* the furthest of this era. It outlives its sender */
    struct users_word heard[MAX_MEMBERS];
    struct users_word told[MAX_MEMBERS];
};

/* After the table. */
void users_gate_tend(struct users_gate *gate);

void users_gate_receive(struct users_gate *gate, int peer, const void *bytes, size_t length);
void users_gate_on_link_up(struct users_gate *gate, int peer);

/* The live members that show neither this one's committed table, nor one from `position` on. */
uint16_t users_gate_lagging(const struct users_gate *gate, uint64_t position);

#endif
