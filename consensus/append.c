/* Exactly once: a leader finds an append in the log already, refuses it, or adds it. */
#include "common/base/snapshot.h"
#include "consensus/lineage.h"
#include "consensus/private/rules.h"

/* Answers with `index` once all that is in the log now has committed. */
static struct proposal await_commit(struct replica *replica, const struct request *request,
                                    uint64_t index, struct gaps gaps)
{
    struct log *log = &replica->log;
    bool syncs = (request->flags & REQUEST_SYNC) != 0;
    if (syncs) {
        log->sync_wanted = log->tail.position;
        replica->flush_at_ns = 0;
    }
    return (struct proposal){
        .awaits = syncs ? AWAIT_SYNCED_ENTRY : AWAIT_ENTRY,
        .count = 1,
        .gaps = gaps,
        .value = index,
        .epoch = replica_promise(replica),
        .until = log->tail.position,
    };
}

static bool wait_for_room(struct replica *replica)
{
    replica->ring_was_full = true;
    return false;
}

static uint16_t record_flags(const struct request *request, const struct claim *claim)
{
    return (uint16_t)(claim_record_flags(claim) | request->append.machine << ENTRY_MACHINE_SHIFT);
}

static bool add_to_log(struct replica *replica, const struct request *request, struct slice payload,
                       const struct claim *claim, struct proposal *proposal)
{
    struct record record = {
        .kind = RECORD_ENTRY,
        .user = request->user,
        .flags = record_flags(request, claim),
        .producer = claim->producer,
        .sequence = claim->sequence,
    };
    if ((request->flags & REQUEST_BATCH) != 0) {
        if (!replica_has_room(replica, slice_length(payload)))
            return wait_for_room(replica);
        /* The client could change its memory between the check and the use. */
        slice_copy(replica->batch, payload);
        payload = slice_of(replica->batch, slice_length(payload));
        if (batch_count(payload) == 0) {
            *proposal = replica_answer(replica, REPLY_INVALID, 0);
            return true;
        }
        record.kind = RECORD_BATCH;
    } else if ((request->flags & REQUEST_FIELDS) != 0) {
        record.flags |= ENTRY_FIELDS;
    }
    struct log *log = &replica->log;
    uint64_t index = log->tail.index + 1;
    struct gaps gaps = {GAP_UNKNOWN, GAP_UNKNOWN};
    if (claim->opaque)
        gaps = producers_gaps(&log->producers, &log->history, claim, index);
    if (!replica_append(replica, &record, payload))
        return wait_for_room(replica);
    *proposal = await_commit(replica, request, index, gaps);
    return true;
}

/* A client that names what is still to come may know of a later leader. Rule 6 tells if it can. */
static struct proposal refuse(struct replica *replica, enum reply_status status, uint64_t named,
                              uint64_t actual)
{
    return named < actual ? replica_answer(replica, status, actual)
                          : replica_confirm(replica, status, actual);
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

static struct claim claim_of(const struct request *request, bool names_lost_entry)
{
    const struct append_body *append = &request->append;
    bool has_era = (request->flags & REQUEST_IF_ERA) != 0;
    return (struct claim){
        .producer = request->producer,
        .sequence = request->sequence,
        .since = names_lost_entry ? 0 : append->since,
        .since_epoch = has_era ? 0 : append->since_epoch,
        .unanswered = append->unanswered,
        .opaque = (request->flags & REQUEST_OPAQUE_ID) != 0,
    };
}

static bool is_for_no_machine(const struct log *log, const struct request *request)
{
    const struct machine *machine =
        registry_find_id(log_latest_registry(log), request->append.machine_id);
    return machine == NULL || machine->number != request->append.machine ||
           (request->flags & REQUEST_BATCH) != 0;
}

bool replica_take_append(struct replica *replica, const struct request *request,
                         struct slice payload, bool is_fenced, struct proposal *proposal)
{
    struct log *log = &replica->log;
    const struct append_body *append = &request->append;
    bool is_lost = lineage_names_lost_entry(log, request);
    struct claim claim = claim_of(request, is_lost);
    uint64_t index = 0;
    enum novelty novelty = producers_judge(&log->producers, &log->history, &claim, &index);
    bool is_forgotten = novelty == CLAIM_FORGOTTEN;
    if (is_forgotten && tables_await_better(replica))
        return false;
    /* Only a sequence's producer knows if it has tried before, and so what a refusal is worth. */
    bool may_refuse = !is_forgotten || !claim.opaque;

    if (novelty == CLAIM_REPEATED)
        *proposal = await_commit(replica, request, index, (struct gaps){GAP_UNKNOWN, GAP_UNKNOWN});
    else if (novelty == CLAIM_OUT_OF_ORDER ||
             (novelty == CLAIM_NEW &&
              producers_must_wait(&log->producers, &claim, request->user, log->commit.index)))
        *proposal = replica_answer(replica, REPLY_RETRY, 0);
    else if (may_refuse && append_epoch(append) != 0 &&
             append->if_epoch != replica_promise(replica))
        *proposal = refuse(replica, REPLY_WRONG_EPOCH, append->if_epoch, replica_promise(replica));
    else if (may_refuse && (request->flags & REQUEST_IF_LAST) != 0 &&
             (is_lost || append->if_last != log->tail.index))
        *proposal = refuse(replica, REPLY_WRONG_LAST, append->if_last, log->tail.index);
    else if (may_refuse && is_fenced)
        *proposal = replica_confirm(replica, REPLY_FENCED, 0);
    else if (may_refuse && append->machine != 0 && is_for_no_machine(log, request))
        *proposal = replica_confirm(replica, REPLY_REFUSED, MACHINE_UNKNOWN);
    else if (is_forgotten)
        *proposal = replica_answer(replica, REPLY_FORGOTTEN, log->commit.index);
    else if (is_dated_ahead(replica, &claim))
        *proposal = refuse(replica, REPLY_FORGOTTEN, claim.since, log->commit.index);
    else
        return add_to_log(replica, request, payload, &claim, proposal);
    return true;
}

/* Then it is new, in order and unconditional, and replica_take_append() would add it as it is. */
static bool is_sequel(const struct log *log, const struct request *first,
                      const struct request *next)
{
    return next->kind == REQUEST_APPEND &&
           (next->flags == 0 ||
            (MUTATED("sequel-ignores-condition") && next->flags == REQUEST_IF_LAST)) &&
           next->append.machine_id == (first->append.machine != 0 ? first->append.machine_id : 0) &&
           next->append.since <= log->tail.index && next->append.machine == first->append.machine &&
           next->producer == first->producer && next->epoch == first->epoch &&
           next->origin == first->origin &&
           producers_is_next(&log->producers, next->producer, next->sequence, log->tail.index + 1);
}

HOT_LOOP size_t replica_take_sequels(struct replica *replica, const struct request *first,
                                     const uint8_t *queued, size_t length,
                                     struct proposal *proposal)
{
    struct log *log = &replica->log;
    if (proposal->awaits != AWAIT_ENTRY || proposal->value != log->tail.index ||
        (first->append.machine != 0 && is_for_no_machine(log, first)))
        return 0;
    uint64_t limit = replica_clear_end(replica);
    size_t taken = 0;
    for (struct request next; length - taken >= sizeof next;) {
        memcpy(&next, queued + taken, sizeof next);
        snapshot_pin(&next);
        size_t size = sizeof next + align8(next.length);
        if (size > length - taken || next.length > replica->max_entry_bytes ||
            log->tail.position + record_size(next.length) > limit || !is_sequel(log, first, &next))
            break;
        struct claim claim = claim_of(&next, false);
        struct record record = {.kind = RECORD_ENTRY,
                                .user = first->user,
                                .flags = record_flags(&next, &claim),
                                .producer = next.producer,
                                .sequence = next.sequence};
        replica_add(replica, &record, slice_of(queued + taken + sizeof next, next.length));
        proposal->count++;
        taken += size;
    }
    proposal->until = log->tail.position;
    return taken;
}
