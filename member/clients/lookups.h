/* Answers lookups from this member's own key store, registry and users, once those are ready. */
#ifndef BATON_MEMBER_CLIENTS_LOOKUPS_H
#define BATON_MEMBER_CLIENTS_LOOKUPS_H

#include "member/clients/session.h"
#include "member/machines/applier.h"
#include "member/users/gate.h"

/*
 * Those that wait for a change are looked at together, with a rest after each pass. It grows with
 * their number, and with how many were woken, so they take a bounded share of the thread.
 */
struct lookups {
    struct context *context;
    struct member_sessions *sessions;
    struct applier *applier;
    const struct users_gate *gate;
    uint64_t changes; /* the applier's, at the latest pass */
    uint64_t progress;
    uint64_t rested_ns;
    uint64_t due_ns; /* for lookups_tend() */
    size_t turn;
};

void lookups_begin(struct lookups *lookups, struct member_session *session,
                   const struct request *request, struct slice payload);

/* After the applier. True if there is more to do at once. */
bool lookups_tend(struct lookups *lookups);

/* After news of the cluster: tells those that wait if they can no longer do so. */
void lookups_review(struct lookups *lookups);

static inline bool lookups_wait(const struct lookups *lookups)
{
    return lookups->sessions->sets[SESSIONS_BEHIND].count > 0 ||
           lookups->sessions->sets[SESSIONS_WATCHING].count > 0;
}

#endif
