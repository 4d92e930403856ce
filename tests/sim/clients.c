/* Clients that append, read, transfer and trim, and check every outcome. */
#include "session/entries.h"
#include "tests/sim/world.h"

/* Once the faults are over, a call has the time to succeed. */
#define CALL_TIMEOUTS 12

static bool members_are_in_its_era(struct client *client)
{
    for (size_t i = 0; i < client->session.route.link_count; i++) {
        const struct client_link *link = &client->links[i];
        if (link->link.state == LINK_UP && host_era(link->host) != client->era)
            return false;
    }
    return true;
}

/* A recovery may give up anything, so what straddles one proves nothing. */
static bool is_current(struct client *client)
{
    return !client->world->is_split && client->era == client->world->ledger.era &&
           members_are_in_its_era(client);
}

static void disregard_calls(struct client *client)
{
    const struct pipeline *pipeline = &client->session.pipeline;
    for (uint64_t number = pipeline->collected; number < pipeline->submitted; number++)
        client_call(client, number)->proves_nothing = true;
}

static void note_recoveries(struct client *client)
{
    if (!is_current(client))
        disregard_calls(client);
}

/* The next call, or NULL. In the library, all but appends and commands are blocking calls. */
static struct call *begin_call(struct client *client, struct request request)
{
    const struct pipeline *pipeline = &client->session.pipeline;
    bool is_blocked = !client->is_port && !pipeline_is_settled(pipeline) &&
                      !is_write(pipeline_at(pipeline, pipeline->submitted - 1));
    bool is_full = pipeline->abandoned + pipeline_uncollected(pipeline) >= SIM_IN_FLIGHT;
    if (is_blocked || is_full || !pipeline_fits(pipeline, SIM_ENTRY_BYTES))
        return NULL;
    struct call *call = client_call(client, pipeline->submitted);
    memset(call, 0, offsetof(struct call, payload));
    call->operation.request = request;
    call->operation.context = client;
    call->operation.needs_no_leader = !client->is_port && request.kind == REQUEST_TRIM;
    if (request.kind == REQUEST_TRIM)
        client->world->asked_oldest =
            max_u64(client->world->asked_oldest, request.trim.oldest_index);
    call->floor = client->world->ledger.tip->end.index;
    call->proves_nothing = !is_current(client);
    return call;
}

static void submit(struct client *client, struct call *call)
{
    call->operation.payload = call->payload;
    session_submit(&client->session, &call->operation);
}

static void check_barrier(struct client *client, const struct call *call)
{
    struct world *world = client->world;
    const struct reply *outcome = &call->operation.outcome;
    if (call->proves_nothing || outcome->status != REPLY_OK)
        return;
    client_require(client,
                   outcome->value >= call->floor && outcome->value <= world->ledger.tip->end.index,
                   "reads are linearizable: this one missed a commit that came before it");
    client->read_after_progress |= client->progressed;
    world->tally.barriers++;
}

static bool is_on_a_detour(const struct client *client)
{
    const struct client_link *link = (const struct client_link *)client->session.route.current;
    return link != NULL && link->host != NULL && link->session->channel != NULL;
}

static void take_outcome(struct client *client, struct call *call)
{
    client->world->tally.detour_answers +=
        call->operation.outcome.status == REPLY_OK && is_on_a_detour(client);
    if (call->operation.request.kind == REQUEST_BARRIER)
        check_barrier(client, call);
    if (is_command(&call->operation) || call->operation.request.kind == REQUEST_KEYS)
        key_calls_check(client, call);
    if (call->operation.request.kind == REQUEST_MACHINE)
        machine_calls_check(client, call);
    if (call->operation.request.kind != REQUEST_APPEND)
        return;
    appends_check(client, call);
    if (appends_try_again(client, call)) {
        struct call *again = client_call(client, client->session.pipeline.submitted);
        *again = *call;
        submit(client, again);
    }
}

static void check_entry(struct client *client, uint64_t index, const struct entry_header *header,
                        const uint8_t *bytes)
{
    const struct ledger *ledger = &client->world->ledger;
    client_require(client, index <= ledger->tip->end.index, "read an entry that is not committed");
    client_require(client, appends_match(client->world, index, header, bytes),
                   "read something other than the committed entry");
    client_require(client, client->session.query.reply.era == ledger->entries[index]->era,
                   "read an entry as of another era than its own");
    client->world->tally.entries_read++;
    const struct machine *copies = registry_find(ledger->tip->registry, CARRIED_NAME);
    client->world->tally.carried_reads += copies != NULL && index < copies->next_index;
}

/* The engine has checked that they are the entries that were asked for. */
static void take_entries(struct client *client, const struct query *query)
{
    const struct reply *reply = &query->reply;
    uint32_t most = query->request.read.max_entries;
    client_require(client, most == 0 || reply->count <= most, "read more than it asked for");
    client->world->tally.detour_reads +=
        reply->count > 0 && is_on_a_detour(client) &&
        reply->value > client->links[0].host->node->context.log->commit.index;
    if (reply->status == REPLY_TRIMMED && is_current(client))
        machine_checks_trimmed(client, reply->value - 1);
    if (reply->status == REPLY_TRIMMED)
        client->read_from = reply->value;
    for (struct entries entries = entries_of(query); entries.left > 0; client->read_from++) {
        struct entry_header header;
        const uint8_t *bytes = entries_take(&entries, &header);
        if (is_current(client))
            check_entry(client, client->read_from, &header, bytes);
    }
}

static void take_verdicts(struct client *client, const struct reply *reply)
{
    struct verify_report report = {0};
    memcpy(&report, client->answer, reply->length);
    client->verified = reply->status == REPLY_OK;
    for (uint32_t i = 0; i < report.member_count; i++) {
        client->verified &= report.members[i].state == VERIFY_GOOD;
        client_require(client, report.members[i].state != VERIFY_DIFFERS || client->world->reckless,
                       "verify says that logs differ");
    }
}

static void collect(struct client *client)
{
    struct operation *operation = NULL;
    while ((operation = pipeline_collect(&client->session.pipeline)) != NULL)
        take_outcome(client, (struct call *)operation);
    struct query *query = &client->session.query;
    if (query->state != QUERY_ANSWERED)
        return;
    query->state = QUERY_NONE;
    if (query->request.kind == REQUEST_READ)
        take_entries(client, query);
    else if (query->request.kind == REQUEST_LOOKUP)
        key_lookups_check(client, is_current(client));
    else
        take_verdicts(client, &query->reply);
}

static void receive(struct client *client)
{
    note_recoveries(client);
    session_receive(&client->session);
    collect(client);
}

static void advance(struct client *client)
{
    session_advance(&client->session, client->world->agenda.now_ns);
    collect(client);
}

void client_detach(struct client *client)
{
    receive(client);
    session_give_up(&client->session);
    collect(client);
    for (struct client_link *link = client->links; link <= client->links + SIM_LINKS; link++) {
        client_link_end(link);
        client_link_release(link);
    }
}

/* All of its links are to members of one era. */
static void open_link(struct client *client, struct client_link *link, struct host *host)
{
    if (host->node == NULL || host->foreign)
        return;
    for (size_t i = 0; i < client->session.route.link_count; i++) {
        if (client->links[i].host == host)
            return;
    }
    if (host_era(host) != client->era && !client_is_attached(client)) {
        disregard_calls(client);
        client_detach(client);
        client->era = host_era(host);
    }
    if (host_era(host) == client->era)
        client_link_open(link, host);
}

void client_attach(struct client *client, struct host *host)
{
    open_link(client, &client->links[0], host);
}

void clients_lose(struct host *host)
{
    for (int i = 0; i < SIM_CLIENTS; i++) {
        struct client *client = &host->world->clients[i];
        for (struct client_link *link = client->links; link <= client->links + SIM_LINKS; link++) {
            if (link->host != host)
                continue;
            receive(client);
            link->host = NULL;
            client_link_end(link);
            collect(client);
        }
    }
}

void client_ask(struct client *client, enum request_kind kind)
{
    struct request request = {.kind = kind};
    if (client->session.query.state == QUERY_WANTED)
        advance(client);
    if (client->session.query.state != QUERY_NONE)
        return;
    request.read.first = client->read_from;
    request.read.max_entries = (uint32_t)draw_below(&client->world->agenda, 4) * 3;
    if (kind == REQUEST_READ && !client->is_port && !one_in(&client->world->agenda, 4)) {
        request.flags = REQUEST_HAS_RING;
        request.read.max_entries = 0;
    }
    query_start(&client->session.query, request, NULL, client->answer);
    advance(client);
}

static struct call *submit_change(struct client *client, struct change change)
{
    struct seat seat = seat_of(change.host);
    struct request request = {.kind = change.kind,
                              .change.member = (uint64_t)index_of(change.host)};
    if (change.kind == REQUEST_ADD_MEMBER) {
        request.length = (uint32_t)strlen(seat.address);
        request.change.port = seat.port;
    }
    struct call *call = begin_call(client, request);
    if (call != NULL) {
        memcpy(call->payload, seat.address, request.length);
        submit(client, call);
    }
    return call;
}

void client_ask_change(struct client *client, struct change change)
{
    submit_change(client, change);
    advance(client);
}

void client_ask_barrier(struct client *client)
{
    submit(client, begin_call(client, (struct request){.kind = REQUEST_BARRIER}));
    advance(client);
}

static struct request draw_request(struct client *client)
{
    struct world *world = client->world;
    struct agenda *agenda = &world->agenda;
    bool chaos = world->phase == PHASE_CHAOS;
    if (world->wanted_trim != 0)
        return (struct request){.kind = REQUEST_TRIM, .trim.oldest_index = world->wanted_trim};
    if (world->wants_drop)
        return (struct request){.kind = REQUEST_MACHINE};
    if (chaos && one_in(agenda, 150)) {
        uint64_t members = world->change_gap_ns != 0 ? SIM_MEMBERS : (uint64_t)world->size + 1;
        return (struct request){.kind = REQUEST_TRANSFER,
                                .transfer.member = draw_below(agenda, members)};
    }
    uint64_t next_index = world->ledger.tip->end.index + 1;
    if (chaos && one_in(agenda, world->trim_odds)) {
        uint64_t oldest = one_in(agenda, 2) ? next_index : draw_below(agenda, next_index + 3);
        return (struct request){.kind = REQUEST_TRIM, .trim.oldest_index = oldest};
    }
    if (world->user_odds != 0 && chaos && one_in(agenda, world->user_odds))
        return (struct request){.kind = REQUEST_USER};
    if (world->model != NULL && chaos && one_in(agenda, world->machine_odds))
        return (struct request){.kind = REQUEST_MACHINE};
    if (world->model != NULL && (chaos || !client->keys.progressed) &&
        !one_in(agenda, chaos ? world->append_odds : 2))
        return (struct request){.kind = REQUEST_KEYS};
    bool reads = one_in(agenda, 6) || client->progressed;
    return (struct request){.kind = reads ? REQUEST_BARRIER : REQUEST_APPEND};
}

static struct host *draw_host(struct world *world)
{
    uint16_t hosts = world->present;
    if (world->clients_host != NULL)
        return world->clients_host;
    if (world->phase != PHASE_CHAOS || !one_in(&world->agenda, 4))
        hosts &= world->ledger.list->members;
    return &world->hosts[world_draw_host(world, hosts)];
}

static void draw_call(struct client *client)
{
    struct world *world = client->world;
    struct call *call = NULL;
    if (!operator_is_content(world) && one_in(&world->agenda, 3)) {
        if ((call = submit_change(client, world->change)) != NULL)
            call->change = world->change;
    } else if (client->stray_count > 0 && one_in(&world->agenda, 12)) {
        client_send_stray(client, draw_host(world));
    } else if ((call = begin_call(client, draw_request(client))) != NULL) {
        if (call->operation.request.kind == REQUEST_APPEND && !appends_draw(client, call))
            call->operation.request.kind = REQUEST_BARRIER;
        if (call->operation.request.kind == REQUEST_KEYS)
            key_calls_draw(client, call);
        if (call->operation.request.kind == REQUEST_MACHINE)
            machine_calls_draw(client, call);
        if (call->operation.request.kind == REQUEST_USER)
            users_draw(client, call);
        submit(client, call);
    }
}

/* The engine would go on trying, when the operator has stopped the command. */
static bool asks_for_unwanted_change(struct client *client)
{
    const struct pipeline *pipeline = &client->session.pipeline;
    struct change wanted = client->world->change;
    for (uint64_t number = pipeline->settled; number < pipeline->submitted; number++) {
        struct change asked = client_call(client, number)->change;
        if (asked.kind != 0 && (asked.kind != wanted.kind || asked.host != wanted.host))
            return true;
    }
    return false;
}

static void tend_links(struct client *client)
{
    struct world *world = client->world;
    struct agenda *agenda = &world->agenda;
    uint64_t break_odds = world->phase == PHASE_CHAOS ? 200 : 20;
    if (!members_are_in_its_era(client) || asks_for_unwanted_change(client) || one_in(agenda, 300))
        client_detach(client);
    for (size_t i = 0; i < client->session.route.link_count; i++) {
        struct client_link *link = &client->links[i];
        if (link->host == NULL)
            open_link(client, link, draw_host(world));
        else if (one_in(agenda, break_odds))
            client_link_end(link);
    }
    if (one_in(agenda, 8))
        client_link_end(&client->links[SIM_LINKS]);
}

static void work(struct client *client)
{
    struct world *world = client->world;
    struct agenda *agenda = &world->agenda;
    bool chaos = world->phase == PHASE_CHAOS;
    client->session.timeout_ns =
        chaos ? client->chaos_timeout_ns : CALL_TIMEOUTS * world->settings.timeout_ns;
    tend_links(client);
    advance(client);
    /* A client makes few calls in vain, or it would use up the attempts. */
    if (route_is_steady(&client->session.route) || one_in(agenda, 20)) {
        for (uint64_t i = chaos ? draw_below(agenda, world->burst + 1) : 1; i > 0; i--)
            draw_call(client);
        advance(client);
    }
    if (world->model != NULL && chaos && one_in(agenda, 2) && key_lookups_ask(client))
        advance(client);
    else if (chaos && one_in(agenda, 3))
        client_ask(client, one_in(agenda, 50) ? REQUEST_VERIFY : REQUEST_READ);
}

static void take_turn(void *subject, uint64_t unused)
{
    struct client *client = subject;
    struct world *world = client->world;
    receive(client);
    for (struct client_link *link = client->links; link <= client->links + SIM_LINKS; link++)
        client_link_release(link);
    if (world->phase != PHASE_AUDIT)
        work(client);
    uint64_t think_ns = world->phase == PHASE_CHAOS ? world->think_ns : 2 * MILLISECOND;
    agenda_add(&world->agenda, draw_between(&world->agenda, 1, think_ns), take_turn, client,
               unused);
}

void client_start(struct client *client, struct world *world, int number)
{
    client->world = world;
    client->number = number;
    client->is_port = (world->seed + (uint64_t)number) % 2 == 0;
    client->read_from = 1;
    client->chaos_timeout_ns =
        draw_between(&world->agenda, 2, 2 * CALL_TIMEOUTS) * world->settings.timeout_ns;
    struct pipeline_options options = {.slots = client->slots,
                                       .slot_count = SIM_IN_FLIGHT,
                                       .max_owed = SIM_IN_FLIGHT,
                                       .producer = (uint64_t)number + 1};
    struct session *session = &client->session;
    if (client->is_port) {
        options.independent = session->pinned = true;
        options.redate = appends_redate;
    } else {
        options.held = (struct ring){client->held, sizeof client->held};
        session->route.silence_ns = world->settings.timeout_ns;
    }
    pipeline_init(&session->pipeline, options);
    client_links_init(client);
    agenda_add(&world->agenda, 0, take_turn, client, 0);
}
