/* What `baton lead` needs of a watcher, beyond baton.h. */
#ifndef BATON_CLIENT_WATCHER_H
#define BATON_CLIENT_WATCHER_H

#include <baton.h>

#include "common/wire/reservation.h"

/*
 * For a watcher that has given no state yet. It will say BATON_LEADS_HERE only in an epoch in which
 * the reservation was granted, and gives no `commit`. It repeats the reservation inside
 * baton_watcher_next().
 */
void watcher_reserve(struct baton_watcher *watcher, struct reservation reservation);

/* In the epoch of the state that was last given. RESERVATION_LATE if its leader is not here. */
enum reservation_verdict watcher_verdict(const struct baton_watcher *watcher);

#endif
