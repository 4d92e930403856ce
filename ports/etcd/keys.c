/* The KV service. A change's results are read from this member's history, once it has committed. */
#include "ports/etcd/gather.h"
#include "ports/etcd/leader.h"
#include "ports/etcd/outlook.h"
#include "ports/etcd/services.h"
#include "ports/etcd/translate.h"
#include "session/kv_details.h"

/* A put or a delete alone is a transaction's op with no transaction around it. */
struct work {
    struct gather gather; /* first, so that its callbacks can find the rest */
    Etcd__Op root;
    struct translation translation;
    struct kv_details *details;
    struct kv_step step;    /* whose keys are being gathered */
    Etcd__Result **results; /* by the ops' numbers */
    bool has_written;       /* by that step */
};

static struct work *begin(struct call *call, void (*gathered)(struct gather *gather))
{
    call->state =
        ARENA_NEW(&call->arena, struct work, {.gather = {.search.call = call, .done = gathered}});
    return call->state;
}

void keys_stop(struct call *call)
{
    gather_stop(call->state);
}

static void answer_range(struct gather *gather)
{
    Etcd__Header header = outlook_header(gather->latest);
    gather->response.header = &header;
    call_respond(gather->search.call, &gather->response.base);
}

void keys_range(struct call *call, const ProtobufCMessage *request)
{
    const Etcd__RangeRequest *range = (const void *)request;
    if (call_fails(call, range->key.len > 0 ? SUCCESS : FAILURE_EMPTY_KEY))
        return;
    struct gather *gather = &begin(call, answer_range)->gather;
    gather->search.freshness = range->serializable ? FRESH_AS_TOLD : FRESH_AS_SYNCED;
    struct kv_query query = {.kind = KV_QUERY_RANGE,
                             .revision = range->revision > 0 ? range->revision : 0};
    gather_start(gather, query, bounds_of(range->key, range->range_end), range);
}

/* As etcd's: an inner op's has only the revision that it saw or made, and a transaction's not that.
 */
static Etcd__Header *header_for_step(struct work *work)
{
    const struct kv_details *details = work->details;
    Etcd__Header header = ETCD__HEADER__INIT;
    if (work->step.number == 0)
        header = outlook_header(details->revision);
    else if (work->step.op->kind != KV_OP_TXN)
        header.revision = details->revision - (details->wrote && !work->has_written);
    return arena_copy(&work->gather.search.call->arena, &header, sizeof header);
}

static Etcd__Result result_of_step(struct work *work, const Etcd__RangeResponse *found)
{
    struct arena *arena = &work->gather.search.call->arena;
    uint8_t kind = work->step.op->kind;
    Etcd__Result result = ETCD__RESULT__INIT;
    work->has_written |= kind == KV_OP_PUT || (kind == KV_OP_DELETE && found->count > 0);
    Etcd__Header *header = header_for_step(work);
    if (kind == KV_OP_RANGE) {
        result.kind_case = ETCD__RESULT__KIND_RESPONSE_RANGE;
        result.response_range = arena_copy(arena, found, sizeof *found);
        result.response_range->header = header;
    } else if (kind == KV_OP_PUT) {
        result.kind_case = ETCD__RESULT__KIND_RESPONSE_PUT;
        result.response_put = ARENA_NEW(arena, Etcd__PutResponse, ETCD__PUT_RESPONSE__INIT);
        result.response_put->header = header;
        result.response_put->prev_kv = found->n_kvs > 0 ? found->kvs[0] : NULL;
    } else if (kind == KV_OP_DELETE) {
        Etcd__DeleteResponse delete = {PROTOBUF_C_MESSAGE_INIT(&etcd__delete_response__descriptor),
                                       header, found->count, found->n_kvs, found->kvs};
        result.kind_case = ETCD__RESULT__KIND_RESPONSE_DELETE_RANGE;
        result.response_delete_range = arena_copy(arena, &delete, sizeof delete);
    } else {
        result.kind_case = ETCD__RESULT__KIND_RESPONSE_TXN;
        result.response_txn = ARENA_NEW(arena, Etcd__TxnResponse, ETCD__TXN_RESPONSE__INIT);
        result.response_txn->header = header;
        result.response_txn->succeeded = work->step.holds;
    }
    return result;
}

static void add_result(struct work *work, const Etcd__RangeResponse *found)
{
    struct arena *arena = &work->gather.search.call->arena;
    uint32_t number = work->step.number;
    Etcd__Result result = result_of_step(work, found);
    work->results[number] = arena_copy(arena, &result, sizeof result);
    if (number == 0)
        return;
    Etcd__TxnResponse *txn = work->results[work->translation.sources[number].parent]->response_txn;
    txn->responses = arena_grow(arena, txn->responses, txn->n_responses, sizeof(void *));
    txn->responses[txn->n_responses++] = work->results[number];
}

/* What has to be read of the keys that the step found, or NULL. */
static const Etcd__RangeRequest *wanted_of_step(const struct work *work)
{
    static const Etcd__RangeRequest all = {.count_only = false};
    static const Etcd__RangeRequest count = {.count_only = true};
    const Etcd__Op *op = work->translation.sources[work->step.number].op;
    switch (work->step.op->kind) {
    case KV_OP_RANGE:
        return op->request_range;
    case KV_OP_PUT:
        return op->request_put->prev_kv ? &all : NULL;
    case KV_OP_DELETE:
        if (op->request_delete_range->prev_kv && work->details->deleted > 0)
            return &all;
        return kv_details_know_count(work->details) ? NULL : &count;
    default:
        return NULL;
    }
}

static void gather_step(struct work *work, const Etcd__RangeRequest *wanted)
{
    struct kv_query query;
    struct kv_bounds bounds;
    enum kv_code code = kv_details_query(work->details, work->step, &query, &bounds);
    if (!call_fails(work->gather.search.call, status_of_code(code)))
        gather_start(&work->gather, query, bounds, wanted);
}

static void go_on(struct work *work)
{
    while (kv_details_next(work->details, &work->step)) {
        const Etcd__RangeRequest *wanted = wanted_of_step(work);
        if (wanted != NULL) {
            gather_step(work, wanted);
            return;
        }
        add_result(work, &(Etcd__RangeResponse){.count = (int64_t)work->details->deleted});
    }
    /* All kinds of response share its place. */
    call_respond(work->gather.search.call, (const void *)work->results[0]->response_txn);
}

static void on_gathered(struct gather *gather)
{
    add_result((struct work *)gather, &gather->response);
    go_on((struct work *)gather);
}

static void on_path(struct search *search, const struct kv_answer *answer)
{
    struct work *work = (struct work *)search;
    if (call_fails(search->call, status_of_code(answer->code)))
        return;
    if (kv_details_take_path(work->details, answer))
        go_on(work);
    else
        call_finish(search->call, FAILURE_GARBLED);
}

/* `outcome` is NULL for a transaction that only reads. */
static void find_results(struct work *work, const struct reply *outcome)
{
    struct search *search = &work->gather.search;
    struct arena *arena = &search->call->arena;
    work->results = arena_take(arena, work->translation.count * sizeof(void *));
    work->details = arena_take(arena, sizeof *work->details);
    kv_details_init(work->details, work->translation.command, outcome);
    if (!kv_details_lack_path(work->details)) {
        go_on(work);
        return;
    }
    search->answered = on_path;
    search->query = kv_details_path_query(work->details);
    search->bounds = (struct kv_bounds){.key = work->details->ops};
    search_start(search);
}

static void on_applied(struct call *call, const struct operation *operation)
{
    struct work *work = call->state;
    if (call->has_ended || leader_refused(call, operation))
        return;
    call->is_applied = true;
    search_follow(&work->gather.search, operation);
    find_results(work, &operation->outcome);
}

static void run(struct call *call, Etcd__Op root)
{
    struct work *work = begin(call, on_gathered);
    struct translation *translation = &work->translation;
    work->root = root;
    if (call_fails(call, translate(&work->root, &call->arena, translation)))
        return;
    if (!translation->writes) {
        work->gather.search.freshness =
            translation->is_serializable ? FRESH_AS_TOLD : FRESH_AS_SYNCED;
        find_results(work, NULL);
    } else if (call_may(call, REQUEST_COMMAND)) {
        bool is_plain_put =
            root.kind_case == ETCD__OP__KIND_REQUEST_PUT && !translation->wants_details;
        leader_command(call, translation->command, is_plain_put ? leader_conclude : on_applied);
    }
}

void keys_put(struct call *call, const ProtobufCMessage *request)
{
    run(call, (Etcd__Op){.kind_case = ETCD__OP__KIND_REQUEST_PUT, .request_put = (void *)request});
}

void keys_delete(struct call *call, const ProtobufCMessage *request)
{
    run(call, (Etcd__Op){.kind_case = ETCD__OP__KIND_REQUEST_DELETE_RANGE,
                         .request_delete_range = (void *)request});
}

void keys_txn(struct call *call, const ProtobufCMessage *request)
{
    run(call, (Etcd__Op){.kind_case = ETCD__OP__KIND_REQUEST_TXN, .request_txn = (void *)request});
}

/* The client's next call here must find it done, and a compaction makes no revision to wait for. */
static void on_compacted(struct call *call, const struct operation *operation)
{
    if (!leader_refused(call, operation))
        search_conclude(call);
}

void keys_compact(struct call *call, const ProtobufCMessage *request)
{
    int64_t revision = ((const Etcd__CompactRequest *)request)->revision;
    leader_order(call, kv_encode_order(KV_COMPACT, revision, 0), on_compacted);
}
