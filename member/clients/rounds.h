/*
 * Readers that follow the log are served in rounds, with a rest after each.
 *
 * Waking a reader costs as much as dozens of commits. So the rest grows with the crowd, and each
 * reader then gets many entries at once. It ends early if the writers leave the time unused.
 * Only a few are woken at a time, or they would keep the member itself from a processor.
 */
#ifndef BATON_MEMBER_CLIENTS_ROUNDS_H
#define BATON_MEMBER_CLIENTS_ROUNDS_H

#include "member/clients/session.h"

#define ROUND_ENDS 64

struct rounds {
    struct context *context;
    struct member_sessions *sessions;
    uint64_t due_ns;     /* for rounds_run() */
    uint64_t next_index; /* no reader that waits for a round wants an earlier entry */
    uint64_t oldest;     /* nor is any at an earlier position */
    uint64_t crowd;      /* about so many readers take part */
    uint64_t away;       /* have had their turn, and are expected back */
    uint64_t ended_ns;   /* when the latest round gave its last turn */
    uint64_t rested_ns;
    uint64_t busy_ns; /* when a writer or a returning reader was last seen */

    /* Recent commits, as of so many retractions. */
    struct log_point ends[ROUND_ENDS];
    uint64_t count;
    uint64_t retractions;
};

static inline bool rounds_have_crowd(const struct rounds *rounds)
{
    return rounds->crowd > 1;
}

/* Moves a session from SESSIONS_READING to SESSIONS_FOLLOWING. Its turn moves it back. */
void rounds_add(struct rounds *rounds, struct member_session *session);

/* A reader that has had a turn asks again. */
void rounds_on_return(struct rounds *rounds);

/* The commit has moved, or the leader has changed. Only while some are following. */
void rounds_on_news(struct rounds *rounds);

void rounds_run(struct rounds *rounds);

/* The latest committed point that is known to lie at or before `limit`, or else zeros. */
struct log_point rounds_point_before(const struct rounds *rounds, uint64_t limit);

#endif
