/* A leader takes an append: finds it in the log already, refuses it, or adds it. */
#include "member/intake.h"

/* Answers with `index` once all that is in the log now has committed. */
static bool await_commit(struct intake *intake, uint64_t index, struct gaps gaps)
{
    struct log *log = &intake->node->replica.log;
    const struct request *request = &intake->request;
    struct pending *run = intake->run;
    if (run != NULL && run->kind == REQUEST_APPEND && run->origin == request->origin &&
        run->flags == (request->flags & REQUEST_SYNC) && run->value + run->count == index &&
        memcmp(&run->gaps, &gaps, sizeof gaps) == 0) {
        run->count++;
    } else {
        run = intake_add_pending(intake, REQUEST_APPEND);
        run->value = index;
        run->gaps = gaps;
    }
    run->until = log->tail.position;
    if (run->flags != 0)
        log->sync_wanted = run->until;
    return true;
}

static bool wait_for_room(struct member *node)
{
    node->steering.ring_was_full = true;
    return false;
}

static bool add_to_log(struct intake *intake, const struct claim *claim)
{
    struct member *node = intake->node;
    struct slice payload = intake->payload;
    struct record record = {
        .kind = RECORD_ENTRY,
        .flags = claim_record_flags(claim),
        .producer = claim->producer,
        .sequence = claim->sequence,
    };
    if ((intake->request.flags & REQUEST_BATCH) != 0) {
        if (!replica_has_room(&node->replica, slice_length(payload)))
            return wait_for_room(node);
        /* The client could change its memory between the check and the use. */
        slice_copy(node->batch, payload);
        payload = slice_of(node->batch, slice_length(payload));
        if (batch_count(payload) == 0)
            return intake_answer_in_turn(intake, REPLY_INVALID, 0);
        record.kind = RECORD_BATCH;
    } else if ((intake->request.flags & REQUEST_FIELDS) != 0) {
        record.flags |= ENTRY_FIELDS;
    }
    struct log *log = &node->replica.log;
    uint64_t index = log->tail.index + 1;
    struct gaps gaps = {GAP_UNKNOWN, GAP_UNKNOWN};
    if (claim->opaque)
        gaps = producers_gaps(&log->producers, &log->history, claim, index);
    return replica_append(&node->replica, &record, payload) ? await_commit(intake, index, gaps)
                                                            : wait_for_room(node);
}

/* A client that names what is still to come may know of a later leader. Rule 6 tells if it can. */
static bool refuse(struct intake *intake, enum reply_status status, uint64_t named, uint64_t actual)
{
    if (named < actual)
        return intake_answer_in_turn(intake, status, actual);
    struct pending *run = intake_add_pending(intake, REQUEST_BARRIER);
    run->status = status;
    run->value = actual;
    run->until = replica_begin_round(&intake->node->replica);
    return true;
}

/*
 * The entry would land at or below the index that all its attempts are said to lie above, and once
 * it was forgotten a retry would pass for new. Such an index comes from another cluster, or from
 * beyond a backup. One of an earlier epoch does no harm: it counts only as far as that went here.
 */
static bool is_dated_ahead(const struct replica *replica, const struct claim *claim)
{
    return claim->since > replica->log.tail.index && claim->producer != 0 &&
           (claim->since_epoch == 0 ||
            (int32_t)(claim->since_epoch - (uint32_t)replica_promise(replica)) >= 0);
}

bool appends_take(struct intake *intake)
{
    struct replica *replica = &intake->node->replica;
    struct log *log = &replica->log;
    const struct request *request = &intake->request;
    struct claim claim = {request->producer, request->sequence,
                          request->argument, request->since_epoch,
                          request->count,    (request->flags & REQUEST_OPAQUE_ID) != 0};
    bool is_lost = lineage_names_lost_entry(log, request);
    if ((request->flags & REQUEST_IF_ERA) != 0) {
        claim.since = is_lost ? 0 : request->argument;
        claim.since_epoch = 0;
    }
    uint64_t index = 0;
    enum novelty novelty = producers_judge(&log->producers, &log->history, &claim, &index);
    if (novelty == CLAIM_REPEATED)
        return await_commit(intake, index, (struct gaps){GAP_UNKNOWN, GAP_UNKNOWN});
    if (novelty == CLAIM_OUT_OF_ORDER)
        return intake_answer_in_turn(intake, REPLY_RETRY, 0);
    if (novelty == CLAIM_FORGOTTEN && producer_sync_is_awaited(intake->node))
        return false;
    /* Only a sequence's producer knows if it has tried before, and so what a refusal is worth. */
    if (novelty == CLAIM_FORGOTTEN && claim.opaque)
        return intake_answer_in_turn(intake, REPLY_FORGOTTEN, log->commit.index);
    if (request->if_epoch != 0 && request->if_epoch != replica_promise(replica))
        return refuse(intake, REPLY_WRONG_EPOCH, request->if_epoch, replica_promise(replica));
    if ((request->flags & REQUEST_IF_LAST) != 0 &&
        (is_lost || request->argument != log->tail.index))
        return refuse(intake, REPLY_WRONG_LAST, request->argument, log->tail.index);
    if (novelty == CLAIM_FORGOTTEN)
        return intake_answer_in_turn(intake, REPLY_FORGOTTEN, log->commit.index);
    if (is_dated_ahead(replica, &claim))
        return refuse(intake, REPLY_FORGOTTEN, claim.since, log->commit.index);
    return add_to_log(intake, &claim);
}
