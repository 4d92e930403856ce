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

/* Forgets a query that needs no leader, after a wait. Unless `answered`, it says why not. */
enum baton_code progress_end_query(struct baton *client, bool answered);

/* Goals. */
bool progress_settled(const struct baton *client);
bool progress_answered(const struct baton *client);

#endif
