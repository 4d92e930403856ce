/* Plays the daemon's part for one member: its process, its two threads and its clock. */
#include <stdlib.h>

#include "common/base/invariant.h"
#include "tests/sim/world.h"

#define STEP_NS (2 * MICROSECOND)
#define WALL_CLOCK_START_US ((uint64_t)1800000000 * 1000000) /* in 2027 */
#define NEVER UINT64_MAX

static struct agenda *agenda_of(const struct host *host)
{
    return &host->world->agenda;
}

static uint64_t local_now_ns(const struct host *host)
{
    return host->clock_base_ns + agenda_of(host)->now_ns * host->clock_rate / 1024;
}

static size_t granted_bytes(const struct host *host)
{
    return GRANTED_RING_OFFSET + host->memory.ring_bytes;
}

static void lose_ring(struct host *host)
{
    host->keep = (struct keep_area){0};
    memset(host->memory.granted, 0, granted_bytes(host));
}

static void step(void *subject, uint64_t life);

static void step_within(struct host *host, uint64_t delay_ns)
{
    uint64_t now_ns = agenda_of(host)->now_ns;
    uint64_t at_ns = max_u64(now_ns + delay_ns, host->paused_until_ns);
    if (host->node == NULL || at_ns >= host->step_at_ns)
        return;
    host->step_at_ns = at_ns;
    agenda_add(agenda_of(host), at_ns - now_ns, step, host, host->life);
}

void host_poke(struct host *host)
{
    step_within(host, draw_between(agenda_of(host), 1, 10 * STEP_NS));
}

void host_on_mail(void *context, int number)
{
    host_poke(&((struct world *)context)->hosts[number]);
}

static void take_mail(struct host *host)
{
    FOR_SESSIONS (session, &host->node->sessions, SESSIONS_ALL)
        host_require(host,
                     session_is_in(session, SESSIONS_POLLED) ||
                         atomic_load(&session->page->member_asleep),
                     "it neither polls a session, nor has asked it to ring");
    if (host->resting)
        member_wake(host->node);
    host->resting = false;
    while (host->jobs_returned < host->jobs_run)
        member_job_done(host->node, host->jobs[host->jobs_returned++ % MEMBER_MAX_JOBS]);
    uint16_t lost = host->links_lost;
    host->links_lost = 0;
    FOR_MEMBERS (peer, lost)
        member_link_lost(host->node, peer);
    if (host->has_heard)
        member_hear_of(host->node, host->heard_from, &host->heard);
    host->has_heard = false;
    if (host->order != NULL)
        host->order(host);
    host->order = NULL;
    if (host->orphan != 0)
        member_end_lease(host->node, host->orphan);
    host->orphan = 0;
    if (host->stop_asked)
        member_stop(host->node);
}

static void run_node(struct host *host)
{
    enum member_activity activity;
    take_mail(host);
    do {
        uint64_t now_ns = local_now_ns(host);
        if (host->world->model != NULL)
            host_on_call(host->world, host->number); /* as the clock is read, which ages it */
        activity = member_step(host->node, now_ns);
        host->world->tally.steps++;
        if (host->node->context.stop != STOP_SEALING || host->node->context.log->keep.base_owed)
            host->had_reserve = replica_ring_counts(host->node->context.replica);
        check_host(host);
    } while (activity != MEMBER_IDLE && host->links_lost == 0 && !one_in(agenda_of(host), 4));

    bool has_mail =
        host->links_lost != 0 || host->has_heard || host->jobs_returned < host->jobs_run;
    host->resting = activity == MEMBER_IDLE && !has_mail;
    uint64_t due_ns = host->resting ? member_rest(host->node) : 0;
    uint64_t wait_ns = due_ns - min_u64(due_ns, local_now_ns(host));
    host->step_at_ns = NEVER;
    step_within(host, wait_ns * 1024 / host->clock_rate + STEP_NS);
}

static void step(void *subject, uint64_t life)
{
    struct host *host = subject;
    if (host->node == NULL || life != host->life || host->stepping ||
        host->step_at_ns != agenda_of(host)->now_ns)
        return;
    if (host->paused_until_ns > agenda_of(host)->now_ns) {
        host->step_at_ns = NEVER;
        step_within(host, 0);
        return;
    }
    host->stepping = true;
    host->step_at_ns = 0; /* pokes can wait for the end of the step */
    if (setjmp(host->sudden_end) == 0)
        run_node(host);
    host->stepping = false;

    if (host->struck != ENDING_NONE) {
        host_end(host, host->struck);
    } else if (member_life(host->node) != MEMBER_RUNNING) {
        bool clean = member_life(host->node) == MEMBER_STOPPED;
        world_trace(host->world, "[%d] %s", host->number,
                    clean ? "stopped" : member_failure(host->node));
        host_require(host,
                     clean || !host->had_reserve ||
                         strstr(member_failure(host->node), "cleanly: the disk is full") == NULL,
                     "it has acknowledged more than it can save at a stop");
        host_end(host, ENDING_KILL);
        if (clean)
            lose_ring(host);
    }
}

static bool doom_strikes(struct host *host, bool on_disk)
{
    if (host->doom == ENDING_NONE || host->doom_on_disk != on_disk || host->doom_in-- > 0)
        return false;
    host->struck = host->doom;
    host->doom = ENDING_NONE;
    host->world->tally.inner_crashes++;
    return true;
}

/* A member can die, or stand still while the world goes on, at any call that it makes. */
void host_on_call(void *context, int number)
{
    struct world *world = context;
    struct host *host = &world->hosts[number];
    check_host(host);
    if (!world->inner_pause && world->phase == PHASE_CHAOS &&
        one_in(&world->agenda, world->inner_pause_odds)) {
        uint64_t pause_ns = draw_scale(&world->agenda, 20 * MICROSECOND, 10);
        world_trace(world, "[%d] stands still in mid-step for %ju ns", number, (uintmax_t)pause_ns);
        world->tally.inner_pauses++;
        world->inner_pause = true;
        agenda_run(&world->agenda, pause_ns);
        world->inner_pause = false;
    }
    if (host->struck != ENDING_NONE || doom_strikes(host, false))
        longjmp(host->sudden_end, 1);
}

static void bring_disk_down(struct host *host, enum ending ending)
{
    if (ending == ENDING_WIPE)
        sim_disk_wipe(host->disk);
    else if (ending == ENDING_POWER_LOSS)
        sim_disk_lose_power(host->disk);
    else
        sim_disk_kill(host->disk);
}

static void on_disk_operation(void *context, enum sim_disk_operation operation)
{
    struct host *host = context;
    if (operation != SIM_DISK_READ && doom_strikes(host, true))
        bring_disk_down(host, host->struck);
}

static void run_job(void *subject, uint64_t life);

static void schedule_job(struct host *host)
{
    uint64_t now_ns = agenda_of(host)->now_ns;
    if (host->disk_busy || host->jobs_run == host->jobs_submitted)
        return;
    host->disk_busy = true;
    agenda_add(agenda_of(host),
               draw_between(agenda_of(host), 1, host->world->disk_latency_ns) +
                   min_u64(max_u64(host->disk_stalled_until_ns, now_ns) - now_ns, MILLISECOND),
               run_job, host, host->life);
}

static void run_job(void *subject, uint64_t life)
{
    struct host *host = subject;
    if (host->node == NULL || life != host->life || host->struck != ENDING_NONE)
        return;
    host->disk_busy = false;
    if (agenda_of(host)->now_ns >= host->disk_stalled_until_ns) {
        disk_job_run(host->jobs[host->jobs_run++ % MEMBER_MAX_JOBS]);
        host_poke(host);
    }
    if (host->struck != ENDING_NONE)
        host_end(host, host->struck);
    else
        schedule_job(host);
}

static void submit(void *context, struct disk_job *job)
{
    struct host *host = context;
    host->jobs[host->jobs_submitted++ % MEMBER_MAX_JOBS] = job;
    schedule_job(host);
}

static void drop_link(void *context, int peer)
{
    links_close(context, peer, true);
}

/* The clients look at their queues at times of their own. */
static void ring_doorbell(void *context, void *client)
{
    (void)context;
    (void)client;
}

static void drop_client(void *context, void *client, const char *why)
{
    (void)client;
    const struct host *host = context;
    world_fail(host->world, "host %d dropped a client that kept the rules: %s", host->number, why);
}

static void log_line(void *context, const char *line)
{
    const struct host *host = context;
    struct world *world = host->world;
    world->digest = checksum_of(line, strlen(line), world->digest + world->agenda.now_ns);
    world->tally.cuts += strncmp(line, "dropping ", 9) == 0 && strstr(line, "uncommitted") != NULL;
    world->tally.rebases += strncmp(line, "the leader has trimmed", 22) == 0;
    world->tally.forks += strncmp(line, "this member's log has forked", 28) == 0;
    world->tally.repairs += strncmp(line, "mended", 6) == 0;
    world_trace(world, "[%d] %s", host->number, line);
}

static uint64_t random_bits(void *context)
{
    return draw_bits(agenda_of(context));
}

static uint64_t read_clock(void *context)
{
    return local_now_ns(context);
}

static uint64_t wall_us(void *context)
{
    return WALL_CLOCK_START_US + agenda_of(context)->now_ns / MICROSECOND;
}

static bool open_node(struct host *host, struct error *error)
{
    struct world *world = host->world;
    host->store = store_open(sim_disk_files(host->disk), world->segment_bytes, error);
    if (host->store == NULL)
        return false;
    int is_current = member_check_ring(&host->keep, host->store, error);
    if (is_current < 0)
        return false;
    if (!is_current)
        lose_ring(host);
    struct fabric *fabric =
        network_open(&world->network, host->number, host->memory.granted, granted_bytes(host));
    fabric->reads_are_costly = world->seed % 3 == 0;
    struct member_settings settings = world->settings;
    settings.self = host->index;
    settings.highest_level = host->level;
    list_make_provisional(&settings.configuration, host->file);
    struct member_host calls = {host,
                                submit,
                                drop_link,
                                ring_doorbell,
                                drop_client,
                                .show_users = users_show,
                                .log = log_line,
                                .random = random_bits,
                                .now_ns = read_clock,
                                .wall_us = wall_us};
    users_note_start(host);
    host->node = member_open(&settings, &host->memory, fabric, host->store, &calls,
                             local_now_ns(host), error);
    return host->node != NULL;
}

void host_start(void *subject, uint64_t unused)
{
    (void)unused;
    struct host *host = subject;
    if (host->node != NULL || host->removed || host->file == 0 ||
        !has_member(host->world->healthy, host->number))
        return;
    host->life++;
    host->step_at_ns = NEVER;
    host->paused_until_ns = 0;
    host->resting = host->stop_asked = host->disk_busy = host->has_heard = false;
    host->order = NULL;
    host->links_lost = 0;
    host->jobs_submitted = host->jobs_run = host->jobs_returned = 0;
    host->observed =
        (struct observed){.promise = host->observed.promise, .last_led = host->observed.last_led};
    host->highest_level_run = max_u64(host->highest_level_run, host->level);

    struct error error;
    if (!open_node(host, &error) || host->struck != ENDING_NONE) {
        world_trace(host->world, "[%d] did not start: %s", host->number,
                    host->node == NULL ? error.text : "it crashed");
        host->removed = host->store != NULL && store_found(host->store)->has_state &&
                        store_found(host->store)->state.removed;
        host_end(host, host->struck != ENDING_NONE ? host->struck : ENDING_KILL);
        return;
    }
    const struct log *log = host->node->context.log;
    world_trace(host->world, "[%d] started: standing %d, promise %ju, tail %ju in epoch %ju",
                host->number, host->node->context.replica->standing, (uintmax_t)log->keep.promise,
                (uintmax_t)log->tail.position, (uintmax_t)log_last_epoch(log));
    check_host(host);
    host_poke(host);
}

static void close_process(struct host *host)
{
    struct sim_port *port = &host->world->network.ports[host->number];
    clients_lose(host);
    if (port->open)
        port->fabric.ops->close(&port->fabric);
    if (host->node != NULL)
        member_close(host->node);
    store_close(host->store);
    host->node = NULL;
    host->store = NULL;
}

void host_end(struct host *host, enum ending ending)
{
    static const char *const names[] = {"", "ends", "loses power", "is wiped"};
    struct world *world = host->world;
    host->struck = ending > host->struck ? ending : host->struck;
    if (host->stepping)
        return; /* it is standing still in mid-step, and ends as that pause does */
    ending = host->struck;
    host->struck = ENDING_NONE;
    world_trace(world, "[%d] %s", host->number, names[ending]);
    sim_disk_resume(host->disk);
    bring_disk_down(host, ending);
    close_process(host);
    sim_disk_resume(host->disk);
    if (ending != ENDING_KILL) {
        network_power_off(&world->network, host->number);
        lose_ring(host);
        host->clock_base_ns = draw_below(&world->agenda, SECOND);
    }
    if (ending == ENDING_WIPE) {
        host->removed = false;
        check_wipe(host);
    }
    for (int peer = 0; peer < SIM_MEMBERS; peer++)
        links_close(host, peer, ending == ENDING_KILL);
    agenda_add(&world->agenda, draw_scale(&world->agenda, 50 * MICROSECOND, 10), host_start, host,
               0);
}

/* With machines, each clock is at one end of the bound. */
static uint64_t draw_clock_rate(struct world *world)
{
    if (world->model == NULL)
        return draw_between(&world->agenda, 800, 1300);
    return one_in(&world->agenda, 2) ? SIM_SLOWEST_CLOCK : SIM_FASTEST_CLOCK;
}

static uint32_t draw_level(struct world *world)
{
    if (world->weights[FAULT_OTHER_RELEASE] == 0)
        return world->model != NULL ? MACHINES_LEVEL : FIRST_LEVEL;
    return world->phase == PHASE_CHAOS
               ? (uint32_t)draw_between(&world->agenda, FIRST_LEVEL, SIM_HIGHEST_LEVEL)
               : SIM_HIGHEST_LEVEL;
}

void host_init(struct host *host, struct world *world, int number)
{
    struct agenda *agenda = &world->agenda;
    uint64_t span = log_write_span(world->settings.max_entry_bytes);
    uint64_t ring_bytes = span + (world->model != NULL ? 1280 : 256) + 8 * draw_scale(agenda, 8, 7);
    *host = (struct host){
        .world = world,
        .number = number,
        .index = index_of(number),
        .file = world->ledger.list->members,
        .disk = sim_disk_new(draw_bits(agenda)),
        .memory = {&host->keep, sim_allocate(GRANTED_RING_OFFSET + ring_bytes), ring_bytes,
                   sim_allocate(member_feed_bytes(&world->settings))},
        .clock_rate = draw_clock_rate(world),
        .clock_base_ns = draw_below(agenda, SECOND),
        .lossy = true,
        .level = draw_level(world),
    };
    world->present |= member_bit(number);
    sim_disk_set_hook(host->disk, on_disk_operation, host);
}

void host_free(struct host *host)
{
    close_process(host);
    assert(sim_disk_open_handles(host->disk) == 0);
    sim_disk_free(host->disk);
    if (host->copy != NULL)
        sim_disk_free(host->copy);
    free(host->memory.granted);
    free(host->memory.feed);
}
