/* An atomic batch: several entries in one payload, as a client sends them and the log keeps them.
 */
#ifndef BATON_COMMON_WIRE_BATCH_H
#define BATON_COMMON_WIRE_BATCH_H

#include <stdint.h>

#define MAX_BATCH_ENTRIES 8192

enum entry_flag {
    /* The payload is a Redis field list: for each name and value, four bytes of length and the
     * bytes. */
    ENTRY_FIELDS = 1 << 0,
};

/* Followed by `length` bytes, padded to a multiple of eight. */
struct batch_item {
    uint32_t length;
    uint32_t flags;
};

#endif
