/* Monotonic time, and waiting politely. The protocol core never includes this. */
#ifndef BATON_COMMON_BASE_CLOCK_H
#define BATON_COMMON_BASE_CLOCK_H

#include <stdint.h>
#include <time.h>

#include "common/base/bounds.h"

static inline uint64_t clock_now_ns(void)
{
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return (uint64_t)now.tv_sec * SECOND + (uint64_t)now.tv_nsec;
}

/* It also counts the time for which the host is suspended, as a lease's holder must. */
static inline uint64_t clock_boot_ns(void)
{
    struct timespec now;
    clock_gettime(CLOCK_BOOTTIME, &now);
    return (uint64_t)now.tv_sec * SECOND + (uint64_t)now.tv_nsec;
}

static inline struct timespec clock_timespec(uint64_t ns)
{
    return (struct timespec){.tv_sec = (time_t)(ns / SECOND), .tv_nsec = (long)(ns % SECOND)};
}

/* Goes in the body of a spin loop. */
static inline void cpu_relax(void)
{
#if defined(__x86_64__)
    __builtin_ia32_pause();
#elif defined(__aarch64__)
    __asm__ volatile("yield");
#endif
}

/* Since 1970. */
static inline uint64_t clock_wall_us(void)
{
    struct timespec now;
    clock_gettime(CLOCK_REALTIME, &now);
    return (uint64_t)now.tv_sec * (SECOND / MICROSECOND) + (uint64_t)now.tv_nsec / MICROSECOND;
}

#endif
