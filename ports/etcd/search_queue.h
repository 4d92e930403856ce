/*
 * Searches that wait for a lane. Users take turns. Those that can take long, since they visit a
 * range, wait apart, and get only some of the lanes. So a list holds up no get, and a user no
 * other.
 */
#ifndef BATON_PORTS_ETCD_SEARCH_QUEUE_H
#define BATON_PORTS_ETCD_SEARCH_QUEUE_H

#include "ports/etcd/search.h"

#define LANES 4
#define LONG_LANES 3
#define USER_LONG_LANES 2

void search_queue_open(void);

/* The search is in the queue from the first of these to the second, also while it is being served.
 */
void search_queue_add(struct search *search);
void search_queue_remove(struct search *search);

/* The next to be served, or NULL. */
struct search *search_queue_take(void);

/* One that has waited since before that time, or NULL. */
struct search *search_queue_overdue(uint64_t before_ms);

#endif
