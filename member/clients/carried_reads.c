#include "member/clients/carried_reads.h"

#include "member/clients/read_reply.h"

#define RECORDS_PER_STEP 2048

static void move_to(struct carried_reads *carried, struct carried_mark mark)
{
    carried->here = mark;
    playback_move(&carried->playback, mark.at);
}

static void seek(struct carried_reads *carried, const struct machine *copies, uint64_t index)
{
    const struct log *log = carried->context->log;
    if (carried->snapshot_id != copies->snapshot_id || carried->retractions != log->retractions) {
        carried->snapshot_id = copies->snapshot_id;
        carried->retractions = log->retractions;
        carried->marks[0] = (struct carried_mark){.at = copies->from};
        carried->mark_count = 1;
        move_to(carried, carried->marks[0]);
    }
    const struct carried_mark *mark = &carried->marks[carried->mark_count - 1];
    while (mark->place.index >= index)
        mark--;
    if (carried->here.place.index >= index || carried->here.at.position < mark->at.position)
        move_to(carried, *mark);
}

static void step_to(struct carried_reads *carried, const struct machine *copies,
                    struct carried_mark next)
{
    uint64_t gap = (copies->snapshot_end - copies->from.position) / (CARRIED_MARKS - 1) + 1;
    cursor_advance(&carried->playback.records);
    next.at = playback_at(&carried->playback);
    carried->here = next;
    if (next.at.position >= carried->marks[carried->mark_count - 1].at.position + gap)
        carried->marks[carried->mark_count++] = next;
}

/* A recovery can commit what a deposed leader had left at the index that a reader resumes behind.
 */
static bool is_replaced(const struct read_request *read, const struct carried_mark *here,
                        const struct record *original)
{
    const struct entry_id *after = &read->terms.after;
    uint64_t epoch = after->index == here->place.index ? here->last_epoch : original->epoch;
    return after->epoch != 0 && epoch != 0 && after->index >= here->place.index &&
           after->index <= original->index && epoch != after->epoch;
}

bool carried_reads_serve(struct carried_reads *carried, struct member_session *session)
{
    struct context *context = carried->context;
    const struct machine *copies = log_carried(context->log);
    const struct cursor *records = &carried->playback.records;
    struct reply_draft draft = reply_begin(context, session);
    uint64_t budget = UINT64_MAX;
    int left = RECORDS_PER_STEP;
    seek(carried, copies, session->read.from);
    for (; left > 0 && records->at.position < copies->snapshot_end &&
           playback_load(&carried->playback, &budget);
         left--) {
        struct carried_mark next = carried->here;
        struct record original;
        if (carried_pass(&next.place, records, &original)) {
            if (draft.reply.count == 0 && is_replaced(&session->read, &carried->here, &original)) {
                reply_end(context, &draft);
                reply_with_status(context, session, REPLY_REPLACED, 0);
                return false;
            }
            if (!reply_add(context, &draft, carried->here.place.index + 1, &original,
                           cursor_payload(records)))
                break;
            next.last_epoch = original.epoch;
        }
        step_to(carried, copies, next);
    }
    if (left == 0)
        context_ready(context, WORK_READS);
    if (reply_end(context, &draft))
        return true;
    if (carried->playback.is_damaged && session->read.wants == 0 &&
        damage_wait_is_over(&session->read.damage, context))
        reply_with_status(context, session, REPLY_DAMAGED, carried->here.place.index + 1);
    return false;
}
