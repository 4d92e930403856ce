/* A client's reads and watches of the key store, and what each answer must be. */
#include "common/base/invariant.h"
#include "tests/sim/world.h"

static struct kv_query draw_query(struct client *client)
{
    struct agenda *agenda = &client->world->agenda;
    const struct key_client *keys = &client->keys;
    const struct model *model = client->world->model;
    if (one_in(agenda, 2))
        return (struct kv_query){KV_QUERY_WATCH, one_in(agenda, 2) ? KV_NO_WAIT : 0,
                                 .limit = (uint32_t)draw_below(agenda, 4),
                                 .revision = keys->watch_revision, .step = keys->watch_step};
    if (one_in(agenda, 2))
        return (struct kv_query){KV_QUERY_RANGE};
    int64_t own = model->keys[keys->lease].created;
    return (struct kv_query){KV_QUERY_HOLDER,
                             .number = own <= keys->synced.floor && one_in(agenda, 4) ? own : 0};
}

static size_t encode(struct kv_query query, uint8_t *bytes, size_t capacity)
{
    struct kv_encoder encoder = kv_encoder_of(bytes, capacity);
    struct kv_bounds all = {{"", 1}, {"", 1}};
    struct kv_bounds lock = {{MODEL_LOCK, strlen(MODEL_LOCK)}, KV_NO_SPAN};
    kv_encode_query(&encoder, query, query.kind == KV_QUERY_HOLDER ? lock : all);
    return encoder.length;
}

static void watch_from(struct key_client *keys, int64_t revision)
{
    keys->watch_from = keys->watch_revision = revision;
    keys->watch_step = 0;
    memset(keys->watched, 0, sizeof keys->watched);
}

bool key_lookups_ask(struct client *client)
{
    struct key_client *keys = &client->keys;
    if (keys->synced.terms.position == 0 || client->session.query.state != QUERY_NONE)
        return false;
    if (keys->asked.rebuilds != keys->synced.rebuilds)
        watch_from(keys, 1);
    keys->asked = keys->synced;
    keys->query = draw_query(client);
    memcpy(keys->bytes, &keys->asked.terms, sizeof keys->asked.terms);
    size_t length = sizeof keys->asked.terms;
    length += encode(keys->query, keys->bytes + length, sizeof keys->bytes - length);
    struct request request = {
        .length = (uint32_t)length, .kind = REQUEST_LOOKUP, .lookup.subject = LOOKUP_KEYS};
    query_start(&client->session.query, request, keys->bytes, client->answer);
    return true;
}

/* Whether it has just the keys that there were, as far as it goes. */
static bool range_is_right(const struct model *model, const struct kv_answer *answer)
{
    struct kv_items items = kv_items_of(answer);
    for (int key = 0; key < MODEL_KEYS && (items.left > 0 || (answer->flags & KV_MORE) == 0);
         key++) {
        struct model_version version = model_version_at(model, key, answer->revision);
        if (version.created == 0)
            continue;
        const struct kv_item *item = kv_items_next(&items);
        if (item == NULL || model_key_number(kv_item_key(item)) != key ||
            !model_matches(&version, item))
            return false;
    }
    return items.left == 0 && answer->code == KV_OK;
}

static void check_holder(struct client *client, const struct kv_answer *answer)
{
    struct key_client *keys = &client->keys;
    struct kv_items items = kv_items_of(answer);
    const struct kv_item *item = kv_items_next(&items);
    const struct model *model = client->world->model;
    int64_t holder = model_holder_at(model, answer->revision);
    if (keys->query.number != 0 && keys->query.number != holder)
        holder = 0;
    client_require(client, (item != NULL ? item->created : 0) == holder,
                   "histories are linearizable: it was told of another holder than there was");
    /* By the fastest clock that there is. */
    uint64_t passed_ns =
        (client->world->agenda.now_ns - model->jumped_ns) * SIM_FASTEST_CLOCK / 1024;
    client_require(client, holder == 0 || model->void_below == 0 || answer->total <= passed_ns,
                   "a lock's holder was told that the recovery is longer ago than it is");
    keys->token = holder != 0 ? holder : keys->token;
}

static void take_event(struct client *client, const struct kv_item *item)
{
    const struct model *model = client->world->model;
    int key = model_key_number(kv_item_key(item));
    for (size_t i = 0; i < model->event_count; i++) {
        if (model->events[i].modified != item->modified || model->events[i].key != key)
            continue;
        client_require(client, model_matches(&model->events[i], item),
                       "a watch gave a wrong event");
        client_require(client,
                       !client->keys.watched[i] && item->modified >= client->keys.watch_revision,
                       "a watch repeated an event");
        client->keys.watched[i] = true;
        client->world->tally.events_watched++;
        return;
    }
    client_require(client, false, "a watch gave a wrong event: there was none");
}

static void check_watch(struct client *client, const struct kv_answer *answer)
{
    struct key_client *keys = &client->keys;
    const struct model *model = client->world->model;
    if (answer->code != KV_OK) {
        client_require(client,
                       answer->code == KV_COMPACTED && answer->compacted > keys->watch_revision,
                       "a watch failed for no reason");
        watch_from(keys, answer->compacted);
        return;
    }
    struct kv_items items = kv_items_of(answer);
    for (const struct kv_item *item; (item = kv_items_next(&items)) != NULL;)
        take_event(client, item);
    keys->watch_revision = answer->revision;
    keys->watch_step = answer->step;
    for (size_t i = 0; i < model->event_count && model->events[i].modified < answer->revision; i++)
        client_require(client, keys->watched[i] || model->events[i].modified < keys->watch_from,
                       "a watch skipped an event");
}

void key_lookups_check(struct client *client, bool is_current)
{
    struct key_client *keys = &client->keys;
    const struct model *model = client->world->model;
    const struct reply *reply = &client->session.query.reply;
    const struct kv_answer *answer = (const void *)client->answer;
    if (reply->status != REPLY_OK || !is_current || keys->asked.rebuilds != model->rebuilds ||
        keys->asked.terms.lineage.era != client->world->ledger.era) {
        keys->synced.terms.position = 0;
        return;
    }
    client_require(client, kv_answer_is_whole(answer, reply->length, keys->query.kind),
                   "a lookup's answer is garbled");
    client_require(
        client, answer->latest >= keys->asked.floor && answer->latest <= model->revision,
        "histories are linearizable: a read of keys missed a command that came before it");
    if (keys->query.kind == KV_QUERY_WATCH)
        check_watch(client, answer);
    else if (keys->query.kind == KV_QUERY_HOLDER)
        check_holder(client, answer);
    else
        client_require(client,
                       answer->revision >= keys->asked.floor && range_is_right(model, answer),
                       "histories are linearizable: it read other keys than there were");
    client->world->tally.lookups++;
}

bool key_lookups_match(const struct host *host)
{
    const struct model *model = host->world->model;
    struct kv *kv = host->node->keys.applier.kv;
    alignas(8) uint8_t bytes[64];
    struct kv_query all = {KV_QUERY_RANGE, .limit = MODEL_KEYS};
    struct kv_search *search = kv_search_new(slice_of(bytes, encode(all, bytes, sizeof bytes)));
    uint64_t budget = UINT64_MAX;
    enum kv_progress progress = kv_search_run(kv, search, host->node->context.now_ns, &budget);
    assert(progress == KV_ANSWERED);
    struct kv_summary own = kv_summarise(kv);
    struct kv_summary right = kv_summarise(model->store);
    bool matches = kv_revision(kv) == model->revision && memcmp(&own, &right, sizeof own) == 0 &&
                   range_is_right(model, (const void *)kv_search_answer(search).part[0]);
    kv_search_free(search);
    return matches;
}
