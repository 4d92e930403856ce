/* Refuses what a newer Baton has left, before anything is changed. */
#ifndef BATON_DAEMON_VERSIONS_H
#define BATON_DAEMON_VERSIONS_H

#include "fabric/region.h"
#include "storage/store.h"

/* The layouts that the store keeps without looking inside. */
store_vetting versions_check_store;

/* The notes beside the ring. Taken for absent, they would cost the ring's entries. */
int versions_check_ring(const struct region *region, struct error *error);

#endif
