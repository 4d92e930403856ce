#include "member/state.h"

#define LEND_BYTES (64 * KIB)

/* Enough for every peer to have been asked more than once. */
#define HOPELESS_REFUSALS ((uint64_t)2 * MAX_MEMBERS)

/* A reply is followed by the bytes from `offset` on. A total of zero means "I cannot help". */
struct repair_message {
    struct message_head head;
    struct log_point at;
    uint64_t offset;
    uint64_t total;
    struct log_point first; /* where the replying member's log begins */
    struct span span;       /* of the record before that */
};

#define CHUNK_BYTES (MAX_MESSAGE_BYTES - sizeof(struct repair_message))

static bool same_point(struct log_point a, struct log_point b)
{
    return a.position == b.position && a.chain == b.chain;
}

static bool is_stored(const struct log *log, struct log_point at)
{
    return at.position >= log->first.position && at.position < log_stored(log).position;
}

void repair_damage_at(struct member *node, struct log_point at)
{
    struct repair *repair = &node->repair;
    /* A place that nobody can mend must not keep others from being mended. */
    bool occupied =
        repair->damaged && (same_point(at, repair->at) ||
                            node_now(node) - repair->since_ns < steer_patience_ns(node) / 4);
    if (occupied || repair->patch_job.busy || !is_stored(&node->replica.log, at))
        return;
    node_note(node, "the stored log is damaged after entry %ju: asking the other members for it",
              (uintmax_t)at.index);
    repair->damaged = true;
    repair->at = at;
    repair->since_ns = node_now(node);
    repair->refusals = 0;
    repair->received_bytes = 0;
    repair->cuts = node->replica.log.cuts;
    repair->ask_at_ns = 0;
    node->stirred = true;
}

static void ask(struct member *node)
{
    struct repair *repair = &node->repair;
    struct repair_message request = {.head = {.kind = MESSAGE_REPAIR_REQUEST},
                                     .at = repair->at,
                                     .offset = repair->received_bytes};
    node_send(node, repair->peer, &request, sizeof request);
    repair->ask_at_ns = node_now(node) + 4 * node->settings.timeout_ns;
}

bool repair_is_hopeless(const struct member *node)
{
    const struct repair *repair = &node->repair;
    const struct replica *replica = &node->replica;
    return repair->damaged && repair->cuts == replica->log.cuts &&
           is_stored(&replica->log, repair->at) && repair->refusals >= HOPELESS_REFUSALS &&
           node_now(node) - repair->since_ns >= steer_patience_ns(node) &&
           is_majority(replica->alive, replica_voters(replica));
}

void repair_give_up(struct member *node, bool even_committed)
{
    uint64_t count = node->replica.log.tail.index - node->repair.at.index;
    if (replica_give_up_from(&node->replica, node->repair.at, even_committed))
        node_note(node,
                  "no member has a good copy: setting the %ju entries from the damage on aside, in "
                  "the files named old-*",
                  (uintmax_t)count);
}

/* Rule 8. A record that no peer has can make ours the best log, which nobody can be fed from. */
static bool may_be_uncommitted(const struct member *node)
{
    const struct replica *replica = &node->replica;
    return node->repair.at.position >= replica->log.commit.position &&
           (replica->standing == STANDING_SOUND || replica->standing == STANDING_RECOVERING);
}

void repair_tend(struct member *node)
{
    struct repair *repair = &node->repair;
    const struct log *log = &node->replica.log;
    if (repair_is_hopeless(node) && may_be_uncommitted(node))
        repair_give_up(node, false);
    if (repair->damaged && (repair->cuts != log->cuts || !is_stored(log, repair->at)))
        repair->damaged = false;
    uint16_t peers = liveness_peers(&node->election.liveness);
    if (!repair->damaged || peers == 0 || node_now(node) < repair->ask_at_ns)
        return;
    repair->peer = next_member(peers, repair->peer);
    if (repair->peer == NO_MEMBER)
        repair->peer = next_member(peers, NO_MEMBER);
    repair->received_bytes = 0;
    ask(node);
}

/*
 * How many of the received bytes are our own log's. The checksums show that they continue it, but
 * so would another leader's records: only the epoch tells that they are the ones we had.
 */
static size_t usable_bytes(const struct member *node)
{
    const struct repair *repair = &node->repair;
    const struct log *log = &node->replica.log;
    struct log_point at = repair->at;
    size_t usable = 0;
    struct record record;
    while (record_check_bytes(repair->received + usable, repair->received_bytes - usable, at,
                              &record)) {
        at = point_after(at, &record);
        if (at.position > log_stored(log).position ||
            history_span_before(&log->history, at.position).epoch != record.epoch)
            break;
        usable = at.position - repair->at.position;
    }
    return usable;
}

static void patched(struct member *node, struct disk_job *job)
{
    if (job->result != STORE_OK)
        return;
    node->repair.mended++;
    node_note(node, "mended the log after entry %ju with a copy from member %d",
              (uintmax_t)job->patch.at.index, node->repair.peer);
}

void repair_receive_reply(struct member *node, int peer, const void *bytes, size_t length)
{
    struct repair *repair = &node->repair;
    struct repair_message reply;
    if (!message_take(&reply, sizeof reply, bytes, length) || !repair->damaged ||
        repair->cuts != node->replica.log.cuts || peer != repair->peer ||
        !same_point(reply.at, repair->at) || reply.offset != repair->received_bytes)
        return;
    /* Damage that a peer has already trimmed away need not be mended, only stepped over. */
    struct log *log = &node->replica.log;
    struct span own = history_span_before(&log->history, reply.first.position);
    if (span_is_same(&own, &reply.span) && reply.first.position > repair->at.position &&
        reply.first.position <= min_u64(log->commit.position, log_stored(log).position)) {
        /* The history stays whole, since the segments still begin earlier after a restart. */
        log->first = reply.first;
        return;
    }
    size_t chunk = min_u64(length - sizeof reply, node->replica.log.write_span - reply.offset);
    memcpy(repair->received + reply.offset, (const uint8_t *)bytes + sizeof reply, chunk);
    repair->received_bytes += chunk;
    if (chunk > 0 && repair->received_bytes < reply.total) {
        ask(node);
        return;
    }
    size_t usable = usable_bytes(node);
    repair->ask_at_ns = node_now(node) + node->settings.heartbeat_ns;
    repair->refusals += usable == 0;
    if (usable == 0)
        return;
    repair->damaged = false;
    repair->patch_job.patch = (struct patch_order){repair->at, repair->received, usable};
    job_submit(node, &repair->patch_job, JOB_PATCH, patched);
}

static void lend(struct member *node, int peer, struct log_point at, uint64_t offset,
                 uint64_t total)
{
    struct {
        struct repair_message reply;
        uint8_t bytes[CHUNK_BYTES];
    } message;
    message.reply = (struct repair_message){
        {.kind = MESSAGE_REPAIR_REPLY},   at, offset, total, node->replica.log.first,
        log_base(&node->replica.log).span};
    size_t chunk = offset < total ? min_u64(total - offset, CHUNK_BYTES) : 0;
    if (chunk > 0)
        memcpy(message.bytes, node->repair.lend_job.read.buffer + offset, chunk);
    node_send(node, peer, &message, sizeof message.reply + chunk);
}

static uint64_t bytes_on_hand(const struct disk_job *job)
{
    return job->result == STORE_OK ? job->read.end.position - job->read.from.position : 0;
}

static void lend_read_done(struct member *node, struct disk_job *job)
{
    lend(node, node->repair.borrower, job->read.from, node->repair.borrowed_bytes,
         bytes_on_hand(job));
}

void repair_receive_request(struct member *node, int peer, const void *bytes, size_t length)
{
    struct repair *repair = &node->repair;
    struct disk_job *job = &repair->lend_job;
    const struct log *log = &node->replica.log;
    struct repair_message request;
    if (!message_take(&request, sizeof request, bytes, length))
        return;
    if (job->busy || !is_stored(log, request.at)) {
        lend(node, peer, request.at, request.offset, 0);
    } else if (request.offset > 0 && same_point(request.at, job->read.from)) {
        lend(node, peer, request.at, request.offset, bytes_on_hand(job));
    } else {
        repair->borrower = peer;
        repair->borrowed_bytes = request.offset;
        job->read.from = request.at;
        job->read.limit = log_stored(log).position;
        job->read.usual_bytes = LEND_BYTES;
        job_submit(node, job, JOB_READ, lend_read_done);
    }
}
