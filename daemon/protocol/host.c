#include "daemon/protocol/host.h"

#include <malloc.h>
#include <sys/mman.h>
#include <sys/random.h>

#include "common/base/clock.h"
#include "common/base/invariant.h"
#include "common/base/log.h"
#include "fabric/open.h"

/*
 * Blocks this large get mappings of their own. Left alone, malloc raises the limit once one is
 * freed, and then every reconnection strands a link's megabytes of queues between small blocks.
 */
#define LARGE_BLOCK_BYTES (128 * 1024)

/* An idle Redis port must wake to keep up with the commit, long before IDMP ids are forgotten. */
#define NEWS_ENTRIES 128

static const struct host_parts *parts_of(void *host)
{
    return &((struct host *)host)->parts;
}

static void submit_job(void *host, struct disk_job *job)
{
    disk_thread_submit(parts_of(host)->disk, job);
}

static void drop_link(void *host, int peer)
{
    links_drop(parts_of(host)->links, peer);
}

static void send_setup(void *host, int peer, const void *bytes, size_t length)
{
    links_send_setup(parts_of(host)->links, peer, bytes, length);
}

static void ring_doorbell(void *host, void *client)
{
    sessions_ring(parts_of(host)->sessions, client);
}

static void drop_client(void *host, void *client, const char *why)
{
    sessions_expel(parts_of(host)->sessions, client, why);
}

static void note_request(void *host, void *client, const struct request *request,
                         struct slice payload)
{
    sessions_audit(parts_of(host)->sessions, client, request, payload);
}

static bool plan_fault(void *host, uint32_t kind, uint64_t duration_ns)
{
    return faults_plan(parts_of(host)->faults, (enum injection)kind, duration_ns);
}

static void note_trim(void *host, int via, uint64_t oldest_index)
{
    audit_trim(via, &((struct host *)host)->trims[via - NO_MEMBER], oldest_index);
}

static void flush_audit(struct host *host, bool last)
{
    sessions_flush_audit(host->parts.sessions);
    for (int via = NO_MEMBER; via < MAX_MEMBERS; via++) {
        if (host->trims[via - NO_MEMBER].count > 0)
            audit_flush_trims(via, &host->trims[via - NO_MEMBER], last);
    }
}

static void publish_statistics(void *context, const struct member *member)
{
    struct host *host = context;
    struct statistics *statistics = statistics_buffer_draft(host->parts.statistics);
    member_statistics(member, statistics);
    struct known_commit told = host->told_commit;
    struct known_commit known = statistics->known_commit;
    bool is_news = known.epoch != told.epoch || (statistics->opaque_index > told.index &&
                                                 known.index >= told.index + NEWS_ENTRIES);
    statistics_buffer_publish(host->parts.statistics);
    flush_audit(host, false);
    if (is_news) {
        host->told_commit = known;
        uv_async_send(host->parts.main_thread);
    }
}

static void log_event(void *host, const char *line)
{
    (void)host;
    log_line("%s", line);
}

static uint64_t draw_random(void *host)
{
    (void)host;
    uint64_t value = 0;
    ssize_t length = getrandom(&value, sizeof value, 0);
    assert(length == sizeof value);
    return value;
}

static int open_fabric(struct host *host, struct saved_state *state, struct error *error)
{
    host->feed =
        mmap(NULL, host->feed_bytes, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    if (host->feed == MAP_FAILED)
        return error_system(error, "cannot map %zu bytes for feeding followers", host->feed_bytes);

    const struct place *place = state->place;
    struct fabric_options options = {
        .self = place->self,
        .address = place->address,
        .verbs = place->config.verbs,
        .ofi = place->config.ofi,
        .folder = place->runtime_folder,
        .region = &state->region,
        .feed = host->feed,
        .feed_bytes = host->feed_bytes,
        .send_setup = send_setup,
        .context = host,
    };
    struct fabric *fabric = fabric_opener_of(place->config.fabric)(&options, error);
    if (fabric == NULL)
        return -1;
    log_line("fabric %s%s%s", fabric->name, fabric->details[0] != '\0' ? ": " : "",
             fabric->details);
    host->fabric = fabric;
    return 0;
}

static int open_member(struct host *host, const struct member_settings *settings,
                       struct saved_state *state, struct error *error)
{
    struct member_memory memory = {
        .keep = state->region.keep,
        .granted = state->region.granted,
        .ring_bytes = state->region.ring_bytes,
        .feed = host->feed,
    };
    struct member_host callbacks = {
        .context = host,
        .submit = submit_job,
        .drop_link = drop_link,
        .ring_doorbell = ring_doorbell,
        .drop_client = drop_client,
        .note_request = note_request,
        .note_trim = note_trim,
        .log = log_event,
        .show = publish_statistics,
        .random = draw_random,
        .plan_fault = plan_fault,
    };
    host->member = member_open(settings, &memory, host->fabric, state->store, &callbacks,
                               clock_now_ns(), error);
    return host->member == NULL ? -1 : 0;
}

int host_open(struct host *host, const struct host_parts *parts, struct saved_state *state,
              struct error *error)
{
    const struct config *config = &state->place->config;
    struct member_settings settings = {
        .self = state->place->self,
        .durable = config->durability == DURABILITY_DISK,
        .heartbeat_ns = config->heartbeat_ns,
        .timeout_ns = config->timeout_ns,
        .retain_bytes = config->retain_bytes,
        .max_entry_bytes = MAX_ENTRY_BYTES,
    };
    config_configuration(config, &settings.configuration);
    *host = (struct host){.parts = *parts, .feed_bytes = member_feed_bytes(&settings)};
    (void)mallopt(M_MMAP_THRESHOLD, LARGE_BLOCK_BYTES);
    if (open_fabric(host, state, error) != 0)
        return -1;
    return open_member(host, &settings, state, error);
}

void host_close(struct host *host)
{
    flush_audit(host, true);
    member_close(host->member);
    host->fabric->ops->close(host->fabric);
    munmap(host->feed, host->feed_bytes);
}

void host_abandon(struct host *host)
{
    if (host->fabric != NULL)
        host->fabric->ops->close(host->fabric);
}
