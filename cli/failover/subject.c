#include "cli/failover/subject.h"

#include "cli/output.h"
#include "cli/waiting.h"

#define SETTLE_POLL_NS (5 * MILLISECOND)

struct baton_options subject_options(const struct subject *subject, int member)
{
    bool pinned = member != NO_MEMBER;
    return (struct baton_options){
        .size = sizeof(struct baton_options),
        .hosts_file = subject->config->path,
        .timeout_ns = pinned ? subject->plan->request_ns : subject->plan->patience_ns,
        .flags = subject->plan->open_flags | (pinned ? BATON_OPEN_PINNED : 0),
        .node = pinned ? member : 0,
    };
}

static enum baton_code reach(struct subject *subject, int member, struct error *why)
{
    if (subject->members[member] != NULL)
        return BATON_OK;
    struct baton_options options = subject_options(subject, member);
    struct baton *client;
    enum baton_code code = baton_open(&options, &client);
    if (code == BATON_OK) {
        subject->members[member] = client;
        return code;
    }
    error_set(why, "member %d: %s", member, baton_message(client));
    baton_close(client);
    return code;
}

enum exit_status subject_ask_leave(struct subject *subject)
{
    enum exit_status status = EXIT_DONE;
    for (size_t i = 0; i < subject->config->member_count; i++) {
        int member = subject->config->members[i].index;
        struct error why;
        enum baton_code code = reach(subject, member, &why);
        if (code == BATON_OK) {
            code = baton_inject_fault(subject->members[member], BATON_FAULT_NONE, 0);
            error_set(&why, "%s", baton_message(subject->members[member]));
        }
        if (code == BATON_OK)
            continue;
        complain("%s", why.text);
        bool misconfigured = code == BATON_INVALID || code == BATON_BAD_CONFIG;
        status = worse(status, misconfigured ? EXIT_USAGE : EXIT_FAILED);
    }
    if (status != EXIT_DONE)
        complain("every member must answer and allow faults; nothing was appended");
    return status;
}

int subject_check(struct subject *subject, struct error *error)
{
    return subject->scratch != NULL ? scratch_check(subject->scratch, error) : 0;
}

static int check_row(const struct baton_status *view, const struct baton_member *row,
                     uint64_t commit, struct error *why)
{
    if (row->role != (row->index == view->leader ? BATON_ROLE_LEADER : BATON_ROLE_FOLLOWER))
        return error_set(why, "member %d sees member %d as %s", view->node, row->index,
                         baton_role_text(row->role));
    if (row->index == view->node && row->writer != view->leader)
        return error_set(why, "member %d has not opened its ring to the leader", view->node);
    if (row->index == view->node && row->last < commit)
        return error_set(why, "member %d has not caught up", view->node);
    return 0;
}

/* The first member's view gives the reign that the others must agree with. */
static int check_view(struct subject *subject, int member, struct reign *reign, uint64_t commit,
                      struct error *why)
{
    const struct baton_status *view;
    if (reach(subject, member, why) != BATON_OK)
        return -1;
    if (baton_get_status(subject->members[member], &view) != BATON_OK)
        return error_set(why, "member %d: %s", member, baton_message(subject->members[member]));
    if (view->leader == BATON_NOBODY)
        return error_set(why, "member %d knows no leader: %s", member, view->trouble);
    if (view->member_count != subject->config->member_count)
        return error_set(why, "member %d counts %zu members, and the test began with %zu", member,
                         view->member_count, subject->config->member_count);
    if (reign->leader == NO_MEMBER)
        *reign = (struct reign){view->leader, view->epoch, view->commit};
    if (view->epoch != reign->epoch)
        return error_set(why, "the members name different leaders");
    for (size_t i = 0; i < view->member_count; i++) {
        if (check_row(view, view->members[i], commit, why) != 0)
            return -1;
    }
    return 0;
}

static bool is_whole(struct subject *subject, struct reign *reign, uint64_t commit,
                     struct error *why)
{
    reign->leader = NO_MEMBER;
    for (size_t i = 0; i < subject->config->member_count; i++) {
        if (check_view(subject, subject->config->members[i].index, reign, commit, why) != 0)
            return false;
    }
    return true;
}

int subject_settle(struct subject *subject, struct reign *reign, struct error *error)
{
    uint64_t deadline_ns = clock_now_ns() + subject->plan->patience_ns;
    struct reign first = {.leader = NO_MEMBER};
    while (subject_check(subject, error) == 0) {
        struct error why;
        if (is_whole(subject, reign, first.commit, &why)) {
            if (reign->epoch == first.epoch)
                return 0;
            first = *reign;
        } else if (clock_now_ns() >= deadline_ns) {
            return error_set(error, "the cluster was not whole within %.3g s: %s",
                             (double)subject->plan->patience_ns / SECOND, why.text);
        } else {
            pause_for(SETTLE_POLL_NS);
        }
    }
    return -1;
}

void subject_close(struct subject *subject)
{
    for (int member = 0; member < MAX_MEMBERS; member++) {
        baton_close(subject->members[member]);
        subject->members[member] = NULL;
    }
}
