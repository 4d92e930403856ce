/* Reading memory that a peer or a client may be writing. */
#ifndef BATON_COMMON_BASE_SNAPSHOT_H
#define BATON_COMMON_BASE_SNAPSHOT_H

/*
 * Call this on a copy of such memory before checking it. A compiler takes the source to be still,
 * and so may load a field twice: once for the check, and once for the use.
 */
static inline void snapshot_pin(void *copy)
{
    __asm__ volatile("" : : "r"(copy) : "memory");
}

#endif
