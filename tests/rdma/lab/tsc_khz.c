/* Prints the rate of this host's time-stamp counter, in kHz. A stall cannot spoil the figure. */
#include <stdint.h>
#include <stdio.h>
#include <time.h>
#include <x86intrin.h>

#define TRIES 100
#define PAUSE_NS 50000000

struct reading {
    uint64_t ticks;
    uint64_t ns;
};

/* Of several tries, the one in which the two clocks were read closest together. */
static struct reading read_both(void)
{
    struct reading best = {0};
    uint64_t shortest = UINT64_MAX;
    for (int i = 0; i < TRIES; i++) {
        struct timespec now;
        uint64_t before = __rdtsc();
        clock_gettime(CLOCK_MONOTONIC, &now);
        uint64_t took = __rdtsc() - before;
        if (took < shortest) {
            shortest = took;
            best.ticks = before + took / 2;
            best.ns = (uint64_t)now.tv_sec * 1000000000 + (uint64_t)now.tv_nsec;
        }
    }
    return best;
}

int main(void)
{
    struct reading first = read_both();
    nanosleep(&(struct timespec){.tv_nsec = PAUSE_NS}, NULL);
    struct reading last = read_both();
    printf("%.0f\n", 1e6 * (double)(last.ticks - first.ticks) / (double)(last.ns - first.ns));
    return 0;
}
