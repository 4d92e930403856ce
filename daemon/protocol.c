#include "daemon/protocol.h"

#include <malloc.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <sys/random.h>

#include "common/base/clock.h"
#include "common/base/invariant.h"
#include "common/base/log.h"
#include "common/base/spin.h"
#include "daemon/disk_thread.h"
#include "daemon/faults.h"
#include "daemon/peers/links.h"
#include "daemon/pinning.h"
#include "daemon/sessions.h"
#include "fabric/open.h"

/* While the thread stays awake, this is how often it makes a system call to see its sockets. */
#define LOOK_INTERVAL_NS MILLISECOND
#define MAIL_PER_STEP 8

/*
 * Blocks this large get mappings of their own. Left alone, malloc raises the limit once one is
 * freed, and then every reconnection strands a link's megabytes of queues between small blocks.
 */
#define LARGE_BLOCK_BYTES (128 * 1024)

struct protocol {
    struct mailbox inbox;
    struct mailbox outbox;
    struct disk_thread disk;

    const struct place *place;
    struct region *region;
    struct store *store;
    struct statistics_buffer *statistics;
    struct known_commit told_commit;
    pthread_t thread;
    struct waker waker;
    atomic_bool stop_wanted;
    _Atomic enum member_life life;

    struct member_settings settings;
    uint8_t *feed;
    struct fabric *fabric;
    struct member *node;
    struct poller poller;
    struct links links;
    struct sessions sessions;
    struct faults faults;
    bool announced;
    struct identity identity; /* as last announced, as is the next */
    uint8_t configuration_head[CONFIGURATION_HEAD_BYTES];
    bool stopping;
    uint64_t next_look_ns;
};

static void submit_job(void *context, struct disk_job *job)
{
    disk_thread_submit(&((struct protocol *)context)->disk, job);
}

static void drop_link(void *context, int peer)
{
    links_drop(&((struct protocol *)context)->links, peer);
}

static void send_setup(void *context, int peer, const void *bytes, size_t length)
{
    links_send_setup(&((struct protocol *)context)->links, peer, bytes, length);
}

static void ring_doorbell(void *context, void *client)
{
    sessions_ring(&((struct protocol *)context)->sessions, client);
}

static void drop_client(void *context, void *client, const char *why)
{
    sessions_expel(&((struct protocol *)context)->sessions, client, why);
}

static void note_request(void *context, void *client, const struct request *request,
                         struct slice payload)
{
    sessions_note_request(&((struct protocol *)context)->sessions, client, request, payload);
}

static void note_trim(void *context, int via, uint64_t oldest_index)
{
    sessions_note_trim(&((struct protocol *)context)->sessions, via, oldest_index);
}

static void log_event(void *context, const char *line)
{
    (void)context;
    log_line("%s", line);
}

/* An idle Redis port must wake to keep up with the commit, long before IDMP ids are forgotten. */
#define NEWS_ENTRIES 128

static void show_node(void *context, const struct member *node)
{
    struct protocol *protocol = context;
    struct statistics *statistics = statistics_buffer_draft(protocol->statistics);
    member_statistics(node, statistics);
    struct known_commit told = protocol->told_commit;
    struct known_commit known = statistics->known_commit;
    bool is_news = known.epoch != told.epoch || (statistics->opaque_index > told.index &&
                                                 known.index >= told.index + NEWS_ENTRIES);
    statistics_buffer_publish(protocol->statistics);
    sessions_flush_tallies(&protocol->sessions, false);
    if (is_news) {
        protocol->told_commit = known;
        protocol->outbox.notify(protocol->outbox.context);
    }
}

static uint64_t draw_random(void *context)
{
    (void)context;
    uint64_t value = 0;
    ssize_t length = getrandom(&value, sizeof value, 0);
    assert(length == sizeof value);
    return value;
}

static bool plan_fault(void *context, uint32_t kind, uint64_t duration_ns)
{
    return faults_plan(&((struct protocol *)context)->faults, (enum injection)kind, duration_ns);
}

static struct member_settings settings_for(const struct place *place)
{
    const struct config *config = &place->config;
    struct member_settings settings = {
        .self = place->self,
        .durable = config->durability == DURABILITY_DISK,
        .heartbeat_ns = config->heartbeat_ns,
        .timeout_ns = config->timeout_ns,
        .retain_bytes = config->retain_bytes,
        .max_entry_bytes = MAX_ENTRY_BYTES,
    };
    config_configuration(config, &settings.configuration);
    return settings;
}

static int open_fabric(struct protocol *protocol, struct error *error)
{
    size_t feed_bytes = member_feed_bytes(&protocol->settings);
    protocol->feed =
        mmap(NULL, feed_bytes, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    if (protocol->feed == MAP_FAILED)
        return error_system(error, "cannot map %zu bytes for feeding followers", feed_bytes);

    const struct place *place = protocol->place;
    struct fabric_options options = {
        .self = place->self,
        .address = place->address,
        .verbs = place->config.verbs,
        .ofi = place->config.ofi,
        .folder = place->runtime_folder,
        .region = protocol->region,
        .feed = protocol->feed,
        .feed_bytes = feed_bytes,
        .send_setup = send_setup,
        .context = protocol,
    };
    protocol->fabric = fabric_opener_of(place->config.fabric)(&options, error);
    if (protocol->fabric == NULL)
        return -1;
    const struct fabric *fabric = protocol->fabric;
    log_line("fabric %s%s%s", fabric->name, fabric->details[0] != '\0' ? ": " : "",
             fabric->details);
    protocol->links.fabric = protocol->fabric;
    return poller_add(&protocol->poller, fabric->fd, protocol->fabric, error);
}

static int open_node(struct protocol *protocol, struct error *error)
{
    struct member_memory memory = {
        .keep = protocol->region->keep,
        .granted = protocol->region->granted,
        .ring_bytes = protocol->region->ring_bytes,
        .feed = protocol->feed,
    };
    struct member_host host = {
        .context = protocol,
        .submit = submit_job,
        .drop_link = drop_link,
        .ring_doorbell = ring_doorbell,
        .drop_client = drop_client,
        .note_request = note_request,
        .note_trim = note_trim,
        .log = log_event,
        .show = show_node,
        .random = draw_random,
        .plan_fault = plan_fault,
    };
    protocol->node = member_open(&protocol->settings, &memory, protocol->fabric, protocol->store,
                                 &host, clock_now_ns(), error);
    protocol->links.member = protocol->node;
    protocol->sessions.member = protocol->node;
    return protocol->node == NULL ? -1 : 0;
}

static void read_mail(struct protocol *protocol, uint64_t now_ns)
{
    struct mail mail;
    for (int i = 0; i < MAIL_PER_STEP && mailbox_take(&protocol->inbox, &mail); i++) {
        /* A peer's last messages and its crash mark came earlier, and would go with the link. */
        if (mail.kind == MAIL_PARTED)
            member_step(protocol->node, now_ns);
        links_receive(&protocol->links, &mail);
    }
}

static void announce_identity(struct protocol *protocol)
{
    struct identity now = member_identity(protocol->node);
    const struct configuration *configuration = member_configuration(protocol->node);
    if (protocol->announced && memcmp(&now, &protocol->identity, sizeof now) == 0 &&
        memcmp(configuration, protocol->configuration_head, CONFIGURATION_HEAD_BYTES) == 0)
        return;
    if (mailbox_post_configuration(&protocol->outbox,
                                   (struct mail){.kind = MAIL_IDENTITY, .identity = now},
                                   configuration)) {
        protocol->announced = true;
        protocol->identity = now;
        memcpy(protocol->configuration_head, configuration, CONFIGURATION_HEAD_BYTES);
    }
}

static bool must_begin_stop(const struct protocol *protocol)
{
    return !protocol->stopping && atomic_load(&protocol->stop_wanted);
}

/* What is in no hurry, done after each sleep or look at the descriptors. */
static void do_chores(struct protocol *protocol, void *const *tags, size_t count)
{
    for (size_t i = 0; i < count; i++) {
        if (tags[i] != protocol->fabric)
            sessions_readable(&protocol->sessions, tags[i]);
    }
    announce_identity(protocol);
    if (must_begin_stop(protocol)) {
        protocol->stopping = true;
        member_stop(protocol->node);
    }
    protocol->next_look_ns = clock_now_ns() + LOOK_INTERVAL_NS;
}

static void look_around(struct protocol *protocol)
{
    void *tags[POLLER_BATCH];
    size_t count = poller_wait(&protocol->poller, 0, tags);
    for (size_t i = 0; i < count; i++) {
        if (tags[i] == protocol->fabric)
            protocol->fabric->ops->wake(protocol->fabric);
    }
    do_chores(protocol, tags, count);
}

static void rest(struct protocol *protocol)
{
    uint64_t deadline_ns = member_rest(protocol->node);
    waker_rest(&protocol->waker);
    bool sleeps = deadline_ns != 0 && !mailbox_has_mail(&protocol->inbox) &&
                  !session_queue_has_events(protocol->sessions.queue) &&
                  !disk_thread_has_finished(&protocol->disk) && !must_begin_stop(protocol);
    void *tags[POLLER_BATCH];
    size_t count = sleeps ? poller_wait(&protocol->poller, deadline_ns, tags) : 0;
    waker_rise(&protocol->waker);
    member_wake(protocol->node);
    if (sleeps)
        do_chores(protocol, tags, count);
}

static enum member_activity step(struct protocol *protocol, uint64_t now_ns)
{
    if (mailbox_has_mail(&protocol->inbox))
        read_mail(protocol, now_ns);
    if (session_queue_has_events(protocol->sessions.queue))
        sessions_take_events(&protocol->sessions);
    for (int i = 0; i < MEMBER_MAX_JOBS && disk_thread_has_finished(&protocol->disk); i++)
        member_job_done(protocol->node, disk_thread_collect(&protocol->disk));
    enum member_activity activity = member_step(protocol->node, now_ns);
    if (protocol->faults.planned != INJECT_NONE)
        faults_strike(&protocol->faults);
    if (protocol->links.dropped == 0)
        return activity;
    announce_identity(protocol); /* first, so that a removed member is not taken for a lost one */
    links_settle(&protocol->links);
    return activity == MEMBER_IDLE ? MEMBER_TENDED : activity;
}

static void serve(struct protocol *protocol)
{
    enum config_poll mode = protocol->place->config.poll;
    uint64_t spin_until_ns = mode == POLL_BUSY ? UINT64_MAX : 0;
    struct spin spin = {0};
    while (member_life(protocol->node) == MEMBER_RUNNING) {
        uint64_t now_ns = clock_now_ns();
        enum member_activity activity = step(protocol, now_ns);
        if (activity == MEMBER_SERVING && mode == POLL_ADAPTIVE)
            spin_until_ns = spin_renew(&spin, now_ns);

        if (now_ns >= protocol->next_look_ns)
            look_around(protocol);
        else if (activity == MEMBER_IDLE && now_ns < spin_until_ns)
            cpu_relax();
        else if (activity == MEMBER_IDLE && member_life(protocol->node) == MEMBER_RUNNING)
            rest(protocol);
    }
}

static int live(struct protocol *protocol, struct error *error)
{
    if (poller_open(&protocol->poller, protocol->waker.fd, error) != 0 ||
        disk_thread_start(&protocol->disk, &protocol->waker, error) != 0 ||
        open_fabric(protocol, error) != 0 || open_node(protocol, error) != 0 ||
        pinning_take(&protocol->place->config, error) != 0)
        return -1;
    serve(protocol);
    if (member_life(protocol->node) == MEMBER_FAILED)
        return error_set(error, "%s", member_failure(protocol->node));

    sessions_end_all(&protocol->sessions);
    disk_thread_stop(&protocol->disk);
    member_close(protocol->node);
    poller_close(&protocol->poller);
    return 0;
}

static void *run(void *argument)
{
    struct protocol *protocol = argument;
    struct error error;
    bool stopped = live(protocol, &error) == 0;
    if (!stopped)
        log_last("failed: %s", error.text);
    if (protocol->fabric != NULL)
        protocol->fabric->ops->close(protocol->fabric);
    atomic_store(&protocol->life, stopped ? MEMBER_STOPPED : MEMBER_FAILED);
    protocol->outbox.notify(protocol->outbox.context);
    return NULL;
}

static void ring(void *waker)
{
    waker_ring(waker);
}

struct protocol *protocol_start(const struct place *place, struct region *region,
                                struct store *store, struct statistics_buffer *statistics,
                                struct session_queue *queue, uv_loop_t *loop,
                                void (*notify)(void *context), void *context, struct error *error)
{
    (void)mallopt(M_MMAP_THRESHOLD, LARGE_BLOCK_BYTES);
    struct protocol *protocol = aligned_alloc(alignof(struct protocol), sizeof *protocol);
    if (protocol == NULL) {
        error_set(error, "out of memory");
        return NULL;
    }
    memset(protocol, 0, sizeof *protocol);
    protocol->place = place;
    protocol->region = region;
    protocol->store = store;
    protocol->statistics = statistics;
    protocol->settings = settings_for(place);
    protocol->links.outbox = &protocol->outbox;
    protocol->sessions.queue = queue;
    protocol->sessions.poller = &protocol->poller;
    protocol->sessions.spins = place->config.poll == POLL_ADAPTIVE;
    protocol->faults = (struct faults){
        .allowed = place->config.allow_faults,
        .outbox = &protocol->outbox,
        .stop_wanted = &protocol->stop_wanted,
    };
    atomic_init(&protocol->life, MEMBER_RUNNING);
    mailbox_init(&protocol->inbox, ring, &protocol->waker);
    mailbox_init(&protocol->outbox, notify, context);

    if (waker_open(&protocol->waker, error) == 0) {
        if (session_queue_open(queue, loop, &protocol->waker, error) == 0 &&
            thread_start(&protocol->thread, "baton-protocol", run, protocol, error) == 0)
            return protocol;
        waker_close(&protocol->waker);
    }
    free(protocol);
    return NULL;
}

struct mailbox *protocol_inbox(struct protocol *protocol)
{
    return &protocol->inbox;
}

struct mailbox *protocol_outbox(struct protocol *protocol)
{
    return &protocol->outbox;
}

void protocol_stop(struct protocol *protocol)
{
    atomic_store(&protocol->stop_wanted, true);
    waker_ring(&protocol->waker);
}

enum member_life protocol_life(const struct protocol *protocol)
{
    return atomic_load(&protocol->life);
}

void protocol_free(struct protocol *protocol)
{
    pthread_join(protocol->thread, NULL);
    munmap(protocol->feed, member_feed_bytes(&protocol->settings));
    waker_close(&protocol->waker);
    free(protocol);
}
