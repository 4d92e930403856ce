/* Makes and frees a member: joins its parts to each other, and the core to the fabric and disk. */
#include <stdlib.h>

#include "common/base/mutation.h"
#include "member/parts.h"

/* Of a write span each: for repairs, lending, reads (two), checks, playbacks (four) and backups.
 */
#define BUFFERS 10

static struct fabric *fabric_of(void *context)
{
    return ((struct context *)context)->fabric;
}

static bool io_send(void *context, int peer, const void *bytes, size_t length)
{
    struct message_head head;
    memcpy(&head, bytes, sizeof head);
    /* Rule 9 reads promises and grants from beats, so they must show before anybody acts. */
    if (head.kind != MESSAGE_REPORT && head.kind != MESSAGE_NUDGE)
        beats_show(&((struct member *)context)->beats, false);
    return context_send(context, peer, bytes, length);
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
    const struct member_host *host = &((struct context *)context)->host;
    return host->random(host->context);
}

static void io_fetch(void *context, size_t feed, struct log_point from, uint64_t limit)
{
    struct member *member = context;
    reader_start(&member->feeds[feed], (struct read_order){.from = from, .limit = limit}, true);
}

static void fetched(void *owner, struct log_reader *reader)
{
    struct member *member = owner;
    replica_fetched(member->context.replica, (size_t)(reader - member->feeds),
                    reader->job.result == STORE_OK, reader->job.read.end);
}

static struct replica_store calls_of(struct store *store)
{
    return (struct replica_store){
        store, store_found(store), store_read, store_segment_before, store_save_state, store_error};
}

size_t member_feed_bytes(const struct member_settings *settings)
{
    return REPLICA_FEEDS * log_write_span(settings->max_entry_bytes);
}

int member_check_not_removed(const struct store *store, struct error *error)
{
    return replica_check_not_removed(store_found(store), error);
}

int member_check_ring(const void *keep, struct store *store, struct error *error)
{
    struct replica_store calls = calls_of(store);
    return replica_check_ring(keep, &calls, error);
}

static void join_disk_parts(struct member *m, struct store *store,
                            const struct member_memory *memory)
{
    struct context *context = &m->context;
    uint64_t span = context->log->write_span;
    m->disk = (struct disk){context, .store = store};
    m->state = (struct state){context, .disk = &m->disk};
    m->copier = (struct copier){context, &m->disk, &m->state, &m->meter, .due_ns = UINT64_MAX};
    m->copier.marked = min_u64(store_found(store)->mark.position, context->log->synced);
    m->repair = (struct repair){context, &m->disk, m->buffers, .peer = NO_MEMBER};
    m->lender = (struct lender){
        context, .reader = {&m->repair, m->buffers + span, lender_read_done, .owner = &m->lender}};
    for (size_t i = 0; i < REPLICA_FEEDS; i++)
        m->feeds[i] = (struct log_reader){&m->repair, memory->feed + i * span, fetched, .owner = m};
}

static void join_client_parts(struct member *m)
{
    struct context *context = &m->context;
    uint64_t span = context->log->write_span;
    uint8_t *last = m->buffers + 9 * span + sizeof(struct backup_piece);
    m->sessions.context = context;
    m->bypass.context = context;
    m->detours = (struct detours){context, .sessions = &m->sessions};
    m->forwarder = (struct forwarder){context, &m->sessions, &m->detours, .handover = &m->handover};
    m->pace.context = context;
    m->rounds = (struct rounds){context, &m->sessions, .due_ns = UINT64_MAX};
    m->reads = (struct reads){
        context,
        &m->sessions,
        &m->rounds,
        &m->detours,
        &m->copier,
        .disk.readers = {{&m->repair, m->buffers + 2 * span, reads_read_done, .owner = &m->reads},
                         {&m->repair, m->buffers + 3 * span, reads_read_done, .owner = &m->reads}}};
    m->reads.carried.context = context;
    playback_init(&m->reads.carried.playback, &m->repair, m->buffers + 5 * span, WORK_READS);
    m->verifier = (struct verifier){
        context, &m->sessions,
        .reader = {&m->repair, m->buffers + 4 * span, verify_read_done, .owner = &m->verifier}};
    m->backups =
        (struct backups){context, &m->sessions,
                         .reader = {&m->repair, last, backups_read_done, .owner = &m->backups}};
    m->requests = (struct requests){context,  &m->sessions,     &m->handover,        &m->forwarder,
                                    &m->pace, &m->reads,        &m->backups,         &m->verifier,
                                    &m->keys, &m->user_changes, .status = &m->status};
}

static void join_cluster_parts(struct member *m)
{
    struct context *context = &m->context;
    m->handover = (struct handover){context, &m->election, .successor = NO_MEMBER};
    m->leadership = (struct leadership){context, &m->election, &m->handover, .copier = &m->copier};
    m->stop = (struct stop){context, &m->handover, &m->forwarder, .copier = &m->copier};
    m->peers = (struct member_peers){context, &m->election.liveness, &m->forwarder, &m->verifier,
                                     .counts = m->meter.counts.peers};
    m->members = (struct members){context, &m->peers, &m->sessions,
                                  .shown = context->settings.configuration};
    m->beats = (struct beats){context, &m->election, &m->leadership, &m->peers, .disk = &m->disk};
    m->status = (struct member_status){context, &m->peers, &m->disk, .applier = &m->keys.applier};
    m->observer = (struct observer){context, &m->status, &m->meter.counts, .writer = NO_MEMBER};
}

static void join_user_parts(struct member *m)
{
    struct context *context = &m->context;
    m->users.context = m->user_changes.context = context;
    playback_init(&m->users.playback, &m->repair, m->buffers + 8 * context->log->write_span,
                  WORK_KEYS | WORK_USERS);
    m->user_changes.handover = &m->handover;
    m->user_changes.table = &m->users;
    m->gate = (struct users_gate){context, &m->users, .opened_ns = context->now_ns};
}

static int start(struct member *member, const struct member_memory *memory, struct store *store,
                 struct error *error)
{
    struct context *context = &member->context;
    const struct member_settings *settings = &context->settings;
    member->buffers =
        malloc(BUFFERS * log_write_span(settings->max_entry_bytes) + sizeof(struct backup_piece));
    if (member->buffers == NULL)
        return error_set(error, "out of memory");
    election_init(&member->election, settings->self, settings->configuration.members,
                  settings->heartbeat_ns, settings->timeout_ns);
    struct replica_io io = {member,     io_send,  io_ask,   io_grant,  io_accept,   io_revoke,
                            io_abandon, io_write, io_fetch, io_random, context_note};
    struct replica_store calls = calls_of(store);
    context->replica = replica_open(settings, memory, &io, context->view, &calls, error);
    if (context->replica == NULL)
        return -1;
    context->log = replica_log(context->replica);
    replica_set_time(context->replica, context->now_ns);
    join_disk_parts(member, store, memory);
    join_client_parts(member);
    join_cluster_parts(member);
    join_user_parts(member);
    if (!keys_open(&member->keys, &member->sessions, &member->handover, &member->gate,
                   &member->repair, member->buffers + 6 * context->log->write_span))
        return error_set(error, "out of memory");
    /* The state has come first, on a disk that has room for only one of them. */
    return state_take_reserve(&member->state, error);
}

/* The newest segment goes first: a pass gets no further than a record that nobody can mend. */
static void check_log(struct member *member, const struct store *store)
{
    uint64_t stuck_at = member->context.log->replay_stuck_at;
    struct log_point newest = store_segment_before(store, 1);
    if (stuck_at < newest.position && !MUTATED("replay-forgets-damage"))
        verify_start_up(&member->verifier,
                        store_segment_before(store, store_tail(store).position - stuck_at));
    verify_start_up(&member->verifier, newest);
}

struct member *member_open(const struct member_settings *settings,
                           const struct member_memory *memory, struct fabric *fabric,
                           struct store *store, const struct member_host *host, uint64_t now_ns,
                           struct error *error)
{
    struct member *member = calloc(1, sizeof *member);
    if (member == NULL) {
        error_set(error, "out of memory");
        return NULL;
    }
    member->context = (struct context){.now_ns = now_ns,
                                       .ready = WORK_ROLE,
                                       .view = &member->election.liveness.view,
                                       .fabric = fabric,
                                       .detour.via = NO_MEMBER,
                                       .settings = *settings,
                                       .host = *host};
    if (start(member, memory, store, error) < 0) {
        member_close(member);
        return NULL;
    }
    members_tend(&member->members);
    check_log(member, store);
    beats_show(&member->beats, true);
    member->context.is_halted = status_is_halted_by_fork(&member->status);
    return member;
}

void member_close(struct member *member)
{
    FOR_SESSIONS (session, &member->sessions, SESSIONS_ALL)
        session_close(session);
    for (int peer = 0; peer < MAX_MEMBERS; peer++) {
        detours_close(&member->detours, peer);
        free(member->forwarder.tunnels[peer]);
    }
    keys_close(&member->keys);
    copier_close(&member->copier);
    replica_close(member->context.replica);
    free(member->buffers);
    free(member);
}
