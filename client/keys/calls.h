/*
 * What the calls on keys, leases, locks and machines are made of. The handle must be open, and
 * every failure sets its message.
 */
#ifndef BATON_CLIENT_KEYS_CALLS_H
#define BATON_CLIENT_KEYS_CALLS_H

#include "client/handle.h"
#include "common/wire/kv_encode.h"

/* The public code for the store's. */
enum baton_code keys_fail(struct baton *client, enum kv_code code);

/* The same for a REPLY_INVALID to a request that came with the key store. */
enum baton_code keys_fail_old_member(struct baton *client, int member);

/* Leader requests */

/*
 * The code for a settled REQUEST_COMMAND or REQUEST_KEYS, its verdict included. Only after
 * BATON_OUTCOME_UNKNOWN may a failed command have been applied. One that ran out of time otherwise
 * is BATON_NOT_APPENDED.
 */
enum baton_code keys_outcome(struct baton *client, const struct operation *operation);

/* Both wait for the answer, and give it on success unless `outcome` is NULL. */
enum baton_code keys_command(struct baton *client, const void *command, size_t length,
                             struct reply *outcome);
enum baton_code keys_ask(struct baton *client, enum keys_question question, int64_t lease,
                         struct reply *outcome);

/* Gives a random, positive id for a new lease. */
enum baton_code keys_draw_lease(struct baton *client, int64_t *lease);

/* Gives terms under which a lookup sees every command that was acknowledged before this call. */
enum baton_code keys_sync(struct baton *client, struct lookup_terms *terms);

/* Terms under which a lookup sees the command that had this outcome. */
static inline struct lookup_terms keys_terms_after(const struct reply *outcome)
{
    return (struct lookup_terms){.lineage = outcome->lineage, .revision = (int64_t)outcome->value};
}

#define STALE_TERMS (&(const struct lookup_terms){0})

/*
 * Lookups. A handle has one at a time, and a new one replaces it. It moves from member to member.
 *
 * With NULL for `terms` it is linearizable: it first asks the leader for them. It does so too if
 * the log's lineage has changed, and then goes on under the new terms. But if it was given terms,
 * and either the cluster is a new one or a read has KV_CONTINUES, it ends in BATON_LOG_REPLACED.
 *
 * While it asks the leader, which keys_lookup_is_syncing() tells, submit no other leader request.
 */

/* Copies its arguments, which may lie in the latest answer. */
enum baton_code keys_lookup_start(struct baton *client, const struct lookup_terms *terms,
                                  struct kv_query query, struct kv_bounds bounds);

/* For a subject that takes no query. The answer is its report. */
enum baton_code keys_lookup_start_report(struct baton *client, const struct lookup_terms *terms,
                                         enum lookup_subject subject);

/*
 * BATON_AGAIN says that `wait_ns` passed first, and leaves the handle's descriptor armed. Any other
 * code ends the lookup. It fails after the handle's timeout; a query that waits for a change does
 * so only once it has had no member for that long or, unless it is stale, no leader.
 */
enum baton_code keys_lookup_wait(struct baton *client, uint64_t wait_ns);

/* Starts one and waits for it. */
enum baton_code keys_lookup(struct baton *client, const struct lookup_terms *terms,
                            struct kv_query query, struct kv_bounds bounds);

/* Before a query of another kind, such as for the status. It may cost the link to the member. */
void keys_lookup_cancel(struct baton *client);

static inline bool keys_lookup_is_open(const struct baton *client)
{
    return client->lookup.stage != LOOKUP_IDLE;
}

static inline bool keys_lookup_is_syncing(const struct baton *client)
{
    return client->lookup.stage == LOOKUP_SYNCING;
}

/* Whether an open one lacks nothing but a change to answer with, so that its time does not run. */
static inline bool keys_lookup_is_unhindered(const struct baton *client)
{
    return client->lookup.stage == LOOKUP_ASKING && client->lookup.give_up_ns == BATON_FOREVER;
}

/*
 * After BATON_OK it is whole. It is there too after a code that the store gave, such as
 * BATON_COMPACTED. It lasts until the next lookup is waited for.
 */
static inline const struct kv_answer *keys_answer(const struct baton *client)
{
    return client->lookup.answer;
}

/* Those of the latest answer, with its lineage: for a lookup that goes on from it. */
static inline struct lookup_terms keys_terms(const struct baton *client)
{
    return *client->lookup.terms;
}

#endif
