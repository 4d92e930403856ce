/* Queries to this member's key store, on a call's behalf. None waits for a change. */
#ifndef BATON_PORTS_ETCD_SEARCH_H
#define BATON_PORTS_ETCD_SEARCH_H

#include "common/wire/kv_encode.h"
#include "common/wire/request.h"
#include "ports/etcd/call.h"
#include "session/kv_pager.h"
#include "session/pipeline.h"

enum freshness {
    FRESH_AS_TOLD, /* it sees what this member's clients have been told, as long as it has a leader
                    */
    FRESH_AS_SYNCED, /* it sees all that had been acknowledged when it began */
    FRESH_AS_TERMS,  /* the member may have to catch up with `terms` */
    FRESH_AS_BEFORE, /* it goes on from an answer, which has set this */
};

/* Its owner fills in the first five fields, and zeroes the rest. It lies in the call's arena. */
struct search {
    struct call *call;
    /* Only with a whole answer, which lasts for this call. Any other end finishes the call. */
    void (*answered)(struct search *search, const struct kv_answer *answer);
    enum freshness freshness;
    struct kv_query query;
    struct kv_bounds bounds;

    struct lookup_terms terms;
    bool outlasts_call; /* it is answered even if the call has ended */
    bool is_served;
    uint64_t since_ms;
    struct queue_of_user *queue; /* NULL unless it is open */
    struct lane *lane;
    TAILQ_ENTRY(search) siblings;
};

void searches_open(void);
void searches_tick(void);
void searches_close(void); /* once all calls have ended */

/* It is dropped if the call ends. At most one of a call's is FRESH_AS_SYNCED at a time. */
void search_start(struct search *search);

/* Not for FRESH_AS_SYNCED. Fine if it is not open. */
void search_cancel(struct search *search);

static inline bool search_is_open(const struct search *search)
{
    return search->queue != NULL;
}

/* Has it see what that command did. */
void search_follow(struct search *search, const struct operation *command);

/* Starts it for the pager's next page. */
void search_page(struct search *search, const struct kv_pager *pager);

/* Gives the pager its page. False if that is a failure, which has finished the call. */
bool search_turn_page(struct search *search, struct kv_pager *pager,
                      const struct kv_answer *answer);

/* A search of its own, for the store's revision and its kv_summary. */
void search_summary(struct call *call, enum freshness freshness,
                    void (*answered)(struct search *search, const struct kv_answer *answer));

/* Answers with a Done, once this member has all that has been acknowledged. */
void search_conclude(struct call *call);

#endif
