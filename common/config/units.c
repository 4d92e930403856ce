/* Durations and sizes, in integer arithmetic so that neither locale nor rounding changes them. */
#include <string.h>

#include "common/base/text.h"
#include "common/config/config.h"

#define FRACTION_SCALE 1000000000 /* nine decimal places count */

struct unit {
    const char *name;
    uint64_t factor;
};

struct quantity {
    const char *name;
    const char *advice;
    const struct unit *units; /* ends with a NULL name */
};

/* Reads "12" or "12.5" and moves `*text` past it. Saturates rather than overflows. */
static bool read_number(const char **text, uint64_t *whole, uint64_t *fraction)
{
    const char *at = *text;
    size_t digits = 0;
    *whole = *fraction = 0;
    for (; *at >= '0' && *at <= '9'; at++, digits++)
        *whole = *whole >= UINT64_MAX / 10 ? UINT64_MAX : *whole * 10 + (uint64_t)(*at - '0');
    if (*at == '.') {
        uint64_t place = FRACTION_SCALE;
        for (at++; *at >= '0' && *at <= '9'; at++, digits++) {
            place /= 10;
            *fraction += place * (uint64_t)(*at - '0');
        }
    }
    *text = at;
    return digits > 0;
}

static const struct unit *find_unit(const struct unit *units, const char *text)
{
    char name[16] = "";
    text += strspn(text, " ");
    if (strlen(text) >= sizeof name)
        return NULL;
    text_append(name, sizeof name, "%s", text);
    text_trim(name);
    for (; units->name != NULL; units++)
        if (text_equals_ignoring_case(name, units->name))
            return units;
    return NULL;
}

static int parse_quantity(const struct quantity *quantity, const char *text, uint64_t *result,
                          struct error *error)
{
    const char *rest = text + strspn(text, " ");
    uint64_t whole;
    uint64_t fraction;
    bool has_number = read_number(&rest, &whole, &fraction);
    if (has_number && whole == 0 && fraction == 0 && *rest == '\0') {
        *result = 0; /* the same in every unit */
        return 0;
    }
    const struct unit *unit = has_number ? find_unit(quantity->units, rest) : NULL;
    if (unit == NULL)
        return error_set(error, "\"%.80s\" is not a %s: %s", text, quantity->name,
                         quantity->advice);
    if (unit->factor == 1 && fraction != 0)
        return error_set(error, "\"%.80s\" is not a %s: write a whole number, or a larger unit",
                         text, quantity->name);
    /* Half the range is left free, so that callers can add a clock or a position. */
    if (whole >= INT64_MAX / unit->factor)
        return error_set(error, "\"%.80s\" is too large a %s: use a smaller one", text,
                         quantity->name);

    /* Split, since a fraction times a tebibyte does not fit 64 bits. */
    uint64_t part = unit->factor / FRACTION_SCALE * fraction +
                    unit->factor % FRACTION_SCALE * fraction / FRACTION_SCALE;
    *result = whole * unit->factor + part;
    return 0;
}

int parse_duration(const char *text, uint64_t *ns, struct error *error)
{
    static const struct unit units[] = {
        {"ns", 1},
        {"us", MICROSECOND},
        {"\u00b5s", MICROSECOND}, /* the micro sign */
        {"\u03bcs", MICROSECOND}, /* the Greek letter */
        {"usec", MICROSECOND},
        {"microseconds", MICROSECOND},
        {"ms", MILLISECOND},
        {"msec", MILLISECOND},
        {"milliseconds", MILLISECOND},
        {"s", SECOND},
        {"sec", SECOND},
        {"second", SECOND},
        {"seconds", SECOND},
        {"m", 60 * SECOND},
        {"min", 60 * SECOND},
        {"minute", 60 * SECOND},
        {"minutes", 60 * SECOND},
        {"h", 3600 * SECOND},
        {"hour", 3600 * SECOND},
        {NULL, 0},
    };
    static const struct quantity duration = {
        "duration", "write a number and one of ns, us, ms, s, min or h, as in 5ms or 1.5s", units};
    return parse_quantity(&duration, text, ns, error);
}

int parse_size(const char *text, uint64_t *bytes, struct error *error)
{
    static const struct unit units[] = {
        {"", 1},
        {"B", 1},
        {"bytes", 1},
        {"K", KIB},
        {"Ki", KIB},
        {"KiB", KIB},
        {"kB", 1000},
        {"M", MIB},
        {"Mi", MIB},
        {"MiB", MIB},
        {"MB", 1000000},
        {"G", GIB},
        {"Gi", GIB},
        {"GiB", GIB},
        {"GB", 1000000000},
        {"T", 1024 * GIB},
        {"Ti", 1024 * GIB},
        {"TiB", 1024 * GIB},
        {"TB", 1000000000000},
        {NULL, 0},
    };
    static const struct quantity size = {
        "size",
        "write bytes, or a number and one of KiB, MiB, GiB, TiB, kB, MB, GB or TB, as in 16MiB "
        "or 1.5GiB",
        units};
    return parse_quantity(&size, text, bytes, error);
}
