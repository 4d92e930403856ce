/*
 * Brings a link up, by what its ends tell each other over the set-up channel:
 *
 *     HELLO        both ways, and enough for each to work out the method
 *     INVITATION   under rdma_cm, to the lower index, which then calls
 *     NO_CALL      back, if that call fails: both ends go on by tcp if they may
 *     READY        both ways, once the control queue pair is connected
 *     PROVED       both ways, once a read of several packets is complete
 *
 * Each function reports trouble by failing the link.
 */
#ifndef BATON_FABRIC_VERBS_EXCHANGE_H
#define BATON_FABRIC_VERBS_EXCHANGE_H

#include "fabric/verbs/link.h"

/* After verbs_link_open(). */
void verbs_exchange_begin(struct verbs_link *link);

void verbs_exchange_receive(struct verbs_link *link, const void *bytes, size_t length);

/* For an event that the link's call owns. */
void verbs_exchange_hear(struct verbs_link *link, const struct verbs_cm_event *cm_event);

/* Gives up a call that is overdue, and takes the resolver's result. */
void verbs_exchange_check(struct verbs_link *link, uint64_t now_ns);

#endif
