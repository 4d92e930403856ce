/* Clients that append, read, transfer and trim through real sessions, and check every answer. */
#include <inttypes.h>

#include "tests/sim/world.h"

void client_require(const struct client *client, bool holds, const char *otherwise)
{
    if (!holds)
        world_fail(client->world, "client %" PRIu64 " of host %d: %s", client->producer,
                   client->host->number, otherwise);
}

/* A recovery may give up anything, so what straddles one proves nothing. */
static bool is_current(const struct client *client)
{
    return !client->world->is_split && client->era == client->world->ledger.era &&
           client->era == host_era(client->host);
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
    struct request request = {.kind = kind, .argument = argument};
    request.count = (uint32_t)draw_below(&client->world->agenda, 4) * 3;
    bool sent = send_request(client, &request, NULL);
    if (kind == REQUEST_READ)
        client->most_read = request.count;
    client->reading |= sent && kind == REQUEST_READ;
    client->verifying |= sent && kind == REQUEST_VERIFY;
}

bool client_send_operation(struct client *client, struct request request, const void *payload)
{
    request.flags |= client->must_resume ? REQUEST_RESUME : 0;
    if (!send_request(client, &request, payload))
        return false;
    if (client->sent == client->answered)
        client->heard_ns = client->world->agenda.now_ns;
    client->must_resume = false;
    client->operations[client->sent++ % SIM_IN_FLIGHT] = (struct operation){
        request.kind, request.sequence, client->world->ledger.tip->end.index, false};
    return true;
}

void client_ask_change(struct client *client, struct change change)
{
    struct seat seat = seat_of(change.host);
    struct request request = {.kind = change.kind, .argument = (uint64_t)index_of(change.host)};
    if (change.kind == REQUEST_ADD_MEMBER) {
        request.length = (uint32_t)strlen(seat.address);
        request.count = seat.port;
    }
    client_send_operation(client, request, seat.address);
}

static struct request draw_request(struct client *client)
{
    struct world *world = client->world;
    struct agenda *agenda = &world->agenda;
    bool chaos = world->phase == PHASE_CHAOS;
    if (world->wanted_trim != 0)
        return (struct request){.kind = REQUEST_TRIM, .argument = world->wanted_trim};
    if (chaos && one_in(agenda, 150))
        return (struct request){.kind = REQUEST_TRANSFER,
                                .argument = draw_below(agenda, world->change_gap_ns != 0
                                                                   ? SIM_MEMBERS
                                                                   : (uint64_t)world->size + 1)};
    uint64_t next_index = world->ledger.tip->end.index + 1;
    if (chaos && one_in(agenda, world->trim_odds))
        return (struct request){.kind = REQUEST_TRIM,
                                .argument = one_in(agenda, 2) ? next_index
                                                              : draw_below(agenda, next_index + 3)};
    bool reads = one_in(agenda, 6) || client->progressed;
    return (struct request){.kind = reads ? REQUEST_BARRIER : REQUEST_APPEND};
}

static void send_operation(struct client *client)
{
    struct world *world = client->world;
    uint64_t in_flight = client->sent - client->answered;
    if (in_flight == SIM_IN_FLIGHT || (client->must_resume && in_flight > 0))
        return;
    if (in_flight == 0 && one_in(&world->agenda, 50))
        appends_give_up(client, !is_current(client));
    if (!operator_is_content(world) && one_in(&world->agenda, 3)) {
        client_ask_change(client, world->change);
        return;
    }
    if (one_in(&world->agenda, 12) && appends_send_stray(client))
        return;
    struct request request = draw_request(client);
    if (request.kind == REQUEST_APPEND) {
        /* Some of the ledger is held back, for showing progress after the chaos. */
        bool may_draw = world->phase != PHASE_CHAOS || world->ledger.sequences < LEDGER_RECORDS / 4;
        if (appends_send_next(client) ||
            (may_draw && appends_draw(client) && appends_send_next(client)))
            return;
        request.kind = REQUEST_BARRIER;
    }
    client_send_operation(client, request, NULL);
}

static void take_leader_reply(struct client *client, const struct reply *reply)
{
    struct world *world = client->world;
    client_require(client, reply->count <= client->sent - client->answered,
                   "more answers than requests");
    for (uint64_t i = 0; i < reply->count; i++) {
        const struct operation *operation = &client->operations[client->answered++ % SIM_IN_FLIGHT];
        if (!is_current(client) || operation->stray)
            continue;
        if (operation->kind == REQUEST_APPEND)
            appends_take_answer(client, operation->sequence, reply, reply->value + i);
        if (operation->kind == REQUEST_BARRIER && reply->status == REPLY_OK) {
            client_require(client,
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
    client_require(client, index <= ledger->tip->end.index, "read an entry that is not committed");
    client_require(client, appends_match(client->world, index, header, bytes),
                   "read something other than the committed entry");
    client->world->tally.entries_read++;
}

static void take_read_reply(struct client *client, const struct reply *reply, const uint8_t *bytes)
{
    client->reading = false;
    if (reply->status == REPLY_TRIMMED) {
        client_require(client, reply->value > client->read_from,
                       "a kept entry was reported as trimmed");
        client->read_from = reply->value;
    }
    client_require(client, reply->count == 0 || reply->value == client->read_from,
                   "read from the wrong place");
    client_require(client, client->most_read == 0 || reply->count <= client->most_read,
                   "read more than it asked for");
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
        client_require(client, report.members[i].state != VERIFY_DIFFERS || client->world->reckless,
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
    if (host->node == NULL || host->foreign || host->stepping ||
        host->paused_until_ns > host->world->agenda.now_ns)
        return;
    memset(&client->page, 0, sizeof client->page);
    client->requests = queue_end(&client->page.requests, client->queues, SIM_QUEUE_BYTES);
    client->replies =
        queue_end(&client->page.replies, client->queues + SIM_QUEUE_BYTES, SIM_QUEUE_BYTES);
    client->host = host;
    appends_doubt(client);
    if (client->era != host_era(host) || !is_current(client))
        appends_give_up(client, true);
    client->era = host_era(host);
    client->session =
        member_attach(host->node, &client->page, client->queues, SIM_QUEUE_BYTES, client);
    client->answered = client->sent;
    client->must_resume = client->reading = client->verifying = false;
    client->read_from =
        1 + draw_below(&host->world->agenda, host->world->ledger.tip->end.index + 1);
    host_poke(host);
}

void client_detach(struct client *client)
{
    if (client->host == NULL || client->host->stepping)
        return;
    member_detach(client->host->node, client->session);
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
    if (waited_long || one_in(agenda, chaos ? 200 : 20) || client->era != host_era(client->host)) {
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
    uint16_t hosts = world->present;
    if (world->phase != PHASE_CHAOS || !one_in(&world->agenda, 4))
        hosts &= world->ledger.list->members;
    if (client->host != NULL)
        take_replies(client);
    if (world->phase != PHASE_AUDIT && client->host == NULL)
        client_attach(client, &world->hosts[world_draw_host(world, hosts)]);
    else if (world->phase != PHASE_AUDIT)
        work(client);
    uint64_t think_ns = world->phase == PHASE_CHAOS ? world->think_ns : 2 * MILLISECOND;
    agenda_add(&world->agenda, draw_between(&world->agenda, 1, think_ns), client_turn, client,
               unused);
}
