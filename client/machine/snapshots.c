#include "client/machine/snapshots.h"

#include <sys/random.h>

#include "client/machine/registry.h"
#include "client/progress.h"
#include "common/base/clock.h"

#define ASK_EVERY_BYTES MIB
#define ASK_EVERY_NS SECOND
#define FINISH_POLL_NS (200 * MICROSECOND)

/*
 * A replica that cannot save lets its turn lapse, and leaves the next to another. It tries ever
 * more seldom, since each attempt's chunks stay in the log.
 */
#define BARRED_NS (2 * MACHINE_TURN_NS)
#define MOST_DOUBLINGS 6

/* With a save that writes nothing. It doubles too, so that one that is only slow gets through. */
#define FIRST_PATIENCE_NS (60 * SECOND)

/* The id is never used again, since the leader may have chunks with it. */
static void conclude(struct snapshots *snapshots, enum baton_code code)
{
    struct save *save = &snapshots->save;
    if (save->view != NULL && save->application->release != NULL)
        save->application->release(save->view);
    save->view = NULL;
    save->id = 0;
    snapshots->stage = SNAPSHOT_IDLE;
    snapshots->saved += code == BATON_OK;
    error_set(&snapshots->trouble, "%s", code == BATON_OK ? "" : baton_message(save->client));
    if (code == BATON_OK)
        snapshots->failures = 0;
    else if (code == BATON_MACHINE_FAILED || code == BATON_NO_RESOURCES)
        snapshots->barred_until_ns =
            clock_now_ns() + (BARRED_NS << min_u64(snapshots->failures++, MOST_DOUBLINGS));
}

static void freeze(struct snapshots *snapshots, struct snapshot_order order)
{
    struct save *save = &snapshots->save;
    save->order = order;
    save->patience_ns = FIRST_PATIENCE_NS << min_u64(snapshots->failures, MOST_DOUBLINGS);
    enum baton_code code = save_start(save);
    if (code == BATON_OK)
        snapshots->stage = SNAPSHOT_SAVING;
    else
        conclude(snapshots, code);
}

static bool is_time_to_ask(const struct snapshots *snapshots, uint64_t now_ns)
{
    return now_ns >= snapshots->barred_until_ns &&
           (snapshots->seen_bytes >= ASK_EVERY_BYTES || snapshots->asked_ns == 0 ||
            now_ns >= snapshots->asked_ns + ASK_EVERY_NS);
}

static void ask(struct snapshots *snapshots, struct snapshot_order order, uint64_t now_ns)
{
    struct save *save = &snapshots->save;
    snapshots->asked_ns = now_ns;
    snapshots->seen_bytes = 0;
    while (save->id == 0) {
        if (getrandom(&save->id, sizeof save->id, 0) < 0) {
            conclude(snapshots, handle_fail(save->client, BATON_NO_RESOURCES, "cannot draw an id"));
            return;
        }
    }
    struct request request = {.length = sizeof order,
                              .kind = REQUEST_MACHINE,
                              .machine = {.step = MACHINE_BEGIN, .snapshot_id = save->id}};
    session_submit(&save->client->session, handle_prepare(save->client, request, &order));
    snapshots->stage = SNAPSHOT_ASKING;
}

/* A caller that was away for long may have let the turn lapse, so its answer is thrown away. */
static void forget_old_question(struct snapshots *snapshots, uint64_t now_ns)
{
    struct baton *client = snapshots->save.client;
    if (now_ns < snapshots->asked_ns + MACHINE_TURN_NS / 2 ||
        !progress_until(client, progress_settled, 0))
        return;
    pipeline_pop(&client->session.pipeline);
    snapshots->stage = SNAPSHOT_IDLE;
}

bool snapshots_tend(struct snapshots *snapshots, struct snapshot_order order,
                    struct lineage lineage, uint64_t now_ns, uint64_t wait_ns)
{
    struct save *save = &snapshots->save;
    if (snapshots->stage == SNAPSHOT_SAVING && !save_is_over(save))
        return true;
    if (snapshots->stage == SNAPSHOT_SAVING)
        conclude(snapshots, save_join(save));

    if (snapshots->stage == SNAPSHOT_ASKING)
        forget_old_question(snapshots, now_ns);
    if (snapshots->stage == SNAPSHOT_IDLE && is_time_to_ask(snapshots, now_ns))
        ask(snapshots, order, now_ns);
    if (snapshots->stage != SNAPSHOT_ASKING ||
        !progress_until(save->client, progress_settled,
                        time_left(time_after(snapshots->asked_ns, wait_ns), now_ns)))
        return true;

    snapshots->stage = SNAPSHOT_IDLE;
    const struct reply *answer = &pipeline_pop(&save->client->session.pipeline)->outcome;
    if ((answer->lineage.cluster_id != 0 && !lineage_equals(answer->lineage, lineage)) ||
        (answer->status == REPLY_REFUSED && answer->value == MACHINE_UNKNOWN))
        return false;
    if (answer->status == REPLY_OK)
        freeze(snapshots, order);
    return true;
}

void snapshots_hurry(struct snapshots *snapshots)
{
    if (snapshots->stage != SNAPSHOT_ASKING && snapshots->seen_bytes > 0)
        snapshots->asked_ns = 0;
}

void snapshots_abandon(struct snapshots *snapshots)
{
    if (snapshots->stage == SNAPSHOT_SAVING)
        save_abandon(&snapshots->save);
}

void snapshots_finish(struct snapshots *snapshots, uint64_t wait_ns)
{
    if (snapshots->stage != SNAPSHOT_SAVING)
        return;
    uint64_t until_ns = time_after(clock_now_ns(), wait_ns);
    struct timespec pause = clock_timespec(FINISH_POLL_NS);
    while (until_ns != BATON_FOREVER && clock_now_ns() < until_ns &&
           !save_is_over(&snapshots->save))
        nanosleep(&pause, NULL);
    if (until_ns != BATON_FOREVER)
        save_abandon(&snapshots->save);
    conclude(snapshots, save_join(&snapshots->save));
}
