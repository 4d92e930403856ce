#include "tests/unit/kv_probe.h"

uint64_t probes_answered[KV_QUERY_SUMMARY + 1];

static const struct model_range contenders = {5, 9};

static void choose(struct probe *probe, const struct model *model)
{
    static const uint16_t flags[] = {
        [KV_QUERY_RANGE] = KV_KEYS_ONLY | KV_COUNT | KV_COUNT_ONLY | KV_CONTINUES | KV_AT_STEP,
        [KV_QUERY_PATH] = KV_CONTINUES,
        [KV_QUERY_WATCH] = KV_KEYS_ONLY | KV_PREVIOUS | KV_NO_PUTS | KV_NO_DELETES | KV_NO_WAIT,
        [KV_QUERY_SUMMARY] = 0,
    };
    const struct model_state *latest = model_latest(model);
    struct kv_query *query = &probe->query;
    *query =
        (struct kv_query){.kind = 1 + model_random(KV_QUERY_SUMMARY), .limit = model_random(4)};
    query->flags = flags[query->kind] & model_random(512);
    query->flags &= model_random(512);
    int back = (int)model_random(min_u64(model->latest + 1, model_random(4) ? 8 : 200));
    query->revision = model_random(3) ? latest[-back].revision : 0;
    if (model_random(20) == 0)
        query->revision = latest->revision + 1;
    query->step = query->flags & KV_AT_STEP ? model_random(8) : 0;
    query->number = 1 + (int64_t)model_random(MODEL_LEASES);
    if (query->kind == KV_QUERY_HOLDER)
        query->number = latest[-back].keys[contenders.first + model_random(4)].created;
    probe->range =
        query->kind == KV_QUERY_HOLDER ? (struct model_range){4, -1} : model_random_range();
    probe->seen = 0;
    do
        model_random_change(model, &probe->txn);
    while (model_has_duplicate(&probe->txn));
}

static void start(struct probe *probe, const struct model *model)
{
    struct kv_bounds bounds = model_bounds(probe->range);
    uint64_t room[16 * KIB];
    if (probe->query.kind == KV_QUERY_PATH) {
        struct kv_encoder encoder = kv_encoder_of(room, sizeof room);
        model_encode(&probe->txn, &encoder);
        bounds = (struct kv_bounds){{room, encoder.length}};
    }
    probe->search = start_search(probe->query, bounds);
    probe->first_latest = model_latest(model)->revision;
    probe->first_compacted = model->compacted;
}

static void check_item(const struct probe *probe, const struct kv_item *item, int name,
                       const struct model_key *key, uint32_t flags)
{
    require(item);
    require(item->flags == (flags | (key->version == 0 ? KV_IS_DELETION : 0)));
    require(kv_span_compare(kv_item_key(item), span_of(model_names[name])) == 0);
    int value = probe->query.flags & KV_KEYS_ONLY ? 0 : key->value;
    require(kv_span_compare(kv_item_value(item), model_value(value)) == 0);
    require(item->created == key->created && item->modified == key->modified);
    require(item->version == key->version && item->lease == key->lease);
}

/* A page of a range, or of a lease's keys. */
static void check_page(const struct probe *probe, const struct kv_answer *answer,
                       const struct model_state *state)
{
    const struct kv_query *query = &probe->query;
    bool is_range = query->kind == KV_QUERY_RANGE;
    struct kv_items items = kv_items_of(answer);
    uint64_t total = 0;
    for (int name = probe->range.first; name < MODEL_KEYS; name++) {
        const struct model_key *key = &state->keys[name];
        if (query->flags & KV_AT_STEP && key->modified == state->revision && key->op >= query->step)
            key = &state[-1].keys[name];
        if (key->version == 0 ||
            !(is_range ? model_range_has(probe->range, name) : key->lease == query->number))
            continue;
        if (total++ < answer->count)
            check_item(probe, kv_items_next(&items), name, key, 0);
    }
    require(items.left == 0 && (query->limit == 0 || answer->count <= query->limit));
    require(!(query->flags & (KV_COUNT | KV_COUNT_ONLY)) || answer->total == total);
    if (query->flags & KV_COUNT_ONLY)
        total = 0;
    require(answer->flags == (answer->count < total ? KV_MORE : 0));
    require(answer->count > 0 || total == 0);
}

static void check_read(const struct probe *probe, const struct kv_answer *answer,
                       const struct model *model)
{
    const struct kv_query *query = &probe->query;
    int64_t needed = answer->revision - (query->flags & KV_AT_STEP ? 1 : 0);
    require(query->revision != 0 ? answer->revision == query->revision
                                 : answer->revision >= probe->first_latest);
    require((answer->code == KV_FUTURE_REVISION) == (query->revision > probe->first_latest));
    if (answer->code != KV_OK) {
        require(answer->code == KV_FUTURE_REVISION ||
                (answer->code == KV_COMPACTED && needed < model->compacted));
        return;
    }
    require(needed >= model->jumped);
    require(query->flags & KV_CONTINUES || needed >= probe->first_compacted);
    const struct model_state *state = model_at(model, answer->revision);
    if (query->kind == KV_QUERY_RANGE) {
        check_page(probe, answer, state);
        return;
    }
    uint8_t marks[MODEL_OPS];
    model_judge(state, &probe->txn, marks);
    require(answer->count == probe->txn.count && memcmp(answer + 1, marks, answer->count) == 0);
}

/* Gives how many the watch wants of that revision, and their keys in order. */
static int list_changes(const struct probe *probe, const struct model_state *state, int *names)
{
    int count = 0;
    for (int op = 0; op < MODEL_OPS; op++) {
        for (int name = 0; name < MODEL_KEYS; name++) {
            const struct model_key *key = &state->keys[name];
            if (key->op == op && key->modified == state->revision &&
                model_range_has(probe->range, name) &&
                !(probe->query.flags & (key->version != 0 ? KV_NO_PUTS : KV_NO_DELETES)))
                names[count++] = name;
        }
    }
    return count;
}

static void check_event(const struct probe *probe, struct kv_items *items, int name,
                        const struct model_state *state, int64_t compacted)
{
    const struct model_key *previous = &state[-1].keys[name];
    bool has_previous = probe->query.flags & KV_PREVIOUS && previous->version != 0;
    const struct kv_item *item = kv_items_next(items);
    if (item->flags & KV_IS_PREVIOUS) {
        require(has_previous);
        check_item(probe, item, name, previous, KV_IS_PREVIOUS);
        item = kv_items_next(items);
    } else {
        require(!has_previous || state->revision <= compacted);
    }
    check_item(probe, item, name, &state->keys[name], 0);
}

static void check_watch(struct probe *probe, const struct kv_answer *answer,
                        const struct model *model)
{
    const struct kv_query *query = &probe->query;
    if (answer->code != KV_OK) {
        require(answer->code == KV_COMPACTED && query->revision < model->compacted);
        return;
    }
    if (query->revision == 0) {
        require(answer->count == 0 && answer->revision == probe->first_latest + 1);
        return;
    }
    require(query->step != 0 || query->revision >= probe->first_compacted);
    require((answer->flags == KV_MORE) == (answer->step != 0));
    struct kv_items items = kv_items_of(answer);
    for (int64_t revision = query->revision; revision < answer->revision + (answer->step != 0);
         revision++) {
        const struct model_state *state = model_at(model, revision);
        int names[MODEL_KEYS];
        int count = list_changes(probe, state, names);
        for (; probe->seen < count && items.left > 0; probe->seen++)
            check_event(probe, &items, names[probe->seen], state, model->compacted);
        if (revision == answer->revision)
            break;
        require(probe->seen == count);
        probe->seen = 0;
    }
    require(items.left == 0);
}

/* Gives the key to answer with, or -1 for none. */
static int find_holder(const struct model *model, const struct model_state *state, int64_t token,
                       bool *must_wait)
{
    int oldest = -1;
    bool is_present = token == 0;
    for (int name = contenders.first; name < contenders.end; name++) {
        int64_t created = state->keys[name].created;
        is_present |= created == token;
        if (created != 0 && (oldest < 0 || created < state->keys[oldest].created))
            oldest = name;
    }
    int64_t asked = token == 0 && oldest >= 0 ? state->keys[oldest].created : token;
    bool is_live = is_present && oldest >= 0 && asked >= model->jumped;
    *must_wait = is_live && state->keys[oldest].created != asked;
    return is_live ? oldest : -1;
}

static void check_holder(const struct probe *probe, const struct kv_answer *answer,
                         const struct model *model)
{
    require(answer->code == KV_OK && answer->revision >= probe->first_latest);
    const struct model_state *state = model_at(model, answer->revision);
    bool must_wait;
    int name = find_holder(model, state, probe->query.number, &must_wait);
    require(!must_wait && answer->count == (name >= 0));
    if (name >= 0)
        check_item(probe, (const struct kv_item *)(answer + 1), name, &state->keys[name], 0);
}

static void check_leases(const struct probe *probe, const struct kv_answer *answer,
                         const struct model *model)
{
    struct kv_items items = kv_items_of(answer);
    bool has_more = false;
    for (int64_t id = probe->query.number; id <= MODEL_LEASES; id++) {
        const struct kv_item *item = model->ttl_ns[id] != 0 ? kv_items_next(&items) : NULL;
        require(!item || item->lease == id);
        has_more |= model->ttl_ns[id] != 0 && !item;
    }
    require(items.left == 0 && answer->flags == (has_more ? KV_MORE : 0));
}

static void check_answer(struct probe *probe, const struct kv_answer *answer,
                         const struct model *model)
{
    const struct kv_query *query = &probe->query;
    require(answer->latest == model_latest(model)->revision);
    require(answer->compacted == model->compacted);
    if (query->kind == KV_QUERY_RANGE || query->kind == KV_QUERY_PATH) {
        check_read(probe, answer, model);
    } else if (query->kind == KV_QUERY_WATCH) {
        require(answer->count > 0 || answer->code != KV_OK || query->revision == 0 ||
                query->flags & KV_NO_WAIT);
        check_watch(probe, answer, model);
    } else if (query->kind == KV_QUERY_HOLDER) {
        check_holder(probe, answer, model);
    } else if (query->kind == KV_QUERY_LEASE) {
        require(answer->total == model->ttl_ns[query->number]);
        require(answer->code == (answer->total != 0 ? KV_OK : KV_NO_LEASE));
        check_page(probe, answer, model_latest(model));
    } else if (query->kind == KV_QUERY_LEASES) {
        check_leases(probe, answer, model);
    } else {
        struct kv_summary summary = model_summary(model);
        require(memcmp(answer + 1, &summary, offsetof(struct kv_summary, limit_bytes)) == 0);
    }
    probes_answered[query->kind] += answer->code == KV_OK;
}

static void check_wait(struct probe *probe, const struct model *model, bool is_applying)
{
    bool must_wait = probe->query.kind == KV_QUERY_LEASE && is_applying;
    if (probe->query.kind == KV_QUERY_HOLDER)
        find_holder(model, model_latest(model), probe->query.number, &must_wait);
    if (probe->query.kind == KV_QUERY_WATCH) {
        const struct kv_answer *progress = answer_of(probe->search);
        struct probe copy = *probe;
        check_watch(&copy, progress, model);
        must_wait = progress->count == 0 && progress->revision > model_latest(model)->revision;
    }
    require(must_wait);
}

void probe_stop(struct probe *probe)
{
    kv_search_free(probe->search);
    probe->search = NULL;
    probe->query.kind = 0;
}

void probe_step(struct probe *probe, struct kv *kv, const struct model *model, bool is_applying)
{
    if (probe->query.kind == 0)
        choose(probe, model);
    if (!probe->search)
        start(probe, model);
    uint64_t budget = 1 + model_random(4);
    enum kv_progress progress = kv_search_run(kv, probe->search, now_ns, &budget);
    if (progress == KV_SEARCHING) {
        require(budget == 0);
        return;
    }
    const struct kv_answer *answer = answer_of(probe->search);
    if (progress == KV_WAITING) {
        check_wait(probe, model, is_applying);
        if (model_random(30) == 0)
            probe_stop(probe);
        return;
    }
    require(kv_answer_is_whole(answer, slice_length(kv_search_answer(probe->search)),
                               probe->query.kind));
    check_answer(probe, answer, model);
    bool goes_on = probe->query.kind == KV_QUERY_WATCH && answer->code == KV_OK && model_random(8);
    probe->query.revision = answer->revision;
    probe->query.step = answer->step;
    probe_stop(probe);
    if (goes_on)
        probe->query.kind = KV_QUERY_WATCH;
}
