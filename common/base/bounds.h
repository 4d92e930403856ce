/* Limits that every part of Baton agrees on. */
#ifndef BATON_COMMON_BASE_BOUNDS_H
#define BATON_COMMON_BASE_BOUNDS_H

#include <stdint.h>

#define KIB ((uint64_t)1024)
#define MIB (1024 * KIB)
#define GIB (1024 * MIB)

#define MICROSECOND ((uint64_t)1000)
#define MILLISECOND (1000 * MICROSECOND)
#define SECOND (1000 * MILLISECOND)

/* Member indexes run from 0 to MAX_MEMBERS - 1, and fit the low four bits of an epoch. */
#define MAX_MEMBERS 15
#define NO_MEMBER (-1)

#define MAX_ENTRY_BYTES MIB

#define THREE_WAY(a, b) (((a) > (b)) - ((a) < (b)))

static inline uint64_t min_u64(uint64_t a, uint64_t b)
{
    return a < b ? a : b;
}

static inline uint64_t max_u64(uint64_t a, uint64_t b)
{
    return a > b ? a : b;
}

static inline uint64_t align8(uint64_t length)
{
    return (length + 7) & ~(uint64_t)7;
}

/* For a loop over many entries: all that it calls becomes part of it, and works in registers. */
#define HOT_LOOP __attribute__((flatten))

#endif
