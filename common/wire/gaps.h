/* What lies below an entry with an opaque id, so that its sender can date the ones that follow. */
#ifndef BATON_COMMON_WIRE_GAPS_H
#define BATON_COMMON_WIRE_GAPS_H

#include <stdint.h>

#define GAP_UNKNOWN 0          /* as for an entry that was in the log already */
#define GAP_TO_DATE UINT16_MAX /* there is no such entry above the date that the append named */

/* The nearest such entry is at least this many indexes lower. */
struct gaps {
    uint16_t any;      /* with an opaque id */
    uint16_t producer; /* of the same producer */
};

#endif
