/* A lookup: terms from the leader if it needs them, and then an answer from any member. */
#include <inttypes.h>
#include <stdlib.h>

#include "client/keys/calls.h"
#include "client/progress.h"
#include "common/base/clock.h"
#include "common/wire/users.h"

_Static_assert(sizeof(struct machines_report) <= KV_MAX_ANSWER_BYTES &&
                   sizeof(struct users_report) <= KV_MAX_ANSWER_BYTES,
               "one buffer takes all");
_Static_assert(sizeof(struct request) + sizeof(struct lookup_terms) + KV_MAX_QUERY_BYTES <
                   SESSION_QUEUE_BYTES,
               "every query can be sent");

/* NULL unless it is one for the key store. */
static struct kv_query *query_of(const struct lookup_state *lookup)
{
    return lookup->request.lookup.subject == LOOKUP_KEYS ? (void *)(lookup->terms + 1) : NULL;
}

static enum baton_code make_room(struct baton *client)
{
    struct lookup_state *lookup = &client->lookup;
    if (lookup->terms == NULL)
        lookup->terms = malloc(sizeof *lookup->terms + KV_MAX_QUERY_BYTES);
    if (lookup->answer == NULL)
        lookup->answer = malloc(KV_MAX_ANSWER_BYTES);
    if (lookup->terms == NULL || lookup->answer == NULL)
        return handle_fail(client, BATON_NO_RESOURCES, "no room for a lookup");
    return BATON_OK;
}

static void ask_member(struct baton *client)
{
    struct lookup_state *lookup = &client->lookup;
    query_start(&client->session.query, lookup->request, lookup->terms, lookup->answer);
    lookup->stage = LOOKUP_ASKING;
    lookup->give_up_ns = BATON_FOREVER;
}

static void drop_sync(struct baton *client)
{
    if (!keys_lookup_is_syncing(client))
        return;
    progress_until(client, progress_settled, BATON_FOREVER);
    pipeline_pop(&client->session.pipeline);
}

static void begin(struct baton *client, const struct lookup_terms *terms,
                  enum lookup_subject subject, size_t query_bytes)
{
    struct lookup_state *lookup = &client->lookup;
    lookup->request = (struct request){
        .length = (uint32_t)(sizeof *terms + query_bytes),
        .kind = REQUEST_LOOKUP,
        .lookup.subject = subject,
    };
    lookup->has_own_terms = terms != NULL;
    lookup->stage = LOOKUP_UNSYNCED;
    *lookup->terms = terms != NULL ? *terms : *STALE_TERMS;
    if (terms != NULL)
        ask_member(client);
}

/* The one that is replaced must not be sent any more, since its payload is about to change. */
static enum baton_code clear(struct baton *client)
{
    struct query *query = &client->session.query;
    drop_sync(client);
    if (query->state == QUERY_SENT)
        query->replaces = true;
    query->state = QUERY_NONE;
    query->request.sequence++;
    client->lookup.stage = LOOKUP_IDLE;
    return make_room(client);
}

enum baton_code keys_lookup_start(struct baton *client, const struct lookup_terms *terms,
                                  struct kv_query query, struct kv_bounds bounds)
{
    enum baton_code code = clear(client);
    if (code != BATON_OK)
        return code;
    struct kv_encoder encoder = kv_encoder_of(client->lookup.terms + 1, KV_MAX_QUERY_BYTES);
    kv_encode_query(&encoder, query, bounds);
    if (encoder.overflowed)
        return keys_fail(client, KV_TOO_LARGE);
    begin(client, terms, LOOKUP_KEYS, encoder.length);
    return BATON_OK;
}

enum baton_code keys_lookup_start_report(struct baton *client, const struct lookup_terms *terms,
                                         enum lookup_subject subject)
{
    enum baton_code code = clear(client);
    if (code == BATON_OK)
        begin(client, terms, subject, 0);
    return code;
}

void keys_lookup_cancel(struct baton *client)
{
    struct query *query = &client->session.query;
    drop_sync(client);
    if (query->replaces)
        query->state = QUERY_SENT;
    session_cancel_query(&client->session);
    client->lookup.stage = LOOKUP_IDLE;
}

static bool settles(struct baton *client, uint64_t until_ns)
{
    return progress_settled(client) ||
           progress_until(client, progress_settled, time_left(until_ns, clock_now_ns()));
}

/* It first waits for the commands that this handle has in flight, since the leader would not. */
static enum baton_code ask_leader(struct baton *client, uint64_t until_ns)
{
    if (!settles(client, until_ns))
        return BATON_AGAIN;
    struct request request = {.kind = REQUEST_KEYS, .keys.question = KEYS_SYNC};
    if (query_of(&client->lookup) == NULL)
        request = (struct request){.kind = REQUEST_MACHINE, .machine.step = MACHINE_SYNC};
    session_submit(&client->session, handle_prepare(client, request, NULL));
    client->lookup.stage = LOOKUP_SYNCING;
    return BATON_OK;
}

/* A watch's place may now be that of other changes, so it is made to meet the compaction. */
static bool survives_recovery(struct kv_query *query)
{
    if (query->kind == KV_QUERY_WATCH) {
        query->flags &= (uint16_t)~KV_CONTINUES;
        query->step = 0;
    }
    return (query->flags & KV_CONTINUES) == 0;
}

static enum baton_code take_terms(struct baton *client, uint64_t until_ns)
{
    struct lookup_state *lookup = &client->lookup;
    if (!settles(client, until_ns))
        return BATON_AGAIN;
    const struct operation *operation = pipeline_pop(&client->session.pipeline);
    const struct reply *outcome = &operation->outcome;
    if (outcome->status != REPLY_OK)
        return keys_outcome(client, operation);

    struct kv_query *query = query_of(lookup);
    struct lineage before = lookup->terms->lineage;
    if (lookup->has_own_terms && before.cluster_id != outcome->lineage.cluster_id)
        return handle_fail(client, BATON_LOG_REPLACED,
                           "another cluster answers now, so what was read no longer holds");
    if (lookup->has_own_terms && before.era != outcome->lineage.era && query != NULL &&
        !survives_recovery(query))
        return handle_fail(client, BATON_LOG_REPLACED,
                           "a recovery or a restore came before all was read: read again");
    *lookup->terms = (struct lookup_terms){.lineage = outcome->lineage, .position = outcome->value};
    ask_member(client);
    return BATON_OK;
}

static bool waits_for_change(const struct kv_query *query)
{
    if (query == NULL || (query->flags & KV_NO_WAIT) != 0)
        return false;
    return (query->kind == KV_QUERY_WATCH && query->revision != 0) ||
           (query->kind == KV_QUERY_HOLDER && query->number != 0);
}

static enum baton_code check_answer(struct baton *client)
{
    const struct query *asked = &client->session.query;
    const struct kv_query *query = query_of(&client->lookup);
    const struct kv_answer *answer = keys_answer(client);
    if (client->lookup.terms->lineage.cluster_id == 0)
        client->lookup.terms->lineage = asked->reply.lineage;
    if (query == NULL)
        return BATON_OK;
    if (!kv_answer_is_whole(answer, asked->reply.length, query->kind))
        return handle_explain(client, BATON_UNAVAILABLE,
                              (struct failure){CAUSE_GARBLED, asked->member});
    if (answer->code == KV_COMPACTED)
        return handle_fail(client, BATON_COMPACTED, "the oldest revision that is kept is %" PRId64,
                           answer->compacted);
    if (answer->code == KV_FUTURE_REVISION)
        return handle_fail(client, BATON_FUTURE_REVISION, "the latest revision is %" PRId64,
                           answer->latest);
    return answer->code == KV_OK ? BATON_OK : keys_fail(client, answer->code);
}

static enum baton_code leave_forked(struct baton *client)
{
    struct route *route = &client->session.route;
    int member = client->session.query.member;
    route->shunned |= member_bit(member);
    route_rank(route, clock_now_ns());
    if (route->best == NULL || has_member(route->shunned, route->best->member))
        return handle_explain(client, BATON_FORKED, (struct failure){CAUSE_FORKED, member});
    ask_member(client);
    return BATON_OK;
}

static enum baton_code take_answer(struct baton *client, uint64_t until_ns)
{
    struct lookup_state *lookup = &client->lookup;
    const struct query *asked = &client->session.query;
    struct patience patience = {
        .open_ended = waits_for_change(query_of(lookup)),
        .needs_leader = lookup->terms->position != 0 || lookup->terms->revision != 0,
    };
    enum baton_code code = progress_await_query(client, patience, &lookup->give_up_ns, until_ns);
    client->awaits_entries = false;
    if (code != BATON_OK)
        return code;
    switch (asked->reply.status) {
    case REPLY_OK:
        lookup->stage = LOOKUP_IDLE;
        return check_answer(client);
    case REPLY_OUTDATED:
        lookup->stage = LOOKUP_UNSYNCED;
        return BATON_OK;
    case REPLY_FORKED:
        return leave_forked(client);
    case REPLY_INVALID:
        return keys_fail_old_member(client, asked->member);
    default:
        return keys_outcome(client, &(struct operation){.outcome = asked->reply,
                                                        .failure = {CAUSE_REFUSED, asked->member}});
    }
}

enum baton_code keys_lookup_wait(struct baton *client, uint64_t wait_ns)
{
    struct lookup_state *lookup = &client->lookup;
    uint64_t until_ns = wait_ns == BATON_FOREVER ? wait_ns : time_after(clock_now_ns(), wait_ns);
    enum baton_code code = BATON_OK;
    while (code == BATON_OK && lookup->stage != LOOKUP_IDLE) {
        if (lookup->stage == LOOKUP_UNSYNCED)
            code = ask_leader(client, until_ns);
        else if (lookup->stage == LOOKUP_SYNCING)
            code = take_terms(client, until_ns);
        else
            code = take_answer(client, until_ns);
    }
    if (code != BATON_AGAIN)
        lookup->stage = LOOKUP_IDLE;
    return code;
}

enum baton_code keys_lookup(struct baton *client, const struct lookup_terms *terms,
                            struct kv_query query, struct kv_bounds bounds)
{
    enum baton_code code = keys_lookup_start(client, terms, query, bounds);
    return code == BATON_OK ? keys_lookup_wait(client, BATON_FOREVER) : code;
}
