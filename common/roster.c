#include "common/roster.h"

#include <string.h>
#include <strings.h>

struct encoded_seat {
    uint32_t since;
    uint16_t port;
    uint8_t reserved;
    uint8_t address_length;
};
_Static_assert(sizeof(struct encoded_seat) == 8 && ROSTER_HEAD_BYTES == 16, "a stored format");

size_t roster_encode(const struct roster *roster, uint8_t bytes[ROSTER_MAX_BYTES])
{
    size_t length = ROSTER_HEAD_BYTES;
    memcpy(bytes, roster, length);
    FOR_MEMBERS (member, roster->members) {
        const struct seat *seat = &roster->seats[member];
        struct encoded_seat head = {seat->since, seat->port, 0, (uint8_t)strlen(seat->address)};
        memcpy(bytes + length, &head, sizeof head);
        memcpy(bytes + length + sizeof head, seat->address, head.address_length);
        length += sizeof head + head.address_length;
    }
    if (roster->era == 0)
        return length;
    memcpy(bytes + length, (const uint8_t *)roster + offsetof(struct roster, era),
           ROSTER_ERA_BYTES);
    return length + ROSTER_ERA_BYTES;
}

bool seat_address_is_valid(const char *address, size_t length)
{
    for (size_t i = 0; i < length; i++) {
        if (address[i] <= ' ' || address[i] > '~')
            return false;
    }
    return length > 0 && length < SEAT_ADDRESS_BYTES;
}

bool roster_decode(struct roster *roster, const void *bytes, size_t length)
{
    size_t at = ROSTER_HEAD_BYTES;
    if (length < at)
        return false;
    *roster = (struct roster){0};
    memcpy(roster, bytes, at);
    if (roster->members >= member_bit(MAX_MEMBERS) || (roster->voters & ~roster->members) != 0 ||
        (roster->voters == 0 && roster->version != 0))
        return false;
    FOR_MEMBERS (member, roster->members) {
        struct encoded_seat head;
        if (length - at < sizeof head)
            return false;
        memcpy(&head, (const uint8_t *)bytes + at, sizeof head);
        at += sizeof head;
        const char *address = (const char *)bytes + at;
        if (length - at < head.address_length ||
            !seat_address_is_valid(address, head.address_length))
            return false;
        roster->seats[member] = (struct seat){.since = head.since, .port = head.port};
        memcpy(roster->seats[member].address, address, head.address_length);
        at += head.address_length;
    }
    if (length - at >= ROSTER_ERA_BYTES)
        memcpy((uint8_t *)roster + offsetof(struct roster, era), (const uint8_t *)bytes + at,
               ROSTER_ERA_BYTES);
    if (roster->era == 0)
        roster->era_after = 0;
    return true;
}

bool seat_has_same_address(const struct seat *seat, const struct seat *other)
{
    return seat->port == other->port && strcasecmp(seat->address, other->address) == 0;
}

bool roster_agrees_on(const struct roster *roster, const struct roster *other, int member)
{
    if (!has_member(roster->members & other->members, member))
        return false;
    const struct seat *seat = &roster->seats[member];
    const struct seat *other_seat = &other->seats[member];
    bool comparable =
        roster->generation == other->generation && roster->version != 0 && other->version != 0;
    return seat_has_same_address(seat, other_seat) &&
           (!comparable || seat->since == other_seat->since);
}

int roster_find(const struct roster *roster, const struct seat *seat)
{
    FOR_MEMBERS (member, roster->members) {
        if (seat_has_same_address(&roster->seats[member], seat))
            return member;
    }
    return NO_MEMBER;
}

void roster_advance(struct roster *roster, uint64_t era)
{
    if (era != roster->era)
        roster->era_after = era != 0 ? roster->version : 0;
    roster->era = era;
    roster->version++;
    FOR_MEMBERS (member, roster->members) {
        if (roster->seats[member].since == 0)
            roster->seats[member].since = roster->version;
    }
}

enum roster_verdict roster_meet(const struct roster *ours, int self, const struct roster *theirs,
                                int peer)
{
    bool acquainted = self != peer && roster_agrees_on(ours, theirs, self) &&
                      roster_agrees_on(ours, theirs, peer);
    if (ours->generation != theirs->generation || ours->version != theirs->version)
        return MEETING_BEHIND;
    FOR_MEMBERS (member, ours->members | theirs->members) {
        if (!roster_agrees_on(ours, theirs, member))
            return MEETING_STRANGERS;
    }
    if (acquainted)
        return MEETING_LINK;
    /* A daemon's own list lacks it only once it has been removed, and then it is stopping. */
    return self != peer && ours->version != 0 ? MEETING_BEHIND : MEETING_STRANGERS;
}
