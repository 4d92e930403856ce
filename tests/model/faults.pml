/* Faults, each with the start-up that follows it. A member that stays down just takes no step. */

#define MAY_FAIL (faults < FAULTS)

/* Grants and messages die with the process. A leader asks again at once, naming its tail then. */
inline restart(m)
{
    printf("%d restarts, %e, with log %o and promise %d\n", m, standing[m], ring[m], promise[m]);
    faults++;
    withdraw(m);
    goal[m] = 0;
    heard[m] = 0;
    saw_past[m] = false;
    ballot_epoch[m] = 0;
    for (i : 0 .. MEMBERS - 1) {
        named_tail[LINK(m, i)] = 0;
        named_tail[LINK(i, m)] = (role[i] == LEADER -> tail[i] : 0)
    }
    drop_dead_requests(m)
}

/* The ring may be gone afterwards, but nothing was only there, and the promise is exact. */
inline stop_cleanly(m)
{
    sync(m);
    restart(m)
}

/* `left` is what the segments turn out to hold. */
inline lose_power(m, left)
{
    ring[m] = left;
    sync(m);
#ifdef BREAK_FORGET_PROMISE
    promise[m] = LAST_EPOCH(ring[m]);
#else
    promise[m] = ceiling[m];
#endif
    standing[m] = (!DURABLE && standing[m] == SOUND -> RECOVERING : standing[m]);
    restart(m)
}

/* Two members that are wiped at once can both forget a promise, and no rule can make up for it. */
#define IS_BLANK_PEER(peer, m) (peer != m && standing[peer] == BLANK)
#define MAY_BE_WIPED(m) (!wiped || THOSE(IS_BLANK_PEER, m) == 0)
inline wipe(m)
{
    wiped = true;
    ring[m] = 0;
    sync(m);
    promise[m] = 0;
    ceiling[m] = 0;
    standing[m] = BLANK;
    restart(m)
}
