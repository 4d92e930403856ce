/* Counts any 64-bit values in fixed space, each to within 1/128 of its size. */
#ifndef BATON_CLI_HISTOGRAM_H
#define BATON_CLI_HISTOGRAM_H

#include <stdint.h>

/* Each doubling is cut into 2^HISTOGRAM_BITS buckets. */
#define HISTOGRAM_BITS 7
#define HISTOGRAM_BUCKETS ((64 - HISTOGRAM_BITS + 1) << HISTOGRAM_BITS)

struct histogram {
    uint64_t count;
    uint64_t max;
    uint64_t buckets[HISTOGRAM_BUCKETS];
};

void histogram_add(struct histogram *histogram, uint64_t value);

void histogram_merge(struct histogram *histogram, const struct histogram *other);

/* A value that this many thousandths of the values do not exceed. It never understates. */
uint64_t histogram_quantile(const struct histogram *histogram, unsigned thousandths);

#endif
