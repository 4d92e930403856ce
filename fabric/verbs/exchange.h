/* Connects a link's control queue pair by exchanging its details over the set-up channel. */
#ifndef BATON_FABRIC_VERBS_EXCHANGE_H
#define BATON_FABRIC_VERBS_EXCHANGE_H

#include "fabric/open.h"
#include "fabric/verbs/link.h"

/* After verbs_link_open(). Like the next, it reports trouble by failing the link. */
void verbs_exchange_begin(struct verbs_link *link, const struct fabric_options *options);

void verbs_exchange_receive(struct verbs_link *link, const struct fabric_options *options,
                            const void *bytes, size_t length);

#endif
