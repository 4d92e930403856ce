/* The crash mark in a session's page, by which a local client binds a lease to its process. */
#ifndef BATON_FABRIC_BINDING_H
#define BATON_FABRIC_BINDING_H

#include "common/wire/session.h"
#include "fabric/crash_mark.h"

_Static_assert(sizeof(pthread_mutex_t) <= sizeof((struct session_page *)0)->crash_mark,
               "the page has room for a mutex");

/* The client can write anything there, so a member may use only the futex word. */
static inline pthread_mutex_t *binding_mark(struct session_page *page)
{
    return (pthread_mutex_t *)page->crash_mark;
}

static inline int64_t binding_lease(const struct session_page *page)
{
    return atomic_load_explicit(&page->bound_lease, memory_order_acquire);
}

/* The lease whose holder has died, or zero. */
static inline int64_t binding_abandoned_lease(struct session_page *page)
{
    return crash_mark_shows_death(binding_mark(page)) ? binding_lease(page) : 0;
}

#endif
