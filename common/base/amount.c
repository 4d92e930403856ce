#include "common/base/amount.h"

#include <stdio.h>

#include "common/base/bounds.h"

/* `units` ends with NULL, and each is `step` times the one before. */
static struct amount amount_in(uint64_t value, double step, const char *const *units)
{
    double scaled = (double)value;
    const char *const *unit = units;
    for (; scaled >= step && unit[1] != NULL; unit++)
        scaled /= step;
    struct amount amount;
    (void)snprintf(amount.text, sizeof amount.text, "%.*f %s", unit == units ? 0 : 1, scaled,
                   *unit);
    return amount;
}

struct amount amount_of_bytes(uint64_t bytes)
{
    if (bytes == UINT64_MAX)
        return (struct amount){"unlimited space"};
    return amount_in(bytes, KIB, (const char *const[]){"bytes", "KiB", "MiB", "GiB", "TiB", NULL});
}

struct amount amount_of_time(uint64_t ns)
{
    return amount_in(ns / MICROSECOND, 1000, (const char *const[]){"us", "ms", "s", NULL});
}
