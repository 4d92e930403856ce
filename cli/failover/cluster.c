#include "cli/failover/cluster.h"

#include "cli/output.h"

#define SETTLE_POLL_NS (5 * MILLISECOND)

struct baton_options cluster_options(const struct cluster *cluster, int member)
{
    bool pinned = member != NO_MEMBER;
    return (struct baton_options){
        .size = sizeof(struct baton_options),
        .hosts_file = cluster->config->path,
        .timeout_ns = pinned ? cluster->plan->request_ns : cluster->plan->settle_ns,
        .flags = cluster->plan->open_flags | (pinned ? BATON_OPEN_PINNED : 0),
        .node = pinned ? member : 0,
        .user = cluster->plan->user,
    };
}

static enum baton_code reach(struct cluster *cluster, int member, struct error *why)
{
    if (cluster->members[member] != NULL)
        return BATON_OK;
    struct baton_options options = cluster_options(cluster, member);
    struct baton *client;
    enum baton_code code = baton_open(&options, &client);
    if (code == BATON_OK) {
        cluster->members[member] = client;
        return code;
    }
    error_set(why, "member %d: %s", member, baton_message(client));
    baton_close(client);
    return code;
}

enum exit_status cluster_check_faults_allowed(struct cluster *cluster)
{
    enum exit_status status = EXIT_DONE;
    for (size_t i = 0; i < cluster->config->member_count; i++) {
        int member = cluster->config->members[i].index;
        struct error why;
        enum baton_code code = reach(cluster, member, &why);
        if (code == BATON_OK) {
            code = baton_inject_fault(cluster->members[member], BATON_FAULT_NONE, 0);
            error_set(&why, "%s", baton_message(cluster->members[member]));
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

int cluster_check(struct cluster *cluster, struct error *error)
{
    return cluster->scratch != NULL ? scratch_check(cluster->scratch, error) : 0;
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

/* The first member's view gives the leadership that the others must agree with. */
static int check_view(struct cluster *cluster, int member, struct leadership *leadership,
                      uint64_t commit, struct error *why)
{
    const struct baton_status *view;
    if (reach(cluster, member, why) != BATON_OK)
        return -1;
    if (baton_get_status(cluster->members[member], &view) != BATON_OK)
        return error_set(why, "member %d: %s", member, baton_message(cluster->members[member]));
    if (view->leader == BATON_NOBODY)
        return error_set(why, "member %d knows no leader: %s", member, view->trouble);
    if (view->member_count != cluster->config->member_count)
        return error_set(why, "member %d counts %zu members, and the test began with %zu", member,
                         view->member_count, cluster->config->member_count);
    if (leadership->leader == NO_MEMBER)
        *leadership = (struct leadership){view->leader, view->epoch, view->commit};
    if (view->epoch != leadership->epoch)
        return error_set(why, "the members name different leaders");
    for (size_t i = 0; i < view->member_count; i++) {
        if (check_row(view, view->members[i], commit, why) != 0)
            return -1;
    }
    return 0;
}

static bool is_whole(struct cluster *cluster, struct leadership *leadership, uint64_t commit,
                     struct error *why)
{
    leadership->leader = NO_MEMBER;
    for (size_t i = 0; i < cluster->config->member_count; i++) {
        if (check_view(cluster, cluster->config->members[i].index, leadership, commit, why) != 0)
            return false;
    }
    return true;
}

int cluster_settle(struct cluster *cluster, struct leadership *leadership, struct error *error)
{
    uint64_t deadline_ns = clock_now_ns() + cluster->plan->settle_ns;
    struct leadership first = {.leader = NO_MEMBER};
    while (cluster_check(cluster, error) == 0) {
        struct error why;
        if (is_whole(cluster, leadership, first.commit, &why)) {
            if (leadership->epoch == first.epoch)
                return 0;
            first = *leadership;
        } else if (clock_now_ns() >= deadline_ns) {
            return error_set(error, "the cluster was not whole within %.3g s: %s",
                             (double)cluster->plan->settle_ns / SECOND, why.text);
        } else {
            pause_for(SETTLE_POLL_NS);
        }
    }
    return -1;
}

void cluster_close(struct cluster *cluster)
{
    for (int member = 0; member < MAX_MEMBERS; member++)
        baton_close(cluster->members[member]);
}
