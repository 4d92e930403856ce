/*
 * Rules 10 and 12 among three members, and what a removal must wait for. As in members.pml, an
 * election is one step, and so is a grant. Here a member also has a disk and a commit point.
 */
#include "recovery_state.pml"
#include "recovery_properties.pml"
#include "recovery_rules.pml"

/* `left` is what the segments turn out to hold. */
inline lose_power(m, left)
{
    printf("%d loses power, and is back at record %d\n", m, left);
    power_losses++;
    withdraw(m);
    goal[m] = 0;
    invited[m] = false;
    disk[m] = left;
    log[m] = disk[m];
    believe_commit(m, commit[m]);
    commit[m] = (TOLD -> commit[m] : FIRST);
    standing[m] = (!DURABLE && standing[m] == SOUND -> RECOVERING : standing[m])
}

/* Or its folder is put back to a copy from the start, which leaves it a log to stand with. */
inline wipe(m)
{
    printf("%d is wiped\n", m);
    wipes++;
    withdraw(m);
    goal[m] = 0;
    invited[m] = false;
    promise[m] = 1;
    log[m] = FIRST;
    disk[m] = FIRST;
    commit[m] = FIRST;
    standing[m] = BLANK;
    pastless = pastless | BIT(m)
}

#define MAY_LOSE_POWER(m) (power_losses < POWER_LOSSES && standing[m] != FORKED)
#define SELF _pid
active [MEMBERS] proctype member()
{
    byte choice;
    do
    :: STEP(MAY_APPEND(SELF), append(SELF, ENTRY))
    :: STEP(MAY_CONFIRM(SELF), confirm(SELF))
    :: STEP(MAY_COMMIT(SELF), advance_commit(SELF))
    :: STEP(MAY_SYNC(SELF), sync(SELF))
    :: STEP(standing[SELF] == BLANK, hear_everybody(SELF))
    :: STEP(wipes < WIPES, wipe(SELF))
    /* The disk is as the last sync left it, or has got some way with the cut and copies since. */
    :: atomic {
           MAY_LOSE_POWER(SELF);
           choice = log[SELF];
           do
           :: !EXTENDS(disk[SELF], choice) -> choice = parent[choice]
           :: choice = disk[SELF]; break
           :: break
           od;
           d_step { lose_power(SELF, choice); choice = 0 }
       }
#ifdef FULL_DISK
    :: STEP(full_disks == 0, printf("the disk of %d is full\n", SELF); full_disks = BIT(SELF))
#endif
    od
}

/* What a leader does with one peer. There is a process for each ordered pair. */
#define NEAR (_pid % MEMBERS)
#define FAR ((_pid + _pid / MEMBERS) % MEMBERS)
active [MEMBERS * (MEMBERS - 1)] proctype link()
{
    do
    :: STEP(MAY_GRANT(FAR, NEAR), grant(FAR, NEAR))
    :: STEP(MAY_LAND(NEAR, FAR), land(NEAR, FAR))
    :: STEP(MAY_REMOVE(NEAR, FAR), remove(NEAR, FAR))
    od
}

/* As in any election, a removal that is in doubt asks for a majority of its own list too. */
#define KNOWS_NEWER_LIST(m, set)                                                                   \
    (EXTENDS(log[m], committed_list) && !IS_MAJORITY(set, voters[log[m]]))
#define MUST_BE_ABLE_TO_RECOVER(set)                                                               \
    (IS_MAJORITY((set) & ~pastless, voters[committed_list]) &&                                     \
     ((set) & THOSE(KNOWS_NEWER_LIST, set)) == 0)
/* A voter that then withheld its grant would end the recovery, each time that it was tried. */
#define WOULD_END_IT(m, candidate) (HAS(ayes, m) && WITHHOLDS_GRANT(m, theirs, commit[candidate]))
inline find_candidate(set)
{
    i = 0;
    do
    :: i == MEMBERS ->
        printf("the set %d cannot recover\n", set);
        assert(a_majority_can_recover);
        break
    :: i < MEMBERS && !HAS(set, i) -> i++
    :: else ->
        count_votes(i, set);
        if
        :: WINS(i, set) && THOSE(WOULD_END_IT, i) == 0 -> break
        :: else -> i++
        fi
    od
}

inline check_recoverable()
{
    recovers = true;
    for (k : 1 .. EVERYBODY) {
        if
        :: MUST_BE_ABLE_TO_RECOVER(k) -> find_candidate(k)
        :: else
        fi
    }
}

/* Elections that could neither be followed nor lose anything need no look. */
#define IS_WORTH_A_LOOK(m) (led != BIT(EPOCHS + 1) - 2 || (acknowledged & ~path[log[m]]) != 0)
#define IS_UNSOUND(m, set) (HAS(set, m) && standing[m] != SOUND)

/* Who can reach whom is chosen anew for each campaign. */
active proctype elections()
{
    byte candidate, reachable, skipped;
    do
    :: atomic {
           if
           :: IS_WORTH_A_LOOK(0) -> candidate = 0
           :: IS_WORTH_A_LOOK(1) -> candidate = 1
           :: IS_WORTH_A_LOOK(2) -> candidate = 2
           fi;
           if
           :: voters[log[candidate]] == BIT(candidate) -> reachable = BIT(candidate)
           :: reachable = BIT(candidate) | BIT((candidate + 1) % MEMBERS)
           :: reachable = BIT(candidate) | BIT((candidate + 2) % MEMBERS)
           :: THOSE(IS_UNSOUND, EVERYBODY) != 0 -> reachable = EVERYBODY
           fi;
           /* An epoch that is left free can be taken later, by members that never heard of this. */
           if
           :: skipped = 0
           :: wipes < WIPES -> skipped = 1
           fi;
           d_step {
               recovers = THOSE(IS_UNSOUND, reachable) != 0;
               campaign(candidate, reachable, skipped);
               candidate = 0;
               reachable = 0;
               skipped = 0
           }
       }
    :: STEP(power_losses + wipes > 0 && !may_fork, check_recoverable())
    od
}
