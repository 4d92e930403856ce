/* What the Lease service shares with locks. */
#ifndef BATON_PORTS_ETCD_LEASES_H
#define BATON_PORTS_ETCD_LEASES_H

#include "ports/etcd/leader.h"

/* They rise, as etcd's do, so leases are listed in the order of their grants. */
int64_t leases_draw_id(void);

#endif
