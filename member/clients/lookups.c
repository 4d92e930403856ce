#include "member/clients/lookups.h"

#include "common/base/mutation.h"
#include "consensus/lineage.h"

#define REST_PER_WATCHER_NS 500
#define REST_PER_WAKING_NS (20 * MICROSECOND)

static void move_to(struct member_session *session, enum session_set set)
{
    session_leave(session, SESSIONS_LOOKING);
    session_leave(session, SESSIONS_BEHIND);
    session_leave(session, SESSIONS_WATCHING);
    session_join(session, set);
}

static void answer(const struct lookups *lookups, struct member_session *session,
                   enum reply_status status, struct slice payload)
{
    struct reply reply = {.length = (uint32_t)slice_length(payload),
                          .kind = REPLY_LOOKUP,
                          .status = status,
                          .tag = session->lookup.tag,
                          .lineage = lineage_of(lookups->context->log)};
    session_reply_with(session, &reply, payload);
    session_end_lookup(session);
    move_to(session, SESSIONS_UNPUBLISHED);
    session_on_doorbell(session);
}

static void refuse(const struct lookups *lookups, struct member_session *session,
                   enum reply_status status)
{
    answer(lookups, session, status, slice_of(NULL, 0));
}

void lookups_begin(struct lookups *lookups, struct member_session *session,
                   const struct request *request, struct slice payload)
{
    struct context *context = lookups->context;
    struct lookup_request *lookup = &session->lookup;
    size_t length = slice_length(payload);
    session_end_lookup(session);
    *lookup = (struct lookup_request){.subject = request->lookup.subject, .tag = request->sequence};
    if (length < sizeof lookup->terms || lookup->subject < LOOKUP_KEYS ||
        lookup->subject > LOOKUP_USERS) {
        refuse(lookups, session, REPLY_INVALID);
        return;
    }
    slice_copy(&lookup->terms, slice_part(payload, 0, sizeof lookup->terms));
    if (request->lookup.subject == LOOKUP_KEYS)
        lookup->search =
            kv_search_new(slice_part(payload, sizeof lookup->terms, length - sizeof lookup->terms));
    move_to(session, SESSIONS_LOOKING);
    context_ready(context, WORK_KEYS | (replica_follow(context->replica) ? WORK_COPY : 0));
}

/* Whether this log is the one that the lookup is for; REPLY_RETRY while it cannot tell. */
static enum reply_status judge_log(const struct lookups *lookups,
                                   const struct lookup_request *lookup)
{
    const struct context *context = lookups->context;
    if (!replica_may_serve(context->replica) || context->is_halted)
        return REPLY_FORKED;
    if (lookup->has_begun && lookup->generation != lookups->applier->generation)
        return REPLY_OUTDATED;
    if (context->log->commit.position == 0 ||
        (log_lacks_registry(context->log) && !MUTATED("lookup-without-registry")))
        return REPLY_RETRY;
    enum reply_status verdict =
        lineage_judge(context->log, context->leader_epoch,
                      &(struct read_terms){.lineage = lookup->terms.lineage});
    bool is_behind =
        context->log->commit.position < lookup->terms.position && !MUTATED("lookup-is-stale");
    return verdict == REPLY_OK && is_behind ? REPLY_RETRY : verdict;
}

static bool store_has_terms(const struct applier *applier, const struct lookup_terms *terms)
{
    return applier_has(applier, MUTATED("lookup-is-stale") ? 0 : terms->position) &&
           kv_revision(applier->kv) >= terms->revision;
}

static void report_machines(const struct lookups *lookups, struct member_session *session)
{
    const struct log *log = lookups->context->log;
    struct machines_report report = {log->first, log->commit, log_oldest_index(log),
                                     *log_committed_registry(log)};
    answer(lookups, session, REPLY_OK, slice_of(&report, sizeof report));
}

static void report_users(const struct lookups *lookups, struct member_session *session)
{
    const struct users *users = users_table_loaded(lookups->gate->table);
    if (users == NULL) {
        if (users_table_is_lost(lookups->gate->table))
            refuse(lookups, session, REPLY_DAMAGED);
        else
            move_to(session, SESSIONS_BEHIND);
        return;
    }
    struct users_report report = {
        users->count, .lagging = users_gate_lagging(lookups->gate, session->lookup.terms.position)};
    for (size_t i = 0; i < users->count; i++) {
        memcpy(report.at[i].name, users->at[i].name, USER_NAME_BYTES);
        report.at[i].role = users->at[i].role;
    }
    answer(lookups, session, REPLY_OK, slice_of(&report, sizeof report));
}

static void search(struct lookups *lookups, struct member_session *session, uint64_t *budget)
{
    struct lookup_request *lookup = &session->lookup;
    struct applier *applier = lookups->applier;
    uint64_t now_ns = lookups->context->now_ns;
    lookup->has_begun = true;
    lookup->generation = applier->generation;
    enum kv_progress progress = kv_search_run(applier->kv, lookup->search, now_ns, budget);
    if (progress == KV_WAITING) {
        lookup->has_waited = true;
        move_to(session, SESSIONS_WATCHING);
    } else if (progress == KV_ANSWERED) {
        if (lookup->has_waited)
            lookups->rested_ns = max_u64(lookups->rested_ns, now_ns) + REST_PER_WAKING_NS;
        answer(lookups, session, REPLY_OK, kv_search_answer(lookup->search));
    }
}

static void serve(struct lookups *lookups, struct member_session *session, uint64_t *budget)
{
    const struct lookup_request *lookup = &session->lookup;
    enum reply_status verdict = judge_log(lookups, lookup);
    bool is_ours = verdict == REPLY_OK;
    if (!is_ours && verdict != REPLY_RETRY)
        refuse(lookups, session, verdict);
    else if (is_ours && lookup->subject == LOOKUP_USERS)
        report_users(lookups, session);
    else if (is_ours && lookup->search == NULL)
        report_machines(lookups, session);
    else if (is_ours && store_has_terms(lookups->applier, &lookup->terms))
        search(lookups, session, budget);
    else
        move_to(session, SESSIONS_BEHIND);
}

static void wake_set(struct lookups *lookups, enum session_set set)
{
    FOR_SESSIONS (session, lookups->sessions, set)
        move_to(session, SESSIONS_LOOKING);
}

void lookups_review(struct lookups *lookups)
{
    wake_set(lookups, SESSIONS_BEHIND);
    FOR_SESSIONS (session, lookups->sessions, SESSIONS_WATCHING) {
        if (judge_log(lookups, &session->lookup) != REPLY_OK)
            move_to(session, SESSIONS_LOOKING);
    }
}

static void wake_watchers(struct lookups *lookups)
{
    const struct context *context = lookups->context;
    size_t watchers = lookups->sessions->sets[SESSIONS_WATCHING].count;
    if (watchers > 0 && lookups->changes != lookups->applier->changes &&
        context->now_ns < lookups->rested_ns) {
        lookups->due_ns = lookups->rested_ns;
    } else if (lookups->changes != lookups->applier->changes) {
        lookups->changes = lookups->applier->changes;
        lookups->rested_ns = context->now_ns + watchers * REST_PER_WATCHER_NS;
        wake_set(lookups, SESSIONS_WATCHING);
    }
}

bool lookups_tend(struct lookups *lookups)
{
    const struct member_sessions *sessions = lookups->sessions;
    lookups->due_ns = UINT64_MAX;
    if (lookups->progress != applier_progress(lookups->applier))
        wake_set(lookups, SESSIONS_BEHIND);
    lookups->progress = applier_progress(lookups->applier);
    wake_watchers(lookups);
    /* In turns, so that a long search starves no other. */
    for (uint64_t budget = KEYS_BUDGET; budget > 0 && sessions->sets[SESSIONS_LOOKING].count > 0;) {
        size_t place = lookups->turn++ % sessions->sets[SESSIONS_LOOKING].count;
        serve(lookups, sessions->sets[SESSIONS_LOOKING].at[place], &budget);
        budget -= budget > 0;
    }
    if (lookups_wait(lookups) && lookups->due_ns == UINT64_MAX)
        replica_await_commit(lookups->context->replica);
    return sessions->sets[SESSIONS_LOOKING].count > 0;
}
