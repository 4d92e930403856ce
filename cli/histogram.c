#include "cli/histogram.h"

#include "common/base/bounds.h"

#define STEPS ((uint64_t)1 << HISTOGRAM_BITS)

void histogram_add(struct histogram *histogram, uint64_t value)
{
    unsigned dropped_bits = (unsigned)(63 - __builtin_clzll(value | STEPS)) - HISTOGRAM_BITS;
    histogram->buckets[dropped_bits * STEPS + (value >> dropped_bits)]++;
    histogram->count++;
    histogram->max = max_u64(histogram->max, value);
}

void histogram_merge(struct histogram *histogram, const struct histogram *other)
{
    for (uint64_t bucket = 0; bucket < HISTOGRAM_BUCKETS; bucket++)
        histogram->buckets[bucket] += other->buckets[bucket];
    histogram->count += other->count;
    histogram->max = max_u64(histogram->max, other->max);
}

static uint64_t top_of(uint64_t bucket)
{
    uint64_t dropped_bits = bucket < STEPS ? 0 : bucket / STEPS - 1;
    return ((bucket - dropped_bits * STEPS + 1) << dropped_bits) - 1;
}

uint64_t histogram_quantile(const struct histogram *histogram, unsigned thousandths)
{
    uint64_t rank = (histogram->count * thousandths + 999) / 1000;
    uint64_t seen = 0;
    for (uint64_t bucket = 0; bucket < HISTOGRAM_BUCKETS; bucket++) {
        seen += histogram->buckets[bucket];
        if (seen >= rank)
            return min_u64(top_of(bucket), histogram->max);
    }
    return histogram->max;
}
