#include "common/wire/configuration_digest.h"

#include <sodium.h>
#include <string.h>

#include "common/base/text.h"

static uint64_t hash_seat(const struct seat *seat)
{
    static const uint8_t key[crypto_shorthash_KEYBYTES];
    char text[SEAT_ADDRESS_BYTES + sizeof " 65535"] = "";
    text_append(text, sizeof text, "%s %u", seat->address, seat->port);
    text_lower(text);
    uint64_t hash;
    crypto_shorthash((uint8_t *)&hash, (const uint8_t *)text, strlen(text), key);
    return hash | 1;
}

struct configuration_digest configuration_digest_of(const struct configuration *configuration)
{
    struct configuration_digest digest = {0};
    FOR_MEMBERS (member, configuration->members)
        digest.seats[member] = hash_seat(&configuration->seats[member]);
    return digest;
}

uint16_t configuration_digest_shared(const struct configuration_digest *digest,
                                     const struct configuration *configuration)
{
    uint16_t shared = 0;
    FOR_MEMBERS (member, configuration->members) {
        uint64_t hash = hash_seat(&configuration->seats[member]);
        for (size_t i = 0; i < MAX_MEMBERS; i++)
            shared |= digest->seats[i] == hash ? member_bit(member) : 0;
    }
    return shared;
}
