#include "ports/redis/trims.h"

#include "ports/redis/state.h"

static void take_view(struct connection *connection, struct view view)
{
    (void)view;
    connection->writing.look = LOOK_DONE;
    task_end(connection);
}

/* What the member last saw will do to allow a trim. To refuse one, it has to look again. */
enum trim_verdict trims_vet(struct connection *connection, struct trim_rule *rule, size_t count)
{
    if (rule->kind != TRIM_MINID)
        return TRIM_ALLOWED;
    const struct views *views = &connection->redis->views;
    struct writing *writing = &connection->writing;
    enum look look = writing->look;
    writing->look = LOOK_NONE;
    struct error error;
    bool has_view = views->latest.lineage.cluster_id != 0;
    if (has_view && trim_rule_resolve(rule, views->latest, &views->eras, count, &error) == 0)
        return TRIM_ALLOWED;
    if (look == LOOK_ASKED) {
        resp_error(&connection->out, "%s",
                   link_is_forked(&views->upstream.link) ? FORKED_ERROR
                                                         : NOT_APPENDED_WITHOUT_QUORUM_ERROR);
        return TRIM_REFUSED;
    }
    if (look == LOOK_DONE && has_view) {
        resp_error(&connection->out, "%s", error.text);
        return TRIM_REFUSED;
    }
    if (writing->in_flight == 0) {
        writing->look = LOOK_ASKED;
        task_begin(connection);
        connection->task.has_no_reply = true;
        views_await(connection, take_view);
    }
    return TRIM_UNDECIDED;
}

static void trim(struct connection *connection, struct view view)
{
    struct trim_rule *rule = &connection->task.trim;
    struct error error;
    if (trim_rule_resolve(rule, view, &connection->redis->views.eras, 0, &error) != 0) {
        task_fail(connection, "%s", error.text);
        return;
    }
    uint64_t oldest = trim_rule_oldest(rule, view.commit, view.lineage);
    if (rule->limit != 0)
        oldest = min_u64(oldest, view.oldest + rule->limit);
    if (oldest > view.oldest) {
        writes_trim(connection, oldest, oldest - view.oldest);
        return;
    }
    resp_integer(&connection->out, 0);
    task_end(connection);
}

void trims_begin(struct connection *connection, const struct trim_rule *rule)
{
    task_begin(connection);
    connection->task.trim = *rule;
    views_await(connection, trim);
}
