/* What must hold in recovery.pml. Each name is always false, so that spin's report shows it. */

hidden byte lost_only_by_recovery;
hidden byte recovery_counts_once_committed;
hidden byte no_fork_without_a_wipe;
hidden byte known_commits_stay;
hidden byte a_majority_can_recover;
hidden byte removal_stalls_nothing;

#define CHECK(property, condition) if :: !(condition) -> assert(property) :: else fi

/*
 * That log may lack those records only if it has a committed recovery that could not reach them.
 * After a fork, any committed recovery may overrule its rival.
 */
#define EXCUSED_BY(notice) (may_fork -> -1 : out_of_reach[notice])
inline check_loss(records, successor)
{
    lost = records & acknowledged & ~path[successor];
    for (j : FIRST .. newest) {
        lost = (HAS(path[successor] & recovered, j) -> lost & ~EXCUSED_BY(j) : lost)
    }
    CHECK(lost_only_by_recovery, lost == 0)
}

/*
 * An older epoch's entry may have a rival of higher rank, and then stays ahead only by the record
 * that committed it. It is exposed until a majority has synced that one too, and a wiped member
 * that has got it back does not count as having it.
 */
#define HELD_BY(m) (path[log[m]] & (HAS(pastless, m) -> ~contested : -1))
inline acknowledge(record, is_synced)
{
    for (k : FIRST .. newest) {
        if
        :: epoch_of[k] > epoch_of[record] && !EXTENDS(k, record) && kind[k] != NOTICE ->
            contested = contested | BIT(record)
        :: else
        fi
    }
    if
    :: HAS(contested, record) && !is_synced && kind[record] == ENTRY ->
        exposed = exposed | BIT(record)
    :: else -> acknowledged = acknowledged | BIT(record); exposed = exposed & ~BIT(record)
    fi
}

inline note_commit(point, is_synced)
{
    check_loss(acknowledged, point);
    for (j : FIRST .. newest) {
        if
        :: EXTENDS(point, j) && kind[j] == NOTICE ->
            CHECK(recovery_counts_once_committed, HAS(recovered, j))
        :: HAS(path[point] & ~acknowledged, j) && (kind[j] == ENTRY || kind[j] == REMOVAL) ->
            acknowledge(j, is_synced)
        :: else
        fi
    }
    committed_list = last_removal[point]
}

/* A majority has synced that record while its epoch lasted. */
inline note_majority_sync(record)
{
    if
    :: kind[record] == NOTICE -> recovered = recovered | BIT(record)
    :: else ->
        acknowledged = acknowledged | exposed & path[record];
        exposed = exposed & ~path[record]
    fi
}

/*
 * A wiped member can give a recovery its majority below an epoch that it once promised. Both may
 * then go on, and what the recovery could not reach is not safe even in the other. Or the
 * recovery may never hear of an earlier one, whose members then dispute it as a rival.
 */
#define NEEDS_WIPED_VOTER(m) (recovers && !IS_MAJORITY(ayes & ~pastless, voters[log[m]]))
inline note_election(m)
{
    if
    :: NEEDS_WIPED_VOTER(m) && led >= BIT(epoch) ->
        may_fork = true;
        acknowledged = acknowledged & in_reach
    :: else -> may_fork = may_fork || NEEDS_WIPED_VOTER(m) && (recovered & ~path[theirs]) != 0
    fi
}
