/* The addresses of a configuration, short enough for a handshake, to tell clusters apart by. */
#ifndef BATON_COMMON_WIRE_CONFIGURATION_DIGEST_H
#define BATON_COMMON_WIRE_CONFIGURATION_DIGEST_H

#include "common/wire/configuration.h"

struct configuration_digest {
    uint64_t seats[MAX_MEMBERS]; /* a hash of the address and port, or zero */
};

struct configuration_digest configuration_digest_of(const struct configuration *configuration);

/* Those of the configuration's members whose address is in the digest, under any index. */
uint16_t configuration_digest_shared(const struct configuration_digest *digest,
                                     const struct configuration *configuration);

#endif
