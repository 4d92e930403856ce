#include "consensus/membership.h"

void membership_reset(struct membership *membership, const struct configuration *configuration)
{
    struct configuration copy = *configuration; /* it may be one of our own */
    *membership = (struct membership){.settled = copy, .latest = copy};
}

void membership_apply(struct membership *membership, struct slice payload, uint64_t end)
{
    uint8_t bytes[CONFIGURATION_MAX_BYTES];
    size_t length = min_u64(slice_length(payload), sizeof bytes);
    slice_copy(bytes, slice_part(payload, 0, length));
    struct configuration configuration;
    /* A provisional list goes with a log that was restored, perhaps on other hosts. */
    if (membership->latest.version == 0 || !configuration_decode(&configuration, bytes, length) ||
        !configuration_is_newer(&configuration, &membership->latest))
        return;
    membership->settled = membership->latest;
    membership->latest = configuration;
    membership->end = end;
}

void membership_cut(struct membership *membership, uint64_t position)
{
    if (membership->end > position)
        membership_reset(membership, &membership->settled);
}

void membership_settle(struct membership *membership, uint64_t commit_position)
{
    if (membership_is_in_doubt(membership) && commit_position >= membership->end)
        membership->settled = membership->latest;
}
