/* A client's commands and renewals: what is drawn, and what each outcome must mean. */
#include "tests/sim/world.h"

/* Some of each client's are held back, for showing progress after the chaos. */
#define CHAOS_DEEDS (MODEL_DEEDS / 2)

static int draw_plain_key(struct agenda *agenda)
{
    return (int)draw_between(agenda, MODEL_LEASES, MODEL_KEYS - 1);
}

static struct deed draw_lease_deed(struct client *client)
{
    struct world *world = client->world;
    struct model *model = world->model;
    struct key_client *keys = &client->keys;
    if ((keys->lease == 0 || one_in(&world->agenda, 12)) && model->lease_count + 1 < MODEL_LEASES) {
        keys->lease = ++model->lease_count;
        model->leases[keys->lease] = (struct model_lease){
            .ttl_ns = draw_scale(&world->agenda, KV_MIN_TTL_NS, 3), .era = world->ledger.era};
        return (struct deed){DEED_GRANT, .lease = keys->lease};
    }
    if (keys->lease == 0 || one_in(&world->agenda, 3))
        return (struct deed){DEED_PUT, draw_plain_key(&world->agenda), .lease = keys->lease};
    if (one_in(&world->agenda, 3))
        return (struct deed){DEED_DELETE, keys->lease, .end = keys->lease + 1};
    if (one_in(&world->agenda, 8))
        return (struct deed){DEED_REVOKE, .lease = keys->lease};
    return (struct deed){DEED_CONTEND, keys->lease, .lease = keys->lease};
}

static struct deed draw_deed(struct client *client)
{
    struct agenda *agenda = &client->world->agenda;
    const struct model *model = client->world->model;
    int key = draw_plain_key(agenda);
    if (client->world->phase == PHASE_CHAOS && one_in(agenda, 2))
        return draw_lease_deed(client);
    if (one_in(agenda, 40))
        return (struct deed){DEED_COMPACT,
                             .revision = model->revision - (int64_t)draw_below(agenda, 8)};
    if (one_in(agenda, 6))
        return (struct deed){DEED_DELETE, key,
                             .end = (int)draw_between(agenda, key + 1, MODEL_KEYS)};
    if (one_in(agenda, 3) && key + 1 < MODEL_KEYS)
        return (struct deed){DEED_SWAP, key, .revision = model->keys[key].modified};
    return (struct deed){DEED_PUT, key};
}

static void encode_put(struct kv_encoder *encoder, const struct deed *deed, int key)
{
    uint8_t name[4];
    uint8_t value[MODEL_COMMAND_BYTES] = {0};
    memcpy(value, &deed->value, sizeof deed->value);
    kv_encode_put(encoder, model_key_name(key, name), (struct kv_span){value, deed->value_length},
                  deed->lease, 0);
}

static size_t encode_change(const struct deed *deed, uint8_t *bytes)
{
    uint8_t names[2][4];
    struct kv_encoder encoder = kv_encode_change(bytes, MODEL_COMMAND_BYTES);
    struct kv_bounds bounds = {model_key_name(deed->key, names[0]), KV_NO_SPAN};
    if (deed->kind == DEED_DELETE) {
        bounds.end = model_key_name(deed->end, names[1]);
        kv_encode_delete(&encoder, bounds);
        return encoder.length;
    }
    if (deed->kind != DEED_PUT) {
        kv_encode_txn(&encoder, 1, deed->kind == DEED_SWAP ? 2 : 1, 0);
        kv_encode_compare(&encoder, bounds, deed->kind == DEED_SWAP ? KV_MODIFIED : KV_CREATED,
                          KV_EQUAL, deed->revision, KV_NO_SPAN);
    }
    encode_put(&encoder, deed, deed->key);
    if (deed->kind == DEED_SWAP)
        encode_put(&encoder, deed, deed->key + 1);
    return encoder.length;
}

static size_t encode(const struct model *model, const struct deed *deed, uint8_t *bytes)
{
    if (deed->kind <= DEED_DELETE)
        return encode_change(deed, bytes);
    struct kv_order order = kv_encode_order(KV_COMPACT, deed->revision, 0);
    if (deed->kind == DEED_GRANT)
        order = kv_encode_order(KV_GRANT, deed->lease, model->leases[deed->lease].ttl_ns);
    if (deed->kind == DEED_REVOKE)
        order = kv_encode_order(KV_REVOKE, deed->lease, 0);
    memcpy(bytes, &order, sizeof order);
    return sizeof order;
}

/* A put may take two records. */
static void draw_command(struct client *client, struct call *call, uint64_t sequence)
{
    struct world *world = client->world;
    struct deed *deed = &world->model->deeds[client->number][sequence];
    *deed = draw_deed(client);
    deed->value = (uint64_t)client->number * MODEL_DEEDS + sequence;
    deed->value_length = deed->kind == DEED_PUT && one_in(&world->agenda, 6)
                             ? (uint32_t)draw_between(&world->agenda, 300, MODEL_COMMAND_BYTES - 48)
                             : sizeof deed->value;
    call->operation.entries = 1;
    call->operation.request = (struct request){
        .kind = REQUEST_COMMAND, .length = (uint32_t)encode(world->model, deed, call->payload)};
    call->lease = deed->kind == DEED_GRANT ? deed->lease : 0;
}

/* The member need not be one that the lease was taken through. */
static void abandon_lease(struct client *client)
{
    struct world *world = client->world;
    struct host *host = &world->hosts[world_draw_host(world, world->present)];
    world->model->leases[client->keys.lease].is_abandoned = true;
    host->orphan = client->keys.lease;
    client->keys.lease = 0;
    host_poke(host);
}

void key_calls_draw(struct client *client, struct call *call)
{
    struct world *world = client->world;
    uint64_t sequence = client->session.pipeline.command_sequence + 1;
    bool chaos = world->phase == PHASE_CHAOS;
    call->began_ns = world->agenda.now_ns;
    call->floor = (uint64_t)world->model->revision;
    call->rebuilds = world->model->rebuilds;
    call->operation.request = (struct request){.kind = REQUEST_KEYS};
    if (client->keys.lease != 0 && chaos && one_in(&world->agenda, 100))
        abandon_lease(client);
    if (client->keys.lease != 0 && chaos && one_in(&world->agenda, 3)) {
        call->lease = client->keys.lease;
        call->operation.request.keys = (struct keys_body){KEYS_RENEW, call->lease};
    } else if (sequence < (chaos ? CHAOS_DEEDS : MODEL_DEEDS) && !one_in(&world->agenda, 4)) {
        draw_command(client, call, sequence);
    }
}

void key_calls_fence(struct client *client, struct call *call)
{
    struct request *request = &call->operation.request;
    const struct model *model = client->world->model;
    int64_t token = one_in(&client->world->agenda, 2) ? client->keys.token
                                                      : model_holder_at(model, model->revision);
    struct {
        struct lock_fence head;
        char name[8];
    } fence = {{token, strlen(MODEL_LOCK)}, MODEL_LOCK};
    if (token == 0)
        return;
    memmove(call->payload + sizeof fence, call->payload, request->length);
    memcpy(call->payload, &fence, sizeof fence);
    request->length += sizeof fence;
    request->flags |= REQUEST_IF_LOCK;
    uint64_t producer =
        is_opaque(&call->operation) ? request->producer : client->session.pipeline.options.producer;
    ledger_attempt(&client->world->ledger, producer, request->sequence)->token = token;
}

static void check_command(struct client *client, const struct call *call)
{
    const struct reply *reply = &call->operation.outcome;
    struct deed *deed =
        &client->world->model->deeds[client->number][call->operation.request.sequence];
    deed->finished = true;
    if (call->proves_nothing || reply->status == REPLY_UNKNOWN)
        return;
    deed->refused = reply->status != REPLY_OK;
    client_require(client, deed->is_done != deed->refused,
                   deed->is_done ? "an applied command was reported as not done"
                                 : "no acknowledged command lost: this one is not applied");
    client_require(
        client,
        deed->refused ||
            ((int64_t)reply->value == deed->outcome.revision &&
             reply->amount == deed->outcome.amount &&
             memcmp(&reply->verdict, &deed->outcome.verdict, sizeof reply->verdict) == 0),
        "histories are linearizable: a command was answered with another outcome than it had");
    client->world->tally.commands += !deed->refused;
    client->keys.progressed |= !deed->refused && client->world->phase != PHASE_CHAOS;
}

/* The holder has the slowest clock that the bound allows. */
static void check_lease(struct client *client, const struct call *call)
{
    struct world *world = client->world;
    const struct reply *reply = &call->operation.outcome;
    if (reply->verdict.code == KV_OK) {
        model_promise(world, call->lease,
                      call->began_ns + reply->amount * 1024 / SIM_SLOWEST_CLOCK);
        world->tally.renewals++;
    } else if (client->keys.lease == call->lease) {
        client->keys.lease = 0;
    }
}

void key_calls_check(struct client *client, const struct call *call)
{
    const struct operation *operation = &call->operation;
    if (is_command(operation))
        check_command(client, call);
    if (call->proves_nothing || operation->outcome.status != REPLY_OK)
        return;
    if (call->lease != 0) {
        check_lease(client, call);
    } else if (!is_command(operation)) {
        client->keys.synced =
            (struct key_read){{operation->outcome.lineage, operation->outcome.value, 0},
                              (int64_t)call->floor,
                              call->rebuilds};
    }
}
