/*
 * An operator's calls, which set work going and need no leader: verify, recover, inject a fault,
 * and rotate the secret.
 */
#include <inttypes.h>

#include "client/progress.h"
#include "common/base/clock.h"
#include "common/base/text.h"
#include "common/wire/fault.h"

#define PULSE_CHECK_NS (100 * MILLISECOND)
#define CATCH_UP_POLL_NS (2 * MILLISECOND)

_Static_assert((int)BATON_FINDING_UNREACHABLE == VERIFY_UNREACHABLE &&
                   (int)BATON_FINDING_GOOD == VERIFY_GOOD &&
                   (int)BATON_FINDING_DAMAGED == VERIFY_DAMAGED &&
                   (int)BATON_FINDING_DIFFERS == VERIFY_DIFFERS &&
                   (int)BATON_FINDING_BEHIND == VERIFY_BEHIND &&
                   (int)BATON_FINDING_BUSY == VERIFY_BUSY,
               "findings pass through unchanged");

_Static_assert((int)BATON_FAULT_NONE == INJECT_NONE && (int)BATON_FAULT_KILL == INJECT_KILL &&
                   (int)BATON_FAULT_FREEZE == INJECT_FREEZE &&
                   (int)BATON_FAULT_ISOLATE == INJECT_ISOLATE,
               "faults pass through unchanged");

const char *baton_finding_text(enum baton_finding finding)
{
    static const char *const texts[] = {
        [BATON_FINDING_UNREACHABLE] = "unreachable", [BATON_FINDING_GOOD] = "good",
        [BATON_FINDING_DAMAGED] = "damaged",         [BATON_FINDING_DIFFERS] = "differs",
        [BATON_FINDING_BEHIND] = "behind",           [BATON_FINDING_BUSY] = "busy",
    };
    return (size_t)finding < sizeof texts / sizeof *texts ? texts[finding] : "unrecognised";
}

static bool query_is_over(const struct baton *client)
{
    return client->session.query.state == QUERY_ANSWERED ||
           client->session.query.state == QUERY_LOST;
}

/* Waits for `wait_ns` at most, and for no more than the timeout after the member's last pulse. */
static void await_query(struct baton *client, uint64_t wait_ns)
{
    uint64_t now_ns = clock_now_ns();
    uint64_t until_ns = time_after(now_ns, wait_ns);
    uint64_t heard_ns = now_ns;
    while (!progress_until(client, query_is_over, min_u64(until_ns - now_ns, PULSE_CHECK_NS))) {
        const struct link *link = client->session.route.current;
        if (link != NULL)
            heard_ns = max_u64(heard_ns, link->pulse_changed_ns);
        now_ns = clock_now_ns();
        if (now_ns >= min_u64(until_ns, time_after(heard_ns, client->session.timeout_ns)))
            return;
    }
}

/* Gives `unanswered` if a member got the query and left it at that. */
static enum baton_code run_query(struct baton *client, struct request request, void *answer,
                                 uint64_t wait_ns, enum baton_code unanswered)
{
    query_start(&client->session.query, request, NULL, answer);
    await_query(client, wait_ns);
    enum query_state state = client->session.query.state;
    if (state == QUERY_ANSWERED || state == QUERY_WANTED)
        return progress_end_query(client, state == QUERY_ANSWERED);
    struct failure failure = client->session.query.loss;
    if (state == QUERY_SENT) {
        const struct link *link = client->session.route.current;
        failure = (struct failure){link->silent ? CAUSE_FROZEN : CAUSE_NO_ANSWER, link->member};
    }
    session_cancel_query(&client->session);
    return handle_explain(client, unanswered, failure);
}

static uint64_t own_commit(const struct baton_status *status)
{
    for (size_t i = 0; i < status->member_count; i++) {
        if (status->members[i]->index == status->node)
            return status->members[i]->commit;
    }
    return 0;
}

/* Logs are compared up to the asking member's commit, so that should cover all acknowledged. */
static enum baton_code catch_up(struct baton *client)
{
    const struct baton_status *status;
    uint64_t commit;
    enum baton_code code = baton_get_status(client, &status);
    if (code != BATON_OK || status->leader == BATON_NOBODY ||
        baton_barrier(client, &commit) != BATON_OK)
        return code;
    uint64_t until_ns = time_after(clock_now_ns(), client->session.timeout_ns);
    while ((code = baton_get_status(client, &status)) == BATON_OK && own_commit(status) < commit) {
        if (clock_now_ns() >= until_ns)
            return handle_fail(client, BATON_TIMED_OUT,
                               "member %d is still at entry %" PRIu64 " of %" PRIu64
                               ": ask another member",
                               status->node, own_commit(status), commit);
        dialer_sleep(&client->dialer, CATCH_UP_POLL_NS);
    }
    return code;
}

static void present(struct verification_view *view, int node)
{
    const struct verify_report *report = &view->report;
    for (size_t i = 0; i < report->member_count; i++) {
        const struct member_verdict *verdict = &report->members[i];
        view->members[i] = (struct baton_verdict){
            .index = verdict->index,
            .finding = (enum baton_finding)verdict->state,
            .first = verdict->first,
            .checked = verdict->checked,
            .mended = verdict->mended,
        };
        view->member_list[i] = &view->members[i];
    }
    view->verification = (struct baton_verification){
        .node = node,
        .through = report->through,
        .member_count = report->member_count,
        .members = view->member_list,
    };
}

enum baton_code baton_verify(struct baton *client, uint64_t wait_ns,
                             const struct baton_verification **verification)
{
    if (!handle_is_open(client))
        return BATON_INVALID;
    if (verification == NULL)
        return handle_fail(client, BATON_INVALID, "there is nowhere to put the verdicts");
    /* The pass holds the handle to one member, where submitted appends might be stranded. */
    progress_until(client, progress_settled, BATON_FOREVER);
    enum baton_code code = catch_up(client);
    if (code != BATON_OK)
        return code;

    code = run_query(client, (struct request){.kind = REQUEST_VERIFY}, &client->verdicts.report,
                     wait_ns, BATON_TIMED_OUT);
    if (code != BATON_OK)
        return code;
    if (client->session.query.reply.status == REPLY_UNAVAILABLE)
        return handle_fail(client, BATON_UNAVAILABLE,
                           "member %d is already verifying the log for another client",
                           client->session.query.member);
    present(&client->verdicts, client->session.query.member);
    *verification = &client->verdicts.verification;
    return BATON_OK;
}

static enum baton_code request_recovery(struct baton *client, struct recover_body body, int *source)
{
    if (!handle_is_open(client))
        return BATON_INVALID;
    struct request request = {.kind = REQUEST_RECOVER, .recover = body};
    enum baton_code code = run_query(client, request, NULL, client->session.timeout_ns,
                                     body.start ? BATON_OUTCOME_UNKNOWN : BATON_TIMED_OUT);
    if (code != BATON_OK)
        return code;
    const struct reply *reply = &client->session.query.reply;
    if (reply->status == REPLY_INVALID)
        return handle_fail(client, BATON_NOT_NEEDED,
                           "the cluster has a leader, or can get one without a recovery");
    if (reply->status == REPLY_UNAVAILABLE)
        return handle_fail(client, BATON_NO_MAJORITY,
                           "member %d reaches too few members to recover: start more of them",
                           client->session.query.member);
    if (reply->status == REPLY_REFUSED)
        return handle_fail(client, BATON_NO_MAJORITY,
                           "the cluster does not list member %d: recover on one that it lists",
                           client->session.query.member);
    if (reply->status == REPLY_DAMAGED) {
        /* The code's own text speaks of an entry. */
        error_set(&client->message,
                  "not recovered: member %d has the newest entries, but was still catching up, and "
                  "lacks the snapshots of the keys and machines. Start any members that are down. "
                  "Or, to recover an older whole log, stop that member, move its data folder away, "
                  "and start it again",
                  (int)reply->value);
        return BATON_DAMAGED;
    }
    if (source != NULL)
        *source = (int)reply->value;
    return BATON_OK;
}

enum baton_code baton_plan_recovery(struct baton *client, int *source)
{
    return request_recovery(client, (struct recover_body){0}, source);
}

/* The caller has decided by the latest status that it got, so no less than that must be kept. */
enum baton_code baton_recover(struct baton *client, int *source)
{
    if (!handle_is_open(client))
        return BATON_INVALID;
    const struct baton_status *shown = &client->view.status;
    int planned = NO_MEMBER;
    enum baton_code code =
        shown->member_count > 0 ? baton_plan_recovery(client, &planned) : BATON_OK;
    struct recover_body body = {.start = 1};
    for (size_t i = 0; i < shown->member_count; i++) {
        if (shown->members[i]->index == planned &&
            shown->members[i]->role != BATON_ROLE_UNREACHABLE)
            body.shown_last = shown->members[i]->last;
    }
    return code == BATON_OK ? request_recovery(client, body, source) : code;
}

enum baton_code baton_inject_fault(struct baton *client, enum baton_fault fault,
                                   uint64_t duration_ns)
{
    if (!handle_is_open(client))
        return BATON_INVALID;
    if ((unsigned)fault > BATON_FAULT_ISOLATE)
        return handle_fail(client, BATON_INVALID, "there is no fault %d", (int)fault);
    if (duration_ns > MAX_FAULT_NS)
        return handle_fail(client, BATON_INVALID, "a fault lasts at most %d seconds",
                           MAX_FAULT_SECONDS);
    if (client->dialer.pinned == NO_MEMBER)
        return handle_fail(client, BATON_INVALID,
                           "a fault needs a handle that is pinned to the member to suffer it");

    struct request request = {.kind = REQUEST_FAULT,
                              .fault = {.duration_ns = duration_ns, .injection = fault}};
    enum baton_code code =
        run_query(client, request, NULL, client->session.timeout_ns,
                  fault == BATON_FAULT_NONE ? BATON_TIMED_OUT : BATON_OUTCOME_UNKNOWN);
    if (code != BATON_OK || client->session.query.reply.status == REPLY_OK)
        return code;
    return handle_fail(client, BATON_INVALID,
                       "member %d refuses the fault: it must have started with allow_faults = yes "
                       "in its hosts file, and takes one fault at a time",
                       client->session.query.member);
}

static enum baton_code name_the_awaited(struct baton *client, enum baton_code code,
                                        const char *state)
{
    handle_fail(client, code, "%s. It waits for", state);
    const char *joint = "";
    FOR_MEMBERS (member, (uint16_t)client->session.query.reply.value) {
        text_append(client->message.text, sizeof client->message.text, "%s member %d", joint,
                    member);
        joint = ",";
    }
    text_append(client->message.text, sizeof client->message.text,
                ": start or remove what is down, and give every host the same secret_file if you "
                "have changed one");
    return code;
}

/* Asks until the member gives at least that generation. BATON_UNAVAILABLE if it never does. */
static enum baton_code await_secret(struct baton *client, struct secret_body order,
                                    uint64_t *generation)
{
    const struct reply *reply = &client->session.query.reply;
    uint64_t until_ns = time_after(clock_now_ns(), client->session.timeout_ns);
    for (;;) {
        enum baton_code code =
            run_query(client, (struct request){.kind = REQUEST_SECRET, .secret = order}, NULL,
                      client->session.timeout_ns, BATON_OUTCOME_UNKNOWN);
        if (code == BATON_OK && reply->status == REPLY_OK && reply->value >= *generation) {
            *generation = reply->value;
            return BATON_OK;
        }
        /* A question may be asked again, and the change itself can end this client's session. */
        if (code != BATON_OK && (code != BATON_OUTCOME_UNKNOWN || order.rotate != 0))
            return code;
        if (clock_now_ns() >= until_ns)
            return code != BATON_OK ? code : BATON_UNAVAILABLE;
        dialer_sleep(&client->dialer, CATCH_UP_POLL_NS);
    }
}

enum baton_code baton_rotate_secret(struct baton *client, uint32_t flags, uint64_t *generation)
{
    if (!handle_is_open(client))
        return BATON_INVALID;
    if ((flags & ~BATON_ROTATE_END_SESSIONS) != 0)
        return handle_fail(client, BATON_INVALID, "there is no such flag for a rotation");
    uint64_t reached = 0;
    /* It waits with questions, since each order is a line in the audit trail. */
    enum baton_code code = await_secret(client, (struct secret_body){0}, &reached);
    if (code == BATON_OK)
        code = await_secret(client, (struct secret_body){1, flags}, &reached);
    if (code == BATON_UNAVAILABLE)
        return name_the_awaited(client, code, "the secret is as it was");
    if (code != BATON_OK)
        return code;
    code = await_secret(client, (struct secret_body){0}, &reached);
    if (code == BATON_UNAVAILABLE)
        return name_the_awaited(client, BATON_OUTCOME_UNKNOWN,
                                "the change has begun, and both secrets are taken until it ends");
    if (code != BATON_OK)
        return handle_fail(client, BATON_OUTCOME_UNKNOWN,
                           "the change has begun, but this client cannot see its end: %s",
                           client->message.text);
    if (generation != NULL)
        *generation = reached;
    return BATON_OK;
}
