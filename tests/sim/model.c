#include "common/base/invariant.h"
#include "tests/sim/world.h"

static void require(const struct world *world, bool holds, const char *otherwise)
{
    if (!holds)
        world_fail(world, "the key store: %s", otherwise);
}

struct kv_span model_key_name(int key, uint8_t room[4])
{
    bool is_plain = key >= MODEL_LEASES;
    room[0] = is_plain ? (uint8_t)('a' + key - MODEL_LEASES) : MODEL_LOCK[0];
    room[1] = '/';
    room[2] = (uint8_t)key;
    return (struct kv_span){room, is_plain ? 1 : 3};
}

int model_key_number(struct kv_span name)
{
    const uint8_t *bytes = name.data;
    return name.length == 1 ? bytes[0] - 'a' + MODEL_LEASES : bytes[2];
}

struct model_version model_version_at(const struct model *model, int key, int64_t revision)
{
    if (model->keys[key].modified <= revision)
        return model->keys[key];
    for (size_t i = model->event_count; i > 0; i--) {
        if (model->events[i - 1].key == key && model->events[i - 1].modified <= revision)
            return model->events[i - 1];
    }
    return (struct model_version){0};
}

int64_t model_holder_at(const struct model *model, int64_t revision)
{
    int64_t oldest = 0;
    for (int key = 0; key < MODEL_LEASES; key++) {
        int64_t created = model_version_at(model, key, revision).created;
        if (created != 0 && (oldest == 0 || created < oldest))
            oldest = created;
    }
    return oldest < model->void_below && revision >= model->void_below ? 0 : oldest;
}

bool model_matches(const struct model_version *version, const struct kv_item *item)
{
    if (version->created == 0)
        return (item->flags & KV_IS_DELETION) != 0 && item->modified == version->modified;
    return item->created == version->created && item->modified == version->modified &&
           item->version == version->version && item->lease == version->put->lease &&
           item->value_length == version->put->value_length &&
           memcmp(kv_item_value(item).data, &version->put->value, sizeof version->put->value) == 0;
}

/* A NULL deed deletes it. */
static void change(struct model *model, int key, const struct deed *put)
{
    struct model_version *now = &model->keys[key];
    int64_t revision = model->revision + 1;
    if (put == NULL && now->created == 0)
        return;
    *now = put == NULL
               ? (struct model_version){.modified = revision, .key = key}
               : (struct model_version){revision, now->created != 0 ? now->created : revision,
                                        now->version + 1, put, key};
    assert(model->event_count < MODEL_EVENTS);
    model->events[model->event_count++] = *now;
}

static void end_lease(struct model *model, int lease)
{
    model->leases[lease].exists = false;
    for (int key = 0; key < MODEL_KEYS; key++) {
        if (model->keys[key].created != 0 && model->keys[key].put->lease == lease)
            change(model, key, NULL);
    }
}

/* Gives whether its comparison held. */
static bool carry_out(struct model *model, const struct deed *deed)
{
    const struct model_version *now = &model->keys[deed->key];
    if ((deed->kind == DEED_SWAP && (now->created != 0 ? now->modified : 0) != deed->revision) ||
        (deed->kind == DEED_CONTEND && now->created != 0))
        return false;
    if (deed->kind <= DEED_CONTEND)
        change(model, deed->key, deed);
    if (deed->kind == DEED_SWAP)
        change(model, deed->key + 1, deed);
    for (int key = deed->key; deed->kind == DEED_DELETE && key < deed->end; key++)
        change(model, key, NULL);
    if (deed->kind == DEED_GRANT)
        model->leases[deed->lease].exists = true;
    if (deed->kind == DEED_REVOKE)
        end_lease(model, deed->lease);
    return true;
}

static void take_deed(struct world *world, const struct record *header,
                      const struct kv_outcome *outcome)
{
    struct model *model = world->model;
    uint64_t client = header->producer % LEDGER_CLIENTS - 1;
    struct deed *deed = &model->deeds[client][header->sequence];
    uint8_t user = ((const struct kv_command *)model->command)->user;
    require(world,
            clients_change_users(world) || user == client_link_user(world->clients[client].links),
            "a command names another user");
    if (outcome->fate != KV_DONE)
        return;
    if (deed->is_done) {
        require(world,
                kv_revision(model->store) == model->revision &&
                    outcome->revision == deed->outcome.revision,
                "exactly once: a command was applied twice");
        world->tally.repeated_commands++;
        return;
    }
    require(world, !deed->refused, "a command that was reported as not done has been applied");
    require(world, header->sequence == 1 || deed[-1].is_done || deed[-1].finished,
            "a command overtook one that is still being tried");
    deed->is_done = true;
    deed->outcome = *outcome;
    if (outcome->verdict.code != KV_OK)
        return;
    bool held = carry_out(model, deed);
    require(world,
            deed->kind > DEED_CONTEND || held == ((outcome->verdict.flags & KV_SUCCEEDED) != 0),
            "a transaction took the wrong branch");
}

static void check_lease_time(const struct world *world, const struct model_lease *lease)
{
    require(world,
            lease->expired_ns == 0 || lease->expired_ns >= lease->certain_until_ns ||
                lease->is_abandoned || lease->era != world->ledger.era,
            "a lease has ended early");
}

void model_promise(struct world *world, int lease, uint64_t until_ns)
{
    struct model_lease *promised = &world->model->leases[lease];
    promised->certain_until_ns = max_u64(promised->certain_until_ns, until_ns);
    check_lease_time(world, promised);
}

static void take_duty(struct world *world, uint16_t kind, bool is_new)
{
    struct model *model = world->model;
    if (kind == KV_JUMP)
        model->void_below = model->revision = kv_revision(model->store);
    if (kind == KV_JUMP && is_new)
        model->jumped_ns = world->agenda.now_ns;
    for (int id = 1; id <= model->lease_count && kind == KV_EXPIRE; id++) {
        uint64_t left_ns = 0;
        if (!model->leases[id].exists || kv_time_left(model->store, id, 0, &left_ns))
            continue;
        end_lease(model, id);
        if (!is_new)
            continue;
        model->leases[id].expired_ns = world->agenda.now_ns;
        check_lease_time(world, &model->leases[id]);
        world->tally.leases_expired++;
    }
}

static struct kv_outcome apply(struct model *model, const struct ledger_record *record)
{
    struct kv_outcome outcome;
    kv_begin(model->store,
             &(struct kv_input){model->command, model->command_length, record->end.position,
                                record->header.producer, record->header.sequence});
    for (uint64_t budget = UINT64_MAX; !kv_apply(model->store, 0, &budget, &outcome);)
        budget = UINT64_MAX;
    model->command_length = 0;
    return outcome;
}

static void take_command(struct world *world, const struct ledger_record *record, bool is_new)
{
    struct model *model = world->model;
    require(world, model->store_id != 0, "a command is in a log that does not hold it");
    memcpy(model->command + model->command_length, record->payload, record->header.length);
    model->command_length += record->header.length;
    if ((record->header.flags & RECORD_GOES_ON) != 0)
        return;
    size_t events = model->event_count;
    struct kv_outcome outcome = apply(model, record);
    if (record->header.producer != 0)
        take_deed(world, &record->header, &outcome);
    else
        take_duty(world, ((const struct kv_command *)model->command)->kind, is_new);
    model->revision += model->event_count > events;
    require(world, model->revision == kv_revision(model->store),
            "exactly once: a command has not made the one revision that it should");
    require(world,
            !is_new || model->event_count == events || record->era != world->ledger.era ||
                model->revision > model->lost,
            "tokens only rise: a revision from before a recovery is given out again");
    model->given = model->revision > model->given ? model->revision : model->given;
}

void model_free(struct model *model)
{
    for (uint64_t budget = UINT64_MAX; model->store != NULL && !kv_free(model->store, &budget);)
        budget = UINT64_MAX;
    model->store = NULL;
}

static void begin_store(struct world *world, uint64_t id)
{
    struct model *model = world->model;
    model_free(model);
    model->store = kv_new(&(struct kv_settings){.limit_bytes = world->settings.kv_limit_bytes,
                                                .max_producers = world->settings.max_producers});
    model->store_id = id;
    model->revision = 1;
    model->void_below = 0;
    model->event_count = model->command_length = 0;
    memset(model->keys, 0, sizeof model->keys);
    for (int lease = 0; lease < MODEL_LEASES; lease++)
        model->leases[lease].exists = false;
}

static void take_record(struct world *world, struct ledger_record *record)
{
    struct model *model = world->model;
    const struct record *header = &record->header;
    const struct machine *store = registry_find(record->registry, KEY_STORE_NAME);
    bool is_new = !record->was_modelled;
    record->was_modelled = true;
    if ((store != NULL ? store->id : 0) != model->store_id)
        begin_store(world, store != NULL ? store->id : 0);
    if (header->kind == RECORD_COMMAND)
        take_command(world, record, is_new);
    else
        model->command_length = 0;
    if (is_new)
        check_machine_record(world, record);
    int64_t token = record_has_entries(header)
                        ? ledger_attempt(&world->ledger, header->producer, header->sequence)->token
                        : 0;
    require(world, token == 0 || token == model_holder_at(model, model->revision),
            "a fenced append of an old holder has got in");
    world->tally.fenced_entries += is_new && token != 0;
}

static void start_over(struct world *world)
{
    struct model *model = world->model;
    begin_store(world, 0);
    model->at = &world->ledger.records[0];
    model->rebuilds++;
    for (struct deed *deed = model->deeds[0]; deed < model->deeds[0] + SIM_CLIENTS * MODEL_DEEDS;
         deed++)
        deed->is_done = deed->refused = false;
}

void model_follow(struct world *world)
{
    static struct ledger_record *path[LEDGER_RECORDS];
    struct model *model = world->model;
    if (model == NULL || world->is_split)
        return;
    if (model->era != world->ledger.era)
        model->lost = model->given;
    model->era = world->ledger.era;
    if (model->at == NULL || !model->at->committed)
        start_over(world);
    size_t count = 0;
    for (struct ledger_record *record = world->ledger.tip; record != model->at;
         record = record->parent)
        path[count++] = record;
    while (count > 0)
        take_record(world, path[--count]);
    model->at = world->ledger.tip;
}
