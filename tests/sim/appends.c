/* A client's appends: drawn, sent again until each has a final answer, and checked. */
#include "tests/sim/world.h"

#define MAX_SIM_ENTRY 512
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

static void fill_payload(const struct world *world, const struct append *append, uint8_t *bytes)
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
    uint8_t expected[MAX_SIM_ENTRY];
    fill_entry(world, record->sequence + index - first, expected, length);
    return header->sequence == record->sequence && header->producer == record->producer &&
           header->epoch == record->epoch && header->length == length &&
           memcmp(bytes, expected, length) == 0;
}

static struct append *append_at(struct client *client, uint64_t sequence)
{
    return &client->appends[sequence % SIM_IN_FLIGHT];
}

static void draw_batch(struct world *world, struct append *append)
{
    uint64_t words = world->settings.max_entry_bytes / 8;
    append->entries = draw_between(&world->agenda, 1, min_u64(words, MAX_SIM_BATCH));
    append->request.flags |= REQUEST_BATCH;
    append->request.length =
        (uint32_t)(8 * append->entries * draw_between(&world->agenda, 1, words / append->entries));
}

static void draw_condition(struct client *client, struct request *request)
{
    struct world *world = client->world;
    if (one_in(&world->agenda, 2)) {
        request->if_epoch = atomic_load(&client->page.leader_epoch);
    } else {
        request->flags |= REQUEST_IF_LAST;
        request->since_epoch = 0;
        request->argument = world->ledger.tip->end.index + draw_below(&world->agenda, 3);
    }
}

static void date(struct request *request, struct known_commit since)
{
    request->argument = since.index;
    request->since_epoch = since.epoch;
}

static struct attempt *attempt_of(struct client *client, const struct append *append)
{
    return ledger_attempt(&client->world->ledger, append->request.producer,
                          append->request.sequence);
}

bool appends_draw(struct client *client)
{
    struct world *world = client->world;
    struct agenda *agenda = &world->agenda;
    if (client->drawn - client->finished == SIM_IN_FLIGHT || client->drawn == LEDGER_ATTEMPTS)
        return false;
    /* New producers push old ones out of the members' tables. */
    if (client->drawn == client->finished && one_in(agenda, 30))
        client->producer += LEDGER_CLIENTS;
    uint64_t most = world->settings.max_entry_bytes;
    struct append *append = append_at(client, ++client->drawn);
    *append = (struct append){.number = ++world->ledger.sequences, .entries = 1};
    append->request = (struct request){
        .length = (uint32_t)(one_in(agenda, 4) ? most : draw_below(agenda, most + 2)),
        .kind = REQUEST_APPEND,
        .flags = one_in(agenda, 10) ? REQUEST_SYNC : 0,
        .producer = client->producer,
        .sequence = client->drawn,
    };
    date(&append->request, page_commit(&client->page));
    if (client->producer % 3 == 0)
        append->request.flags |= REQUEST_OPAQUE_ID;
    if (one_in(agenda, 8))
        draw_batch(world, append);
    if (world->phase == PHASE_CHAOS && one_in(agenda, 16))
        draw_condition(client, &append->request);
    return true;
}

/* A Redis client that tries again over a new connection relies on the table having room. */
static void retry_undated(struct client *client, struct append *append)
{
    if ((append->request.flags & (REQUEST_OPAQUE_ID | REQUEST_IF_LAST)) != REQUEST_OPAQUE_ID ||
        client->world->settings.max_producers != SIM_MANY_PRODUCERS)
        return;
    attempt_of(client, append)->undated = true;
    date(&append->request, page_commit(&client->page));
}

bool appends_send_stray(struct client *client)
{
    if (client->stray_count == 0)
        return false;
    const struct append *stray =
        &client
             ->strays[draw_below(&client->world->agenda, min_u64(client->stray_count, SIM_STRAYS))];
    uint8_t payload[MAX_SIM_ENTRY];
    fill_payload(client->world, stray, payload);
    if (!client_send_operation(client, stray->request, payload))
        return false;
    client->operations[(client->sent - 1) % SIM_IN_FLIGHT].stray = true;
    return true;
}

bool appends_send_next(struct client *client)
{
    for (uint64_t sequence = client->finished + 1; sequence <= client->drawn; sequence++) {
        struct append *append = append_at(client, sequence);
        if (append->finished || append->in_flight)
            continue;
        uint8_t payload[MAX_SIM_ENTRY];
        fill_payload(client->world, append, payload);
        append->request.count = (uint32_t)(sequence - client->finished - 1);
        if (append->doubted)
            retry_undated(client, append);
        append->in_flight = client_send_operation(client, append->request, payload);
        return true;
    }
    return false;
}

static void finish(struct client *client, struct append *append)
{
    append->finished = attempt_of(client, append)->finished = true;
    while (client->finished < client->drawn && append_at(client, client->finished + 1)->finished)
        client->finished++;
}

static void give_up(struct client *client, struct append *append)
{
    struct attempt *attempt = attempt_of(client, append);
    client_require(client, append->doubted || !attempt->committed,
                   "a committed entry was reported as not appended");
    attempt->refused = !append->doubted;
    client->world->tally.unknown += append->doubted;
    finish(client, append);
}

void appends_doubt(struct client *client)
{
    for (uint64_t sequence = client->finished + 1; sequence <= client->drawn; sequence++) {
        struct append *append = append_at(client, sequence);
        if (append->in_flight && one_in(&client->world->agenda, 2))
            client->strays[client->stray_count++ % SIM_STRAYS] = *append;
        append->doubted |= append->in_flight;
        append->in_flight = false;
    }
}

void appends_give_up(struct client *client, bool knowing_nothing)
{
    while (client->finished < client->drawn) {
        struct append *append = append_at(client, client->finished + 1);
        append->doubted |= knowing_nothing;
        give_up(client, append);
    }
}

static void check_acknowledged(struct client *client, const struct append *append, uint64_t index)
{
    struct world *world = client->world;
    struct ledger *ledger = &world->ledger;
    const struct request *request = &append->request;
    client_require(client, index > 0 && index <= ledger->tip->end.index,
                   "no acknowledged entry lost: this one is not committed");
    const struct ledger_record *known = ledger->entries[index];
    client_require(client,
                   known->header.producer == request->producer &&
                       known->header.sequence == request->sequence &&
                       known->parent->end.index == index - 1 &&
                       known->end.index == index - 1 + append->entries,
                   "no acknowledged entry lost: this one is not committed at its index");
    client_require(client,
                   (request->if_epoch == 0 || request->if_epoch == known->header.epoch) &&
                       ((request->flags & REQUEST_IF_LAST) == 0 || request->argument == index - 1),
                   "an entry was appended against its condition");
    client->progressed |= world->phase != PHASE_CHAOS && append->number >= client->appends_from;
    if ((request->flags & REQUEST_SYNC) != 0)
        ledger->synced_index = max_u64(ledger->synced_index, index);
    world->tally.acknowledged++;
    world->tally.retried += append->doubted;
}

void appends_take_answer(struct client *client, uint64_t sequence, const struct reply *reply,
                         uint64_t value)
{
    uint16_t status = reply->status;
    struct append *append = append_at(client, sequence);
    append->in_flight = false;
    append->doubted |= status == REPLY_UNKNOWN;
    if (status == REPLY_OK) {
        check_acknowledged(client, append, value);
        finish(client, append);
    } else if (status == REPLY_FORGOTTEN && !append->doubted &&
               (append->request.flags & REQUEST_OPAQUE_ID) == 0) {
        client_require(client, (append->request.flags & REQUEST_IF_LAST) == 0,
                       "an append that names its place was called forgotten");
        date(&append->request, (struct known_commit){value, (uint32_t)reply->epoch});
    } else if (status != REPLY_RETRY && status != REPLY_UNKNOWN) {
        client->world->tally.forgotten += status == REPLY_FORGOTTEN;
        give_up(client, append);
    }
}
