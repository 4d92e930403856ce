/* The addresses of a list of members, short enough for a greeting, to tell clusters apart by. */
#ifndef BATON_COMMON_ROSTER_DIGEST_H
#define BATON_COMMON_ROSTER_DIGEST_H

#include "common/roster.h"

struct roster_digest {
    uint64_t seats[MAX_MEMBERS]; /* a hash of the address and port, or zero */
};

struct roster_digest roster_digest_of(const struct roster *roster);

/* Those of the roster's members whose address is in the digest, under any index. */
uint16_t roster_digest_shared(const struct roster_digest *digest, const struct roster *roster);

#endif
