#include "daemon/protocol/protocol.h"

#include <malloc.h>
#include <sys/mman.h>
#include <sys/random.h>

#include "common/base/clock.h"
#include "common/base/invariant.h"
#include "common/base/log.h"
#include "common/base/spin.h"
#include "consensus/keep.h"
#include "daemon/faults.h"
#include "daemon/peers/links.h"
#include "daemon/protocol/crash.h"
#include "daemon/protocol/disk_thread.h"
#include "daemon/protocol/newcomers.h"
#include "daemon/protocol/sessions.h"
#include "fabric/open.h"

/* While the thread stays awake, this is how often it makes a system call to see its sockets. */
#define POLL_INTERVAL_NS MILLISECOND
/* And while a quiet client has to ring one: by default, and under `poll = busy`. */
#define DOORBELL_INTERVAL_NS (100 * MICROSECOND)
#define BUSY_DOORBELL_INTERVAL_NS (10 * MICROSECOND)
#define MAIL_PER_STEP 8

/*
 * Blocks this large get mappings of their own. Left alone, malloc raises the limit once one is
 * freed, and then every reconnection strands a link's megabytes of queues between small blocks.
 */
#define LARGE_BLOCK_BYTES (128 * 1024)

/* An idle Redis port must wake to keep up with the commit, long before IDMP ids are forgotten. */
#define NEWS_ENTRIES 128

/* What is the protocol thread's alone. */
struct loop {
    struct disk_thread disk;
    struct protocol *shared;
    struct fabric *fabric;
    struct member *member;
    uint8_t *feed;
    size_t feed_bytes;
    struct known_commit told_commit; /* when the main thread was last woken for that */
    struct poller poller;
    struct links links;
    struct sessions sessions;
    struct faults faults;
    uint64_t next_poll_ns;
    uint64_t doorbell_interval_ns;
    bool stopping;
    bool is_urgent;

    bool announced;
    struct identity identity; /* as last announced, as is the next */
    uint8_t configuration_head[CONFIGURATION_HEAD_BYTES];
};

static inline bool has_input(const struct loop *loop, const struct protocol *shared)
{
    return mailbox_has_mail(&shared->inbox) || session_queue_has_events(&shared->sessions) ||
           disk_thread_has_finished(&loop->disk);
}

static void take_input(struct loop *loop, uint64_t now_ns)
{
    struct member *member = loop->member;
    struct mail mail;
    for (int i = 0; i < MAIL_PER_STEP && mailbox_take(&loop->shared->inbox, &mail); i++) {
        /* A peer's last messages and its crash mark came earlier, and would go with the link. */
        if (mail.kind == MAIL_PARTED)
            member_step(member, now_ns);
        links_receive(&loop->links, &mail);
    }
    sessions_take_events(&loop->sessions);
    for (int i = 0; i < MEMBER_MAX_JOBS && disk_thread_has_finished(&loop->disk); i++)
        member_job_done(member, disk_thread_collect(&loop->disk));
}

static void announce_identity(struct loop *loop)
{
    struct identity now = member_identity(loop->member);
    const struct configuration *configuration = member_configuration(loop->member);
    if (loop->announced && memcmp(&now, &loop->identity, sizeof now) == 0 &&
        memcmp(configuration, loop->configuration_head, CONFIGURATION_HEAD_BYTES) == 0)
        return;
    if (mailbox_post_configuration(&loop->shared->outbox,
                                   (struct mail){.kind = MAIL_IDENTITY, .identity = now},
                                   configuration)) {
        loop->announced = true;
        loop->identity = now;
        memcpy(loop->configuration_head, configuration, CONFIGURATION_HEAD_BYTES);
    }
}

static bool must_begin_stop(const struct loop *loop)
{
    return !loop->stopping && atomic_load(&loop->shared->stop_wanted);
}

/* Serves the sockets that the poller has named, and does what is in no hurry. */
static void after_poll(struct loop *loop, void *const *tags, size_t count)
{
    for (size_t i = 0; i < count; i++) {
        if (tags[i] != loop->fabric)
            sessions_readable(&loop->sessions, tags[i]);
    }
    announce_identity(loop);
    if (must_begin_stop(loop)) {
        loop->stopping = true;
        member_stop(loop->member);
    }
    bool may_ring = sessions_await_sockets(&loop->sessions);
    loop->next_poll_ns =
        clock_now_ns() + (may_ring ? loop->doorbell_interval_ns : POLL_INTERVAL_NS);
}

static void poll_awake(struct loop *loop)
{
    struct fabric *fabric = loop->fabric;
    void *tags[POLLER_BATCH];
    size_t count = poller_wait(&loop->poller, 0, tags);
    for (size_t i = 0; i < count; i++) {
        if (tags[i] == fabric)
            fabric->ops->wake(fabric);
    }
    after_poll(loop, tags, count);
}

static void rest(struct loop *loop)
{
    uint64_t deadline_ns = member_rest(loop->member);
    waker_rest(&loop->shared->waker);
    bool sleeps = deadline_ns != 0 && !has_input(loop, loop->shared) && !must_begin_stop(loop);
    void *tags[POLLER_BATCH];
    size_t count = sleeps ? poller_wait(&loop->poller, deadline_ns, tags) : 0;
    waker_rise(&loop->shared->waker);
    member_wake(loop->member);
    if (sleeps)
        after_poll(loop, tags, count);
}

/* Steps the member, and then does what it has asked for that cannot be done from inside it. */
static enum member_activity step(struct loop *loop, uint64_t now_ns)
{
    enum member_activity activity = member_step(loop->member, now_ns);
    if (loop->faults.planned != INJECT_NONE)
        faults_strike(&loop->faults);
    if (loop->links.dropped == 0)
        return activity;
    announce_identity(loop); /* first, so that a removed member is not taken for a lost one */
    links_settle(&loop->links);
    return activity == MEMBER_IDLE ? MEMBER_TENDED : activity;
}

/* False if it is time to sleep. */
static bool spin_once(const struct loop *loop, struct spin *spin, uint64_t now_ns)
{
    if (member_expects_lull(loop->member))
        return false;
    bool awaits_commit = member_awaits_commit(loop->member);
    if (awaits_commit ? !spin_awaits(spin, now_ns) : now_ns >= spin->until_ns)
        return false;
    if (awaits_commit || !spin_yield(spin, now_ns))
        cpu_relax();
    return true;
}

/* Every commit goes round this loop, so a turn that serves clients makes no other call. */
static void serve(struct loop *loop, const struct protocol *shared, enum config_poll mode)
{
    struct spin spin = {0};
    enum member_activity activity = MEMBER_IDLE;
    for (;;) {
        uint64_t now_ns = clock_now_ns();
        /* From the end of the last step: one that follows a sleep can take as long as the spin. */
        if (activity == MEMBER_SERVING && mode == POLL_ADAPTIVE)
            spin_renew(&spin, now_ns);
        if (has_input(loop, shared))
            take_input(loop, now_ns);
        activity = step(loop, now_ns);
        if (activity != MEMBER_SERVING && member_life(loop->member) != MEMBER_RUNNING)
            return;

        if (now_ns >= loop->next_poll_ns)
            poll_awake(loop);
        else if (activity == MEMBER_IDLE && mode == POLL_BUSY)
            cpu_relax();
        else if (activity == MEMBER_IDLE && !spin_once(loop, &spin, now_ns))
            rest(loop);
    }
}

static void submit_job(void *loop, struct disk_job *job)
{
    disk_thread_submit(&((struct loop *)loop)->disk, job);
}

static void drop_link(void *loop, int peer)
{
    links_drop(&((struct loop *)loop)->links, peer);
}

static void send_setup(void *loop, int peer, const void *bytes, size_t length)
{
    links_send_setup(&((struct loop *)loop)->links, peer, bytes, length);
}

static void ring_doorbell(void *loop, void *client)
{
    sessions_ring(&((struct loop *)loop)->sessions, client);
}

static void drop_client(void *loop, void *client, const char *why)
{
    sessions_expel(&((struct loop *)loop)->sessions, client, why);
}

static void note_request(void *loop, void *client, const struct request *request,
                         struct slice payload)
{
    sessions_audit(&((struct loop *)loop)->sessions, client, request, payload);
}

static void note_denial(void *loop, void *client, const struct request *request)
{
    (void)loop;
    sessions_audit_denial(client, request);
}

static void invite(void *loop, int member, const struct seat *seat)
{
    access_invite(&((struct loop *)loop)->shared->outbox, member, seat);
}

static enum reply_status tend_secret(void *loop, struct secret_body order, uint64_t *value)
{
    struct protocol *shared = ((struct loop *)loop)->shared;
    return access_tend_secret(&shared->access, &shared->outbox, order, value);
}

static void show_users(void *loop, const struct users *users)
{
    struct protocol *shared = ((struct loop *)loop)->shared;
    access_show_users(&shared->access, users);
    uv_async_send(shared->main_thread);
}

static bool plan_fault(void *loop, uint32_t kind, uint64_t duration_ns)
{
    return faults_plan(&((struct loop *)loop)->faults, (enum injection)kind, duration_ns);
}

static void note_trim(void *loop, int via, uint64_t oldest_index)
{
    sessions_audit_trim(&((struct loop *)loop)->sessions, via, oldest_index);
}

static enum reply_status vet_newcomer(void *loop, const struct configuration *configuration,
                                      const struct seat *seat, uint64_t *refusal)
{
    bool is_shm = strcmp(((struct loop *)loop)->fabric->name, config_fabric_name(FABRIC_SHM)) == 0;
    return newcomers_vet(configuration, seat, is_shm, refusal);
}

static void publish_statistics(void *context, const struct member *member)
{
    struct loop *loop = context;
    struct statistics *statistics = statistics_buffer_draft(&loop->shared->statistics);
    member_statistics(member, statistics);
    struct known_commit told = loop->told_commit;
    struct known_commit known = statistics->known_commit;
    bool is_news = known.epoch != told.epoch || (statistics->opaque_index > told.index &&
                                                 known.index >= told.index + NEWS_ENTRIES);
    /* A follower works in short bursts that others wait for. A leader would only be interrupted. */
    if (loop->is_urgent == statistics->leads) {
        loop->is_urgent = !statistics->leads;
        thread_set_urgent(loop->is_urgent);
    }
    statistics_buffer_publish(&loop->shared->statistics);
    sessions_flush_audit(&loop->sessions, false);
    if (is_news) {
        loop->told_commit = known;
        uv_async_send(loop->shared->main_thread);
    }
}

static void log_event(void *loop, const char *line)
{
    (void)loop;
    log_line("%s", line);
}

static uint64_t draw_random(void *loop)
{
    (void)loop;
    uint64_t value = 0;
    ssize_t length = getrandom(&value, sizeof value, 0);
    assert(length == sizeof value);
    return value;
}

static uint64_t read_clock(void *loop)
{
    (void)loop;
    return clock_now_ns();
}

static uint64_t read_wall_clock(void *loop)
{
    (void)loop;
    return clock_wall_us();
}

/* Each snapshot costs every member a checkpoint, and none frees less than a segment. */
static uint64_t snapshot_gap(const struct config *config)
{
    uint64_t most = 4 * STORE_SEGMENT_BYTES;
    if (config->retain_bytes == RETAIN_ALL)
        return most;
    return min_u64(max_u64(config->retain_bytes / 2, STORE_SEGMENT_BYTES), most);
}

static int open_fabric(struct loop *loop, struct saved_state *state, struct error *error)
{
    loop->feed =
        mmap(NULL, loop->feed_bytes, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    if (loop->feed == MAP_FAILED)
        return error_system(error, "cannot map %zu bytes for feeding followers", loop->feed_bytes);

    const struct place *place = state->place;
    struct fabric_options options = {
        .self = place->self,
        .address = place->address,
        .listed = place->listed,
        .verbs = place->config.verbs,
        .ofi = place->config.ofi,
        .timeout_ns = place->config.timeout_ns,
        .folder = place->runtime_folder,
        .region = &state->region,
        .write_losses = &((struct keep_area *)state->region.keep)->write_losses,
        .feed = loop->feed,
        .feed_bytes = loop->feed_bytes,
        .send_setup = send_setup,
        .context = loop,
    };
    struct fabric *fabric = fabric_opener_of(place->config.fabric)(&options, error);
    if (fabric == NULL)
        return -1;
    log_line("fabric %s%s%s", fabric->name, fabric->details[0] != '\0' ? ": " : "",
             fabric->details);
    loop->fabric = fabric;
    return 0;
}

/* Blocks on the store, to recover the member. */
static int open_member(struct loop *loop, struct saved_state *state, struct error *error)
{
    const struct config *config = &state->place->config;
    struct member_settings settings = {
        .self = state->place->self,
        .durable = config->durability == DURABILITY_DISK,
        .awaits_secret = loop->shared->access.awaits_secret,
        .heartbeat_ns = config->heartbeat_ns,
        .timeout_ns = config->timeout_ns,
        .retain_bytes = config->retain_bytes,
        .max_entry_bytes = MAX_ENTRY_BYTES,
        .max_command_bytes = KV_MAX_COMMAND_BYTES,
        .snapshot_gap_bytes = snapshot_gap(config),
        .kv_limit_bytes = config->kv_limit_bytes,
    };
    config_configuration(config, &settings.configuration);
    loop->feed_bytes = member_feed_bytes(&settings);
    (void)mallopt(M_MMAP_THRESHOLD, LARGE_BLOCK_BYTES);
    if (open_fabric(loop, state, error) != 0)
        return -1;

    struct member_memory memory = {
        .keep = state->region.keep,
        .granted = state->region.granted,
        .ring_bytes = state->region.ring_bytes,
        .feed = loop->feed,
    };
    struct member_host callbacks = {
        .context = loop,
        .submit = submit_job,
        .drop_link = drop_link,
        .ring_doorbell = ring_doorbell,
        .drop_client = drop_client,
        .note_request = note_request,
        .note_denial = note_denial,
        .note_trim = note_trim,
        .invite = invite,
        .tend_secret = tend_secret,
        .show_users = show_users,
        .vet_newcomer = vet_newcomer,
        .log = log_event,
        .show = publish_statistics,
        .random = draw_random,
        .now_ns = read_clock,
        .wall_us = read_wall_clock,
        .plan_fault = plan_fault,
    };
    loop->member = member_open(&settings, &memory, loop->fabric, state->store, &callbacks,
                               clock_now_ns(), error);
    return loop->member == NULL ? -1 : 0;
}

static int open_loop(struct loop *loop, struct protocol *shared, struct error *error)
{
    const struct config *config = &shared->state->place->config;
    loop->shared = shared;
    loop->doorbell_interval_ns =
        config->poll == POLL_BUSY ? BUSY_DOORBELL_INTERVAL_NS : DOORBELL_INTERVAL_NS;
    loop->links = (struct links){.outbox = &shared->outbox};
    loop->sessions = (struct sessions){.queue = &shared->sessions,
                                       .poller = &loop->poller,
                                       .spins = config->poll == POLL_ADAPTIVE};
    loop->faults = (struct faults){.allowed = config->allow_faults,
                                   .outbox = &shared->outbox,
                                   .stop_wanted = &shared->stop_wanted};
    if (poller_open(&loop->poller, shared->waker.fd, error) != 0 ||
        disk_thread_start(&loop->disk, &shared->waker, error) != 0 ||
        open_member(loop, shared->state, error) != 0)
        return -1;
    loop->links.fabric = loop->fabric;
    loop->links.member = loop->sessions.member = loop->member;
    if (poller_add(&loop->poller, loop->fabric->fd, loop->fabric, error) != 0)
        return -1;
    return affinity_pin(config, error);
}

static int run_member(struct loop *loop, struct protocol *shared, struct error *error)
{
    if (open_loop(loop, shared, error) != 0)
        return -1;
    serve(loop, shared, shared->state->place->config.poll);
    if (member_life(loop->member) == MEMBER_FAILED)
        return error_set(error, "%s", member_failure(loop->member));

    sessions_end_all(&loop->sessions);
    disk_thread_stop(&loop->disk);
    sessions_flush_audit(&loop->sessions, true);
    member_close(loop->member);
    loop->fabric->ops->close(loop->fabric);
    munmap(loop->feed, loop->feed_bytes);
    poller_close(&loop->poller);
    return 0;
}

static void *run(void *argument)
{
    static struct loop loop; /* after a failure, the disk thread outlives this one */
    struct protocol *protocol = argument;
    crash_catch_signals();
    struct error error;
    bool stopped = run_member(&loop, protocol, &error) == 0;
    if (!stopped) {
        log_last("failed: %s", error.text);
        /* Only the fabric, since a hung disk thread may still use the rest. */
        if (loop.fabric != NULL)
            loop.fabric->ops->close(loop.fabric);
    }
    atomic_store(&protocol->life, stopped ? MEMBER_STOPPED : MEMBER_FAILED);
    uv_async_send(protocol->main_thread);
    return NULL;
}

static void wake_protocol_thread(void *waker)
{
    waker_ring(waker);
}

static void wake_main_thread(void *async)
{
    uv_async_send(async);
}

int protocol_start(struct protocol *protocol, struct saved_state *state, uv_async_t *main_thread,
                   struct error *error)
{
    protocol->state = state;
    protocol->main_thread = main_thread;
    atomic_init(&protocol->life, MEMBER_RUNNING);
    mailbox_init(&protocol->inbox, wake_protocol_thread, &protocol->waker);
    mailbox_init(&protocol->outbox, wake_main_thread, main_thread);
    statistics_buffer_init(&protocol->statistics);
    if (waker_open(&protocol->waker, error) != 0 ||
        session_queue_open(&protocol->sessions, main_thread->loop, &protocol->waker, error) != 0)
        return -1;
    return thread_start(&protocol->thread, "baton-protocol", run, protocol, error);
}

void protocol_stop(struct protocol *protocol)
{
    atomic_store(&protocol->stop_wanted, true);
    waker_ring(&protocol->waker);
}

void protocol_close(struct protocol *protocol)
{
    pthread_join(protocol->thread, NULL);
    session_queue_close(&protocol->sessions);
    waker_close(&protocol->waker);
}
