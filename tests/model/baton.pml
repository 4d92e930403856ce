/* Baton's rules 1 to 9 among three members. README.md says what is modelled and what is not. */
#include "state.pml"
#include "properties.pml"
#include "rules.pml"
#include "faults.pml"

/* The skip is where a loop at the end of an action can break to. */
#define STEP(condition, action) d_step { condition -> action; skip }

/* What a member does, or suffers, by itself. */
#define SELF _pid
active [MEMBERS] proctype member()
{
    byte choice;
    do
    :: atomic {
           standing[SELF] == SOUND && promise[SELF] < EPOCHS;
           choice = promise[SELF] + 1;
           do
           :: choice < EPOCHS -> choice++
           :: break
           od;
           d_step {
               if
               :: MAY_CAMPAIGN(SELF, choice) -> campaign(SELF, choice)
               :: else
               fi;
               choice = 0
           }
       }
    :: STEP(MAY_LEAD(SELF), lead(SELF))
    :: STEP(MAY_APPEND(SELF), append(SELF))
    :: STEP(MAY_SYNC(SELF), sync_and_report(SELF))
    :: STEP(MAY_COMMIT(SELF), advance_commit(SELF))
    :: STEP(MAY_BEGIN_STALE_READ(SELF), stale_reader = SELF)
#ifdef KILLS
    :: STEP(MAY_FAIL, restart(SELF))
    :: STEP(MAY_FAIL, stop_cleanly(SELF))
#endif
#ifdef POWER_LOSSES
    /* The disk is as the last sync left it, or has got some way with the cut and copies since. */
    :: atomic {
           MAY_FAIL;
           choice = synced[SELF];
           do
           :: choice < LENGTH(ring[SELF]) -> choice++
           :: disk[SELF] = PREFIX(ring[SELF], choice); break
           :: break
           od;
           d_step { lose_power(SELF, disk[SELF]); choice = 0 }
       }
#endif
#ifdef WIPES
    :: STEP(MAY_FAIL && MAY_BE_WIPED(SELF), wipe(SELF))
#endif
    od
}

/* What a member does with one peer. There is a process for each ordered pair. */
#define NEAR (_pid % MEMBERS)
#define FAR ((_pid + _pid / MEMBERS) % MEMBERS)
active [MEMBERS * (MEMBERS - 1)] proctype link()
{
    do
    :: STEP(MAY_VOTE(NEAR, FAR), vote(NEAR, FAR))
    :: STEP(MAY_GRANT(NEAR, FAR), grant(NEAR, FAR))
    :: STEP(MAY_LAND(NEAR, FAR), land(NEAR, FAR))
    :: STEP(MAY_HEAR(NEAR, FAR), hear(NEAR, FAR))
    :: STEP(MAY_ANSWER_READ(NEAR, FAR), assert(reads_are_not_stale))
    od
}

active proctype watch()
{
    if
    :: ANY(HAS_TWO_WRITERS) -> assert(one_writer_per_ring)
    :: ANY(HAS_DIFFERING_FOLLOWER) -> assert(committed_prefixes_agree)
    :: ANY(WOULD_LOSE_ENTRY) -> assert(no_acknowledged_entry_lost)
    fi
}
