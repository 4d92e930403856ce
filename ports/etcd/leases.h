/* What the Lease service shares with locks. */
#ifndef BATON_PORTS_ETCD_LEASES_H
#define BATON_PORTS_ETCD_LEASES_H

#include "ports/etcd/leader.h"

/* Positive, and too random to be in use. */
int64_t leases_draw_id(void);

#endif
