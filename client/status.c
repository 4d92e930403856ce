/* A member's status report, turned into the public structs. */
#include "client/progress.h"

_Static_assert((int)BATON_ROLE_UNREACHABLE == MEMBER_UNREACHABLE &&
                   (int)BATON_ROLE_LEADER == MEMBER_LEADER &&
                   (int)BATON_ROLE_FOLLOWER == MEMBER_FOLLOWER &&
                   (int)BATON_ROLE_CANDIDATE == MEMBER_CANDIDATE &&
                   (int)BATON_ROLE_LEARNER == MEMBER_LEARNER &&
                   (int)BATON_ROLE_RECOVERING == MEMBER_RECOVERING &&
                   (int)BATON_ROLE_BLANK == MEMBER_BLANK && (int)BATON_ROLE_FORKED == MEMBER_FORKED,
               "roles pass through unchanged");

const char *baton_role_text(enum baton_role role)
{
    static const char *const texts[] = {
        [BATON_ROLE_UNREACHABLE] = "unreachable",
        [BATON_ROLE_LEADER] = "leader",
        [BATON_ROLE_FOLLOWER] = "follower",
        [BATON_ROLE_CANDIDATE] = "candidate",
        [BATON_ROLE_LEARNER] = "learner",
        [BATON_ROLE_RECOVERING] = "recovering",
        [BATON_ROLE_BLANK] = "blank",
        [BATON_ROLE_FORKED] = "forked",
    };
    return (size_t)role < sizeof texts / sizeof *texts ? texts[role] : "unrecognised";
}

static struct baton_member present_member(const struct member_report *report,
                                          const struct configuration *configuration)
{
    const struct seat *listed = has_member(configuration->members, report->index)
                                    ? &configuration->seats[report->index]
                                    : NULL;
    return (struct baton_member){
        .index = report->index,
        .address = listed != NULL ? listed->address : "",
        .port = listed != NULL ? listed->port : 0,
        .role = (enum baton_role)report->role,
        .writer = report->writer,
        .commit = report->commit,
        .last = report->last,
        .voter = has_member(configuration->voters, report->index),
    };
}

static void present(struct status_view *view)
{
    const struct status_report *report = &view->report;
    for (size_t i = 0; i < report->member_count; i++) {
        view->members[i] = present_member(&report->members[i], &report->configuration);
        view->members[i].log_end = report->tails[i];
        view->member_list[i] = &view->members[i];
    }
    view->status = (struct baton_status){
        .node = report->self,
        .leader = report->leader,
        .epoch = report->epoch,
        .commit = report->commit,
        .oldest = report->oldest,
        .fabric = report->fabric,
        .durability = report->durability,
        .trouble = report->trouble,
        .member_count = report->member_count,
        .members = view->member_list,
        .fabric_details = report->fabric_details,
        .level = report->level,
        .log_bytes = report->log_bytes,
        .holder = report->holder,
        .held_from = report->held_from,
    };
}

enum baton_code baton_get_status(struct baton *client, const struct baton_status **status)
{
    if (!handle_is_open(client))
        return BATON_INVALID;
    if (status == NULL)
        return handle_fail(client, BATON_INVALID, "there is nowhere to put the status");
    query_start(&client->session.query, (struct request){.kind = REQUEST_STATUS}, NULL,
                &client->view.report);
    enum baton_code code = progress_end_query(
        client, progress_until(client, progress_answered, client->session.timeout_ns));
    if (code != BATON_OK)
        return code;
    present(&client->view);
    *status = &client->view.status;
    return BATON_OK;
}
