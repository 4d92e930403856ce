/* Rules 7 to 9, 13 and 14 at a start: what this member still has, and so what it may claim. */
#include <stdlib.h>

#include "consensus/private/rules.h"

#define DEFAULT_MAX_PRODUCERS 4096

#define NO_RING 2 /* the ids that are drawn are odd */

/* What a start has to go by. */
struct remains {
    const struct member_settings *settings;
    const struct replica_store *store;
    const struct store_found *found;
    const struct keep *kept; /* NULL if the ring is gone */
    uint8_t *buffer;
};

static int save_state(const struct replica_store *store, const struct store_state *state,
                      struct error *error)
{
    if (store->save_state(store->store, state) == STORE_OK)
        return 0;
    return error_set(error, "cannot save this member's state: %s", store->error(store->store));
}

static bool load_current_keep(const void *area, const struct store_found *found, struct keep *keep)
{
    return found->has_state && keep_load(area, keep) &&
           (found->state.run == keep->run || found->state.run == keep->previous_run);
}

/* Rule 13. The ring is about to be cleared if it is not current, and its evidence with it. */
int replica_check_ring(const void *keep_area, const struct replica_store *store,
                       struct error *error)
{
    const struct store_found *found = store->found;
    struct store_state state = found->state;
    struct keep keep;
    if (found->has_state && keep_load(keep_area, &keep) && keep.cluster_id != 0 &&
        (state.cluster_id == 0 || state.cluster_id == keep.cluster_id) &&
        !runs_recall(&state.runs, keep.last_run) && state.standing != STANDING_FORKED) {
        state.standing = STANDING_BLANK;
        runs_pass(&state.runs, keep.last_run.count, keep.run >> 1);
        state.run = NO_RING; /* this one goes with later segments, even if it has that id */
        if (save_state(store, &state, error) < 0)
            return -1;
    }
    return load_current_keep(keep_area, found, &keep);
}

/* Rule 11. This comes before any record is read, so that those of older lists are passed over. */
static void load_members(struct replica *replica, const struct remains *remains)
{
    const struct store_found *found = remains->found;
    struct membership *membership = &replica->log.history.membership;
    struct configuration saved =
        found->has_state ? found->state.configuration : (struct configuration){0};
    if (saved.version == 0)
        saved = remains->settings->configuration;
    if (membership->settled.version == 0 || configuration_is_newer(&saved, &membership->settled))
        membership_reset(membership, &saved);
}

/* Takes the log as far as the segments are valid, which a ring may say is less than they hold. */
static int load_segments(struct replica *replica, const struct remains *remains,
                         struct error *error)
{
    const struct keep *kept = remains->kept;
    struct log *log = &replica->log;
    const struct store_found *found = remains->found;
    if (!history_decode(&log->history, &log->commit, found->history.bytes, found->history.length))
        return error_set(error, "the log's checkpoint was written by a newer version of Baton");
    load_members(replica, remains);
    struct log_point stored = found->tail;
    if (kept != NULL && kept->stored.position < stored.position &&
        kept->stored.position >= found->first.position)
        stored = kept->stored;
    if (found->commit.position > log->commit.position)
        log->commit = found->commit;
    /* The segments may still be owed a cut that took committed records. */
    if (kept != NULL && log->commit.position > kept->stored.position)
        log->commit = kept->commit;
    log->first = found->first;
    log->keep.stored = stored;
    replay_producers(log, remains->store, remains->buffer);
    log->synced = log_stored(log).position;
    log->synced_index = log_stored(log).index;
    if (replay_history(log, remains->store, remains->buffer))
        return 0;
    return error_set(error, "cannot read back the log's end: %s",
                     remains->store->error(remains->store->store));
}

static void resume_rebase(struct log *log, const struct keep *kept)
{
    const struct log_base *base = &kept->base;
    log->keep.base = *base;
    log->keep.base_owed = kept->base_owed;
    log->keep.void_commit_index = kept->void_commit_index;
    log->first = log->keep.stored = base->first;
    log_restart_history(log, base,
                        MUTATED("restart-forgets-level") ? FIRST_LEVEL : kept->base_owed);
    producers_restart(&log->producers, base->first.index);
}

static void settle_commit(struct log *log, const struct keep *kept)
{
    /* Segments that have come up short may be an earlier copy, whose end has since been cut. */
    if (kept != NULL && kept->commit.position > log->commit.position &&
        log->tail.position >= kept->stored.position)
        log->commit = kept->commit;
    if (log->commit.position <= log->first.position)
        log->commit = log->first;
    log->commit = log_clamp_commit(log, log->commit);
}

static bool has_lost_writes(const struct replica *replica, const struct keep *kept)
{
    return kept != NULL && kept->write_losses != replica->write_losses;
}

static int load_log(struct replica *replica, const struct remains *remains, struct error *error)
{
    const struct keep *kept = remains->kept;
    struct log *log = &replica->log;
    load_members(replica, remains);
    if (kept != NULL && kept->base_owed)
        resume_rebase(log, kept);
    else if (remains->found->has_log && load_segments(replica, remains, error) < 0)
        return -1;
    log->tail = log_stored(log);
    log->commands_end = log->tail.position;
    history_limit_trim(&log->history, log->tail.index + 1);
    if (kept != NULL) {
        log_scan(log);
        log->keep.wipe_to = kept->wipe_to;
        log->keep.aside = kept->aside;
        /* If the segments came up short or the ring has holes, leftovers could lie anywhere. */
        if (kept->stored.position > log_stored(log).position || has_lost_writes(replica, kept))
            log->keep.wipe_to = UINT64_MAX;
    }
    settle_commit(log, kept);
    return 0;
}

/* Rule 8. Gives the reason why acknowledged entries may be gone, or NULL. */
static const char *find_loss(const struct replica *replica, const struct remains *remains)
{
    const struct keep *kept = remains->kept;
    const struct log *log = &replica->log;
    const struct store_found *found = remains->found;
    if (has_lost_writes(replica, kept) && found->state.ring_only &&
        !MUTATED("restart-forgets-failed-adapter"))
        return "the last run's RDMA device failed or is not in use now, and may have lost writes";
    if (log->keep.base_owed)
        return NULL; /* the segments were void anyway */
    if (found->lost || (!found->has_log && found->state.has_log))
        return "the log's files are damaged or missing";
    if (kept != NULL && log->tail.position < kept->stored.position)
        return "the log on disk ends before what was copied to it";
    if (kept == NULL && !found->state.clean && found->state.ring_only)
        return "the last run did not stop cleanly, and its ring is gone";
    return NULL;
}

static struct store_state next_state(struct replica *replica, const struct remains *remains)
{
    const struct keep *kept = remains->kept;
    struct log *log = &replica->log;
    const struct store_found *found = remains->found;
    struct store_state state = {.member = (uint32_t)replica->self, .standing = STANDING_BLANK};
    if (found->has_state)
        state = found->state;

    bool is_exact = state.clean || MUTATED("forgotten-promise");
    log->keep.promise = kept != NULL ? kept->promise : is_exact ? state.promise : state.ceiling;
    log->keep.promise = max_u64(log->keep.promise, log_last_epoch(log));
    const char *loss = state.standing == STANDING_SOUND ? find_loss(replica, remains) : NULL;
    if (loss != NULL) {
        NOTE(replica, "%s: recovering from the other members before voting again", loss);
        state.standing = STANDING_RECOVERING;
    }
    /* With the ring, or after a clean stop, the log's true end is known. */
    bool is_new_doubt = (state.doubts & DOUBT_FOUND) != 0 && kept == NULL && !state.clean;
    if (is_new_doubt)
        NOTE(replica,
             "the log's last write, after entry %ju, fails its checksum but may have been "
             "acknowledged: this member's vote counts only beside all the others'",
             (uintmax_t)log->tail.index);
    state.doubts = is_new_doubt ? DOUBT_KEPT : state.doubts & DOUBT_KEPT;
    if (state.standing == STANDING_BLANK && log->tail.position > 0)
        NOTE(replica, "this data folder was restored, or put back to an earlier copy: it is "
                      "blank, and its log a head start");
    runs_begin_next(&state.runs, replica->io.random(replica->io.context));
    state.ceiling = state_ceiling_for(state.ceiling, log->keep.promise);
    state.ring_only = !replica->durable || (state.ring_only && !state.clean && kept != NULL);
    state.configuration = replica->log.history.membership.settled;
    state.clean = false;
    state.promise = 0;
    state.run = replica->io.random(replica->io.context) | 1;
    return state;
}

/*
 * The keep names the new run before the state does, so that a crash between the two does not look
 * like a lost ring. It goes on naming the old one, and any sign of loss, until the state is saved.
 */
static int begin_run(struct replica *replica, const struct remains *remains, struct error *error)
{
    const struct keep *kept = remains->kept;
    struct log *log = &replica->log;
    struct store_state state = next_state(replica, remains);
    struct keep between = kept != NULL ? *kept : log->keep;
    between.previous_run = kept != NULL ? remains->found->state.run : 0;
    between.run = state.run;
    keep_save(log->keep_area, &between);
    if (save_state(remains->store, &state, error) < 0)
        return -1;
    log->keep.run = state.run;
    log_save_keep(log);

    replica->claims = state;
    replica_state_saved(replica, &state);
    return 0;
}

int replica_check_not_removed(const struct store_found *found, struct error *error)
{
    if (!found->has_state || !found->state.removed)
        return 0;
    return error_set(error, "this member was removed from the cluster. For the host to join "
                            "again, move this data folder away and use `baton member add`");
}

static int check_state(const struct member_settings *settings, const struct store_state *state,
                       struct error *error)
{
    if (state->member != (uint32_t)settings->self)
        return error_set(error,
                         "this data folder belongs to member %u, but this is member %d: restore "
                         "the order of the hosts file, or fix indexes with \"N = address\"",
                         state->member, settings->self);
    if (state->standing > STANDING_FORKED)
        return error_set(error, "this data folder was written by a newer version of Baton");
    return 0;
}

/* Peers look for a member where the log says. One that is alone has nobody to tell of a move. */
static int check_own_seat(struct replica *replica, const struct remains *remains,
                          struct error *error)
{
    struct membership *membership = &replica->log.history.membership;
    int self = replica->self;
    const struct seat *given = &remains->settings->configuration.seats[self];
    struct seat *seat = &membership->settled.seats[self];
    if (!has_member(membership->settled.members, self) || seat_has_same_address(seat, given))
        return 0;
    if (membership->settled.members != member_bit(self))
        return error_set(error,
                         "the log lists member %d as %s, port %u, but the hosts file as %s, port "
                         "%u: correct the file. To move a member, remove it and add a new one",
                         self, seat->address, seat->port, given->address, given->port);
    uint32_t since = seat->since;
    *seat = *given;
    seat->since = since;
    membership->latest.seats[self] = *seat;
    return 0;
}

/* Rule 14. What is only proposed may have committed without this member's knowing. */
static int check_level(const struct replica *replica, struct error *error)
{
    uint64_t level = replica->log.history.proposed_level;
    if (level <= replica->highest_level || MUTATED("old-release-opens-log"))
        return 0;
    return error_set(error,
                     "the log is at feature level %ju, and this Baton knows only up to level %u: "
                     "run a newer Baton",
                     (uintmax_t)level, replica->highest_level);
}

static int restart(struct replica *replica, const struct remains *remains, struct error *error)
{
    const struct store_found *found = remains->found;
    if ((found->has_state && check_state(remains->settings, &found->state, error) < 0) ||
        replica_check_not_removed(found, error) < 0 || load_log(replica, remains, error) < 0 ||
        check_own_seat(replica, remains, error) < 0 || check_level(replica, error) < 0)
        return -1;
    return begin_run(replica, remains, error);
}

/* Only the same fabric, on the same device, can vouch for a grant that the last run left open. */
static uint64_t count_write_losses(struct write_losses *losses)
{
    if (losses->granted_on != 0 && !MUTATED("restart-ignores-open-grant"))
        losses->count++;
    losses->granted_on = 0;
    return losses->count;
}

static bool configure(struct replica *replica, const struct member_settings *settings,
                      const struct member_memory *memory)
{
    struct log *log = &replica->log;
    replica->self = settings->self;
    replica->durable = settings->durable;
    replica->awaits_secret = settings->awaits_secret;
    replica->highest_level = settings->highest_level != 0 ? settings->highest_level : HIGHEST_LEVEL;
    replica->max_entry_bytes = settings->max_entry_bytes;
    replica->heartbeat_ns = settings->heartbeat_ns;
    replica->timeout_ns = settings->timeout_ns;
    replica->slot = (const struct commit_slot *)memory->granted;
    log->ring = (struct ring){memory->granted + GRANTED_RING_OFFSET, memory->ring_bytes};
    log->keep_area = memory->keep;
    replica->write_losses = count_write_losses(&log->keep_area->write_losses);
    log->keep.write_losses = replica->write_losses;
    log->write_span = log_write_span(settings->max_entry_bytes);
    replica->batch = malloc(log->write_span);
    replica_start(replica, memory->feed);
    uint32_t room = settings->max_producers != 0 ? settings->max_producers : DEFAULT_MAX_PRODUCERS;
    return producers_open(&log->producers, room, replica->io.random(replica->io.context)) &&
           replica->batch != NULL;
}

struct replica *replica_open(const struct member_settings *settings,
                             const struct member_memory *memory, const struct replica_io *io,
                             const struct cluster_view *view, const struct replica_store *store,
                             struct error *error)
{
    struct keep keep;
    bool has_ring = load_current_keep(memory->keep, store->found, &keep);
    struct remains remains = {settings, store, store->found, has_ring ? &keep : NULL, memory->feed};
    struct replica *replica = calloc(1, sizeof *replica);
    if (replica != NULL) {
        replica->io = *io;
        replica->view = view;
    }
    if (replica == NULL || !configure(replica, settings, memory))
        error_set(error, "out of memory");
    else if (restart(replica, &remains, error) == 0)
        return replica;
    replica_close(replica);
    return NULL;
}

void replica_close(struct replica *replica)
{
    if (replica == NULL)
        return;
    history_free(&replica->log.history);
    tables_close(&replica->tables);
    producers_close(&replica->log.producers);
    free(replica->batch);
    free(replica);
}
