/*
 * The lists of members that the ledger knows of. They name hosts, which a simulated address tells,
 * since two hosts may hold one index in turn.
 */
#ifndef BATON_TESTS_SIM_LISTS_H
#define BATON_TESTS_SIM_LISTS_H

#include "common/wire/configuration.h"
#include "tests/sim/network.h"

struct list {
    uint64_t generation;
    uint32_t version;
    uint16_t members; /* a bit for each host, as is the next */
    uint16_t voters;
    uint32_t since[SIM_HOSTS];
    bool committed;
};

static inline struct seat seat_of(int host)
{
    return (struct seat){.port = 1, .address = {(char)('a' + host)}};
}

static inline int host_at(const struct configuration *configuration, int member)
{
    return configuration->seats[member].address[0] - 'a';
}

/* The hosts that hold those of the configuration's indexes. */
uint16_t hosts_of(const struct configuration *configuration, uint16_t members);

struct list list_of(const struct configuration *configuration);
bool list_equals(const struct list *list, const struct list *other);

/* Whether `next` adds one learner to `list`, promotes one, or removes one member. */
bool list_is_one_step(const struct list *list, const struct list *next);

/* What a hosts file with those hosts gives. */
void list_make_provisional(struct configuration *configuration, uint16_t hosts);

#endif
