/* An atomic batch: several entries in one payload, as a client sends it and the log keeps it. */
#ifndef BATON_COMMON_WIRE_BATCH_H
#define BATON_COMMON_WIRE_BATCH_H

#include <stdint.h>

#define MAX_BATCH_ENTRIES 8192

enum entry_flag {
    /* The payload is a Redis field list: each name and value follows four bytes of length. */
    ENTRY_FIELDS = 1 << 0,
    /* Unless zero, it is a proposal to the machine with that number. */
    ENTRY_MACHINE = 0xff << 8,
};

#define ENTRY_MACHINE_SHIFT 8

/* Followed by `length` bytes, padded to a multiple of eight. */
struct batch_item {
    uint32_t length;
    uint32_t flags;
};

#endif
