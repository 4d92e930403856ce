/* Sizes and times, rounded for reading: "16.0 MiB", "1.2 ms". */
#ifndef BATON_COMMON_BASE_AMOUNT_H
#define BATON_COMMON_BASE_AMOUNT_H

#include <stdint.h>

struct amount {
    char text[32];
};

struct amount amount_of_bytes(uint64_t bytes);
struct amount amount_of_time(uint64_t ns);

#endif
