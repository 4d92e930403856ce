/* Clients that append, read, transfer and trim through real sessions, and check every answer. */
#include <inttypes.h>

#include "tests/sim/world.h"

#define MAX_SIM_ENTRY 512

static void require(const struct client *client, bool holds, const char *otherwise)
{
    if (!holds)
        world_fail(client->world, "client %" PRIu64 " of member %d: %s", client->producer,
                   client->host->index, otherwise);
}

/* A recovery may give up anything, so what straddles one proves nothing. */
static bool is_current(const struct client *client)
{
    return client->generation == client->world->ledger.generation &&
           client->generation == client->host->node->replica.generation;
}

/* An entry's bytes follow from its sequence, so that a reader can tell if they are right. */
static void fill_entry(const struct world *world, uint64_t sequence, uint8_t *bytes, size_t length)
{
    for (size_t i = 0; i < length; i++)
        bytes[i] = (uint8_t)(sequence * 31 + i);
    /* A forger imitates the records that may lie in these same ring bytes a lap later. */
    for (size_t at = 0; world->forgers && at + sizeof(struct record) <= length;
         at += sizeof(struct record)) {
        struct record forged = {.kind = RECORD_ENTRY, .index = sequence + (sequence + at) % 13};
        forged.checksum = checksum_of(&forged.length, sizeof forged - sizeof forged.checksum, 0);
        memcpy(bytes + at, &forged, sizeof forged);
    }
}

static bool send_request(struct client *client, const struct request *request, const void *payload)
{
    if (!queue_has_room(&client->requests, sizeof *request + align8(request->length)))
        return false;
    queue_put(&client->requests, request, sizeof *request);
    queue_put(&client->requests, payload, request->length);
    queue_publish(&client->requests);
    if (atomic_exchange(&client->page.member_asleep, 0) != 0)
        host_poke(client->host);
    return true;
}

void client_ask(struct client *client, enum request_kind kind, uint64_t argument)
{
    bool sent = send_request(client, &(struct request){.kind = kind, .argument = argument}, NULL);
    client->reading |= sent && kind == REQUEST_READ;
    client->verifying |= sent && kind == REQUEST_VERIFY;
}

static struct request draw_request(struct client *client)
{
    struct world *world = client->world;
    struct agenda *agenda = &world->agenda;
    bool chaos = world->phase == PHASE_CHAOS;
    /* Some attempts are held back, for showing progress after the chaos. */
    uint64_t attempts = chaos ? LEDGER_RECORDS / 4 : LEDGER_ATTEMPTS;
    if (world->wanted_trim != 0)
        return (struct request){.kind = REQUEST_TRIM, .argument = world->wanted_trim};
    if (chaos && one_in(agenda, 150))
        return (struct request){.kind = REQUEST_TRANSFER,
                                .argument = draw_below(agenda, (uint64_t)world->size + 1)};
    uint64_t next_index = world->ledger.tip->end.index + 1;
    if (chaos && one_in(agenda, world->trim_odds))
        return (struct request){.kind = REQUEST_TRIM,
                                .argument = one_in(agenda, 2) ? next_index
                                                              : draw_below(agenda, next_index + 3)};
    if (one_in(agenda, 6) || world->ledger.sequences >= attempts || client->progressed)
        return (struct request){.kind = REQUEST_BARRIER};
    uint64_t most = world->settings.max_entry_bytes;
    return (struct request){
        .length = (uint32_t)(one_in(agenda, 4) ? most : draw_below(agenda, most + 2)),
        .kind = REQUEST_APPEND,
        .flags = one_in(agenda, 10) ? REQUEST_SYNC : 0,
        .producer = client->producer,
        .sequence = world->ledger.sequences + 1,
    };
}

static void send_operation(struct client *client)
{
    struct ledger *ledger = &client->world->ledger;
    uint64_t in_flight = client->sent - client->answered;
    if (in_flight == SIM_IN_FLIGHT || (client->must_resume && in_flight > 0))
        return;
    struct request request = draw_request(client);
    request.flags |= client->must_resume ? REQUEST_RESUME : 0;
    uint8_t entry[MAX_SIM_ENTRY];
    fill_entry(client->world, request.sequence, entry, request.length);
    if (!send_request(client, &request, entry))
        return;
    if (in_flight == 0)
        client->heard_ns = client->world->agenda.now_ns;
    client->must_resume = client->append_refused = false;
    ledger->sequences += request.kind == REQUEST_APPEND;
    client->operations[client->sent++ % SIM_IN_FLIGHT] =
        (struct operation){request.kind, (request.flags & REQUEST_SYNC) != 0, request.sequence,
                           ledger->tip->end.index};
}

static void check_append(struct client *client, const struct operation *append, uint16_t status,
                         uint64_t index)
{
    struct world *world = client->world;
    struct ledger *ledger = &world->ledger;
    if (status == REPLY_UNKNOWN) {
        world->tally.unknown++;
    } else if (status != REPLY_OK) {
        require(client, !ledger->attempts[append->sequence].committed,
                "a committed entry was reported as not appended");
        ledger->attempts[append->sequence].refused = true;
        client->append_refused |= status == REPLY_RETRY;
    } else {
        require(client,
                index > 0 && index <= ledger->tip->end.index &&
                    ledger->entries[index]->header.sequence == append->sequence,
                "no acknowledged entry lost: this one is not committed at its index");
        require(client, index > client->last_acknowledged, "entries were appended out of order");
        require(client, !client->append_refused, "an append overtook one that failed");
        client->last_acknowledged = index;
        client->progressed |=
            world->phase != PHASE_CHAOS && append->sequence >= client->appends_from;
        if (append->sync)
            ledger->synced_index = max_u64(ledger->synced_index, index);
        world->tally.acknowledged++;
    }
}

static void take_leader_reply(struct client *client, const struct reply *reply)
{
    struct world *world = client->world;
    require(client, reply->count <= client->sent - client->answered, "more answers than requests");
    for (uint64_t i = 0; i < reply->count; i++) {
        const struct operation *operation = &client->operations[client->answered++ % SIM_IN_FLIGHT];
        if (!is_current(client))
            continue;
        if (operation->kind == REQUEST_APPEND)
            check_append(client, operation, reply->status, reply->value + i);
        if (operation->kind == REQUEST_BARRIER && reply->status == REPLY_OK) {
            require(client,
                    reply->value >= operation->floor &&
                        reply->value <= world->ledger.tip->end.index,
                    "reads are linearizable: this one missed a commit that came before it");
            client->read_after_progress |= client->progressed;
            world->tally.barriers++;
        }
    }
    client->must_resume |= reply->status == REPLY_RETRY || reply->status == REPLY_UNKNOWN;
    client->heard_ns = world->agenda.now_ns;
}

static void check_entry(struct client *client, uint64_t index, const struct entry_header *header,
                        const uint8_t *bytes)
{
    const struct ledger *ledger = &client->world->ledger;
    require(client, index <= ledger->tip->end.index, "read an entry that is not committed");
    const struct record *record = &ledger->entries[index]->header;
    uint8_t expected[MAX_SIM_ENTRY];
    fill_entry(client->world, record->sequence, expected, record->length);
    require(client,
            header->sequence == record->sequence && header->producer == record->producer &&
                header->epoch == record->epoch && header->length == record->length &&
                memcmp(bytes, expected, record->length) == 0,
            "read something other than the committed entry");
    client->world->tally.entries_read++;
}

static void take_read_reply(struct client *client, const struct reply *reply, const uint8_t *bytes)
{
    client->reading = false;
    if (reply->status == REPLY_TRIMMED) {
        require(client, reply->value > client->read_from, "a kept entry was reported as trimmed");
        client->read_from = reply->value;
    }
    require(client, reply->count == 0 || reply->value == client->read_from,
            "read from the wrong place");
    for (uint64_t i = 0; i < reply->count; i++, client->read_from++) {
        struct entry_header header;
        memcpy(&header, bytes, sizeof header);
        if (is_current(client))
            check_entry(client, client->read_from, &header, bytes + sizeof header);
        bytes += sizeof header + align8(header.length);
    }
}

static void take_verify_reply(struct client *client, const struct reply *reply,
                              const uint8_t *bytes)
{
    struct verify_report report = {0};
    memcpy(&report, bytes, reply->length);
    client->verifying = false;
    client->verified = reply->status == REPLY_OK;
    for (uint32_t i = 0; i < report.member_count; i++) {
        client->verified &= report.members[i].state == VERIFY_GOOD;
        require(client, report.members[i].state != VERIFY_DIFFERS || client->world->reckless,
                "verify says that logs differ");
    }
}

static void take_replies(struct client *client)
{
    struct queue *replies = &client->replies;
    while (queue_waiting(replies) > 0) {
        struct reply reply;
        uint8_t bytes[SIM_QUEUE_BYTES];
        ring_read(&replies->ring, replies->position, &reply, sizeof reply);
        ring_read(&replies->ring, replies->position + sizeof reply, bytes, reply.length);
        replies->position += sizeof reply + align8(reply.length);
        queue_release(replies);
        if (reply.kind == REPLY_LEADER)
            take_leader_reply(client, &reply);
        else if (reply.kind == REPLY_READ)
            take_read_reply(client, &reply, bytes);
        else if (reply.kind == REPLY_VERIFY)
            take_verify_reply(client, &reply, bytes);
    }
}

void client_attach(struct client *client, struct host *host)
{
    if (host->node == NULL || host->stepping || host->paused_until_ns > host->world->agenda.now_ns)
        return;
    memset(&client->page, 0, sizeof client->page);
    client->requests = queue_end(&client->page.requests, client->queues, SIM_QUEUE_BYTES);
    client->replies =
        queue_end(&client->page.replies, client->queues + SIM_QUEUE_BYTES, SIM_QUEUE_BYTES);
    client->host = host;
    client->generation = host->node->replica.generation;
    client->session =
        node_attach(host->node, &client->page, client->queues, SIM_QUEUE_BYTES, client);
    client->answered = client->sent;
    client->last_acknowledged = 0;
    client->append_refused = client->must_resume = client->reading = client->verifying = false;
    client->read_from =
        1 + draw_below(&host->world->agenda, host->world->ledger.tip->end.index + 1);
    host_poke(host);
}

void client_detach(struct client *client)
{
    if (client->host == NULL || client->host->stepping)
        return;
    node_detach(client->host->node, client->session);
    client->host = NULL;
}

void clients_lose(struct host *host)
{
    for (struct client *client = host->world->clients; client < host->world->clients + SIM_CLIENTS;
         client++) {
        if (client->host != host)
            continue;
        take_replies(client);
        client->host = NULL;
    }
}

static void work(struct client *client)
{
    struct world *world = client->world;
    struct agenda *agenda = &world->agenda;
    bool chaos = world->phase == PHASE_CHAOS;
    bool waited_long = client->sent > client->answered &&
                       agenda->now_ns - client->heard_ns > 12 * world->settings.timeout_ns;
    if (waited_long || one_in(agenda, chaos ? 200 : 20) ||
        client->generation != client->host->node->replica.generation) {
        client_detach(client);
        return;
    }
    /* A client sends nothing in vain for long, or it would use up the attempts. */
    if (atomic_load(&client->page.leader_epoch) != 0 || one_in(agenda, 20)) {
        for (uint64_t i = chaos ? draw_below(agenda, world->burst + 1) : 1; i > 0; i--)
            send_operation(client);
    }
    if (chaos && !client->reading && one_in(agenda, 3))
        client_ask(client, REQUEST_READ, client->read_from);
    if (chaos && !client->verifying && one_in(agenda, 300))
        client_ask(client, REQUEST_VERIFY, 0);
}

void client_turn(void *subject, uint64_t unused)
{
    struct client *client = subject;
    struct world *world = client->world;
    if (client->host != NULL)
        take_replies(client);
    if (world->phase != PHASE_AUDIT && client->host == NULL)
        client_attach(client, &world->hosts[draw_below(&world->agenda, (uint64_t)world->size)]);
    else if (world->phase != PHASE_AUDIT)
        work(client);
    uint64_t think_ns = world->phase == PHASE_CHAOS ? world->think_ns : 2 * MILLISECOND;
    agenda_add(&world->agenda, draw_between(&world->agenda, 1, think_ns), client_turn, client,
               unused);
}
