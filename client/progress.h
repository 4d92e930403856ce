/* Drives a handle's session: gives it the time, serves its sockets, and spins or sleeps. */
#ifndef BATON_CLIENT_PROGRESS_H
#define BATON_CLIENT_PROGRESS_H

#include "client/handle.h"

typedef bool progress_goal(const struct baton *client);

/* Sends newly added leader requests, if a member can take them now. */
void progress_flush(struct baton *client);

/*
 * Works until the goal is reached or `wait_ns` has passed, and says which. Leader requests settle
 * by their deadlines, so waiting for one always ends. If the wait does pass, the event descriptor
 * is left armed.
 */
bool progress_until(struct baton *client, progress_goal *goal, uint64_t wait_ns);

/* Serves the sockets, and does all that can be done without waiting. */
void progress_look(struct baton *client);

/* With nothing in flight: keeps the event descriptor from staying readable. */
void progress_rest(struct baton *client);

/* An `open_ended` query may take for ever: its time runs only while it lacks what it needs. */
struct patience {
    bool open_ended;
    bool needs_leader; /* and not just a member that is not frozen */
};

/*
 * Waits for the query's answer, or says BATON_AGAIN at `until_ns`, or gives the query up.
 * `*give_up_ns` is BATON_FOREVER for a new query, and is kept from call to call.
 */
enum baton_code progress_await_query(struct baton *client, struct patience patience,
                                     uint64_t *give_up_ns, uint64_t until_ns);

/* Forgets a query that needs no leader, after a wait. Unless `answered`, it says why not. */
enum baton_code progress_end_query(struct baton *client, bool answered);

/* Goals. */
bool progress_settled(const struct baton *client);
bool progress_answered(const struct baton *client);

#endif
