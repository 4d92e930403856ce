/* Making and freeing a node, and joining the replica to the fabric. */
#include <stdarg.h>
#include <stdlib.h>

#include "common/base/text.h"
#include "member/state.h"

#define DEFAULT_MAX_PRODUCERS 4096

static struct fabric *fabric_of(void *context)
{
    return ((struct member *)context)->fabric;
}

static bool io_send(void *context, int peer, const void *bytes, size_t length)
{
    struct message_head head;
    memcpy(&head, bytes, sizeof head);
    /* Rule 9 reads promises and grants from beats, so they must show before anybody acts on them.
     */
    if (head.kind != MESSAGE_REPORT && head.kind != MESSAGE_NUDGE)
        beats_show(context, false);
    return node_send(context, peer, bytes, length);
}

static bool io_ask(void *context, int peer, struct ticket *request)
{
    return fabric_of(context)->ops->ask(fabric_of(context), peer, request);
}

static bool io_grant(void *context, int peer, const struct ticket *request, struct ticket *answer)
{
    bool granted = fabric_of(context)->ops->grant(fabric_of(context), peer, request, answer);
    ((struct member *)context)->meter.counts.grants += granted;
    return granted;
}

static bool io_accept(void *context, int peer, const struct ticket *answer)
{
    return fabric_of(context)->ops->accept(fabric_of(context), peer, answer);
}

static void io_revoke(void *context)
{
    fabric_of(context)->ops->revoke(fabric_of(context));
    ((struct member *)context)->meter.counts.revocations++;
}

static void io_abandon(void *context, int peer)
{
    fabric_of(context)->ops->abandon(fabric_of(context), peer);
}

static bool io_write(void *context, int peer, const struct piece *pieces, size_t count,
                     uint64_t token)
{
    return fabric_of(context)->ops->write(fabric_of(context), peer, pieces, count, token);
}

static uint64_t io_random(void *context)
{
    const struct member_host *host = &((struct member *)context)->host;
    return host->random(host->context);
}

void node_note(void *context, const char *format, ...)
{
    const struct member_host *host = &((struct member *)context)->host;
    char line[640];
    line[0] = '\0';
    va_list arguments;
    va_start(arguments, format);
    text_append_list(line, sizeof line, format, arguments);
    va_end(arguments);
    host->log(host->context, line);
}

size_t member_feed_bytes(const struct member_settings *settings)
{
    return MEMBER_FEED_BUFFERS * log_write_span(settings->max_entry_bytes);
}

static void configure(struct member *node, const struct member_memory *memory, uint64_t now_ns)
{
    const struct member_settings *settings = &node->settings;
    struct replica *replica = &node->replica;
    replica->io =
        (struct replica_io){node,       io_send,  io_ask,     io_grant,  io_accept, io_revoke,
                            io_abandon, io_write, disk_fetch, io_random, node_note};
    replica->self = settings->self;
    replica->durable = settings->durable;
    replica->highest_level = settings->highest_level != 0 ? settings->highest_level : HIGHEST_LEVEL;
    replica->heartbeat_ns = settings->heartbeat_ns;
    replica->timeout_ns = settings->timeout_ns;
    replica->slot = (const struct commit_slot *)memory->granted;
    replica->now_ns = now_ns;
    election_init(&node->election, settings->self, settings->configuration.members,
                  settings->heartbeat_ns, settings->timeout_ns);
    node->steering.successor = NO_MEMBER;
    node->repair.peer = NO_MEMBER;
    node->members.shown = settings->configuration;
    node->observer.writer = NO_MEMBER;
    node->stirred = true;
}

static bool allocate_buffers(struct member *node)
{
    size_t size = log_write_span(node->settings.max_entry_bytes);
    uint32_t producers =
        node->settings.max_producers != 0 ? node->settings.max_producers : DEFAULT_MAX_PRODUCERS;
    if (!producers_open(&node->replica.log.producers, producers, io_random(node)))
        return false;
    node->batch = malloc(size);
    node->reader.buffer = malloc(size);
    node->exporter.buffer = malloc(sizeof(struct backup_piece) + size);
    node->repair.received = malloc(size);
    node->repair.lend_job.read = (struct read_order){.buffer = malloc(size), .capacity = size};
    node->scrub.job.read = (struct read_order){.buffer = malloc(size), .capacity = size};
    return node->batch != NULL && node->scrub.job.read.buffer != NULL &&
           node->reader.buffer != NULL && node->repair.received != NULL &&
           node->repair.lend_job.read.buffer != NULL && node->exporter.buffer != NULL;
}

struct member *member_open(const struct member_settings *settings,
                           const struct member_memory *memory, struct fabric *fabric,
                           struct store *store, const struct member_host *host, uint64_t now_ns,
                           struct error *error)
{
    struct member *node = calloc(1, sizeof *node);
    if (node == NULL) {
        error_set(error, "out of memory");
        return NULL;
    }
    node->settings = *settings;
    node->host = *host;
    node->fabric = fabric;
    node->disk.store = store;
    configure(node, memory, now_ns);
    if ((allocate_buffers(node) ? boot_recover(node, memory, error)
                                : error_set(error, "out of memory")) < 0) {
        member_close(node);
        return NULL;
    }
    replica_start(&node->replica, memory->feed);
    members_tend(node);
    verify_start_up(node, store_segment_before(store, 1));
    beats_show(node, true);
    return node;
}

void member_close(struct member *node)
{
    for (size_t i = 0; i < node->session_count; i++)
        free(node->sessions[i]);
    for (int peer = 0; peer < MAX_MEMBERS; peer++)
        free(node->tunnels[peer]);
    history_free(&node->replica.log.history);
    producer_sync_close(node);
    producers_close(&node->replica.log.producers);
    free(node->disk.copy_job.copy.history);
    free(node->disk.copy_job.copy.producers);
    free(node->batch);
    free(node->reader.buffer);
    free(node->exporter.buffer);
    free(node->repair.received);
    free(node->repair.lend_job.read.buffer);
    free(node->scrub.job.read.buffer);
    free(node);
}
