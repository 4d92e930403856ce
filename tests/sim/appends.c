/* A client's appends: what is drawn, and what each outcome must mean. */
#include "tests/sim/world.h"

#define MAX_SIM_BATCH 3

/* An entry's bytes follow from its sequence, so that a reader can tell if they are right. */
static void fill_entry(const struct world *world, uint64_t sequence, uint8_t *bytes, size_t length)
{
    for (size_t i = 0; i < length; i++)
        bytes[i] = (uint8_t)(sequence * 31 + i);
    /* A forger imitates the records that may lie in these same ring bytes a lap later. */
    for (size_t at = 0; world->forgers && at + sizeof(struct record) <= length;
         at += sizeof(struct record)) {
        struct record forged = {.kind = RECORD_ENTRY, .index = 4 * sequence + (sequence + at) % 13};
        forged.checksum = checksum_of(&forged.length, sizeof forged - sizeof forged.checksum, 0);
        memcpy(bytes + at, &forged, sizeof forged);
    }
}

/* A batch's items share its bytes equally. */
static uint32_t item_length(uint64_t batch_length, uint64_t items, uint64_t sequence)
{
    uint64_t room = batch_length / items - sizeof(struct batch_item);
    return (uint32_t)(room > 0 ? room - sequence % 8 : 0);
}

static void fill_payload(const struct world *world, const struct operation *append, uint8_t *bytes)
{
    const struct request *request = &append->request;
    if ((request->flags & REQUEST_BATCH) == 0) {
        fill_entry(world, request->sequence, bytes, request->length);
        return;
    }
    memset(bytes, 0, request->length);
    for (uint64_t i = 0; i < append->entries; i++) {
        struct batch_item item = {item_length(request->length, append->entries, request->sequence),
                                  0};
        uint8_t *at = bytes + i * (request->length / append->entries);
        memcpy(at, &item, sizeof item);
        fill_entry(world, request->sequence + i, at + sizeof item, item.length);
    }
}

bool appends_match(const struct world *world, uint64_t index, const struct entry_header *header,
                   const uint8_t *bytes)
{
    const struct ledger_record *known = world->ledger.entries[index];
    const struct record *record = &known->header;
    uint64_t first = known->parent->end.index + 1;
    uint32_t length = record->kind == RECORD_BATCH
                          ? item_length(record->length, record->index - first + 1, record->sequence)
                          : record->length;
    uint8_t expected[SIM_ENTRY_BYTES];
    fill_entry(world, record->sequence + index - first, expected, length);
    return header->sequence == record->sequence && header->producer == record->producer &&
           header->epoch == record->epoch && header->length == length &&
           memcmp(bytes, expected, length) == 0;
}

static void draw_batch(struct world *world, struct operation *append)
{
    uint64_t words = world->settings.max_entry_bytes / 8;
    append->entries = (uint16_t)draw_between(&world->agenda, 1, min_u64(words, MAX_SIM_BATCH));
    append->request.flags |= REQUEST_BATCH;
    append->request.length =
        (uint32_t)(8 * append->entries * draw_between(&world->agenda, 1, words / append->entries));
}

/* Some name an epoch that is over, which a port refuses by itself. */
static void draw_condition(struct client *client, struct request *request)
{
    struct agenda *agenda = &client->world->agenda;
    const struct link *link = client->session.route.current;
    if (link != NULL && one_in(agenda, 2)) {
        request->append.if_epoch = link->epoch - (link->epoch > 1 && one_in(agenda, 4));
    } else {
        request->flags |= REQUEST_IF_LAST;
        request->append.if_last = client->world->ledger.tip->end.index + draw_below(agenda, 3);
    }
}

/* As a port does, with what its member knows. */
static void date(const struct client *client, struct request *request)
{
    const struct link *link = client->session.route.current;
    struct known_commit since = link != NULL ? page_commit(link->page) : (struct known_commit){0};
    request->append.since = since.index;
    request->append.since_epoch = since.epoch;
}

void appends_redate(struct operation *operation)
{
    if (!((const struct call *)operation)->keeps_date)
        date(operation->context, &operation->request);
}

static struct attempt *attempt_of(struct client *client, const struct call *call)
{
    const struct request *request = &call->operation.request;
    return ledger_attempt(&client->world->ledger, request->producer, request->sequence);
}

/* A port's producers take turns to have no opaque ids, some, and only those. */
static void draw_identity(struct client *client, struct request *request)
{
    struct agenda *agenda = &client->world->agenda;
    struct pipeline *pipeline = &client->session.pipeline;
    /* New producers push old ones out of the members' tables. */
    if (pipeline_is_settled(pipeline) && one_in(agenda, 30))
        pipeline->options.producer += LEDGER_CLIENTS;
    uint64_t producer = pipeline->options.producer;
    if (client->is_port && one_in(agenda, producer % 3)) {
        request->flags |= REQUEST_OPAQUE_ID;
        request->producer = producer + SIM_CLIENTS;
        request->sequence = ++client->opaque_ids;
    } else {
        request->sequence = pipeline->sequence + 1; /* as the engine will say, for the payload */
    }
}

bool appends_draw(struct client *client, struct call *call)
{
    struct world *world = client->world;
    struct agenda *agenda = &world->agenda;
    struct request *request = &call->operation.request;
    /* Some of the ledger is held back, for showing progress after the chaos. */
    if (client->session.pipeline.sequence + client->opaque_ids + 1 == LEDGER_ATTEMPTS ||
        (world->phase == PHASE_CHAOS && world->ledger.sequences >= LEDGER_RECORDS / 4))
        return false;
    uint64_t most = world->settings.max_entry_bytes;
    call->number = ++world->ledger.sequences;
    call->operation.entries = 1;
    request->length = (uint32_t)(one_in(agenda, 4) ? most : draw_below(agenda, most + 2));
    request->flags = one_in(agenda, 10) ? REQUEST_SYNC : 0;
    draw_identity(client, request);
    if (one_in(agenda, 8))
        draw_batch(world, &call->operation);
    if (world->phase == PHASE_CHAOS && one_in(agenda, 16))
        draw_condition(client, request);
    fill_payload(world, &call->operation, call->payload);
    if (world->model != NULL && world->phase == PHASE_CHAOS && one_in(agenda, 3))
        machine_calls_propose(client, request);
    if (world->model != NULL && world->phase == PHASE_CHAOS && one_in(agenda, 3))
        key_calls_fence(client, call);
    return true;
}

bool appends_try_again(struct client *client, struct call *call)
{
    struct world *world = client->world;
    struct operation *append = &call->operation;
    if (!is_opaque(append) || append->outcome.status != REPLY_UNKNOWN || call->proves_nothing ||
        append->failure.cause == CAUSE_FORGOTTEN || world->phase == PHASE_AUDIT ||
        one_in(&world->agenda, 4))
        return false;
    /* One that does not say when it first tried relies on the table having room. */
    call->is_repeat = true;
    call->keeps_date = (append->request.flags & REQUEST_IF_LAST) != 0 ||
                       world->settings.max_producers != SIM_MANY_PRODUCERS;
    attempt_of(client, call)->undated |= !call->keeps_date;
    return true;
}

static void check_acknowledged(struct client *client, const struct call *call)
{
    struct world *world = client->world;
    struct ledger *ledger = &world->ledger;
    const struct request *request = &call->operation.request;
    uint64_t index = call->operation.outcome.value;
    client_require(client, index > 0 && index <= ledger->tip->end.index,
                   "no acknowledged entry lost: this one is not committed");
    const struct ledger_record *known = ledger->entries[index];
    client_require(client,
                   known->header.producer == request->producer &&
                       known->header.sequence == request->sequence &&
                       known->parent->end.index == index - 1 &&
                       known->end.index == index - 1 + call->operation.entries,
                   "no acknowledged entry lost: this one is not committed at its index");
    client_require(client,
                   clients_change_users(world) ||
                       known->header.user == client_link_user(client->links),
                   "its entry names another user");
    const struct append_body *asked = &request->append;
    client_require(client,
                   (append_epoch(asked) == 0 || asked->if_epoch == known->header.epoch) &&
                       ((request->flags & REQUEST_IF_LAST) == 0 || asked->if_last == index - 1),
                   "an entry was appended against its condition");
    client->progressed |= world->phase != PHASE_CHAOS && call->number >= client->appends_from;
    if ((request->flags & REQUEST_SYNC) != 0)
        ledger->synced_index = max_u64(ledger->synced_index, index);
    world->tally.acknowledged++;
    world->tally.retried += call->operation.maybe_done || call->is_repeat;
}

static void check_failed(struct client *client, const struct call *call)
{
    const struct operation *append = &call->operation;
    struct attempt *attempt = attempt_of(client, call);
    bool unknown = append->outcome.status == REPLY_UNKNOWN;
    attempt->refused = !unknown && !call->is_repeat;
    client_require(client, !attempt->refused || !attempt->committed,
                   "a committed entry was reported as not appended");
    client_require(client,
                   !unknown || append->doubt.cause != CAUSE_FORGOTTEN || is_opaque(append) ||
                       (append->request.flags & REQUEST_IF_LAST) == 0,
                   "an append that names its place was called forgotten");
    client->world->tally.unknown += unknown;
    client->world->tally.forgotten += append->failure.cause == CAUSE_FORGOTTEN;
}

/* It has just been collected. */
void appends_check(struct client *client, const struct call *call)
{
    const struct pipeline *pipeline = &client->session.pipeline;
    uint16_t status = call->operation.outcome.status;
    bool is_doomed = pipeline->collected <= client->doomed_end;
    attempt_of(client, call)->finished = true;
    client_require(client, status != REPLY_OK || !is_doomed,
                   "an append behind one that failed has succeeded");
    if (!client->is_port && !is_doomed && status != REPLY_OK && status != REPLY_TOO_LARGE)
        client->doomed_end = pipeline->submitted;
    if (call->proves_nothing)
        return;
    if (status == REPLY_OK)
        check_acknowledged(client, call);
    else
        check_failed(client, call);
}
