#include "consensus/private/rules.h"

/* A member that is down may come back with an older release, so all must be alive. */
uint64_t level_known_to_all(const struct replica *replica)
{
    const struct cluster_view *view = replica->view;
    uint64_t level = replica->highest_level;
    FOR_MEMBERS (member, replica->log.history.membership.latest.members | view->members) {
        if (has_member(view->alive, member))
            level = min_u64(level, view->beats[member].level);
        else if (!MUTATED("level-raised-by-majority"))
            return FIRST_LEVEL;
    }
    return level;
}

void replica_raise_level(struct replica *replica)
{
    const struct log *log = &replica->log;
    uint64_t level = level_known_to_all(replica);
    struct record record = {.kind = RECORD_LEVEL};
    if (replica_established(replica) && log->commit.position >= log->history.level_end &&
        level > history_level(&log->history, log->commit.position) &&
        replica_append(replica, &record, slice_of(&level, sizeof level)))
        NOTE(replica, "every member knows feature level %ju: raising the log to it",
             (uintmax_t)level);
}
