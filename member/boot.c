/*
 * Start-up: works out what this member still has, and so what it may claim (rules 7 to 9).
 *
 * The fields of the saved state:
 *   run         drawn at each start, and kept beside the ring too: it tells our ring from any other
 *   cluster_id  zero until the member knows of something committed
 *   has_log     the folder has held committed records, so a missing log is a lost one
 *   ceiling     no promise has exceeded it
 *   clean       the last run stopped with everything synced, and `promise` is exact
 *   ring_only   entries may have been acknowledged that only the ring held
 *   removed     the member knows that its removal has committed
 *   doubts      the end of the log, which may have been acknowledged, has been cut off as damaged
 *   runs        its own, and the latest that it has seen of each peer
 *   configuration      a committed list of members, or a provisional one. The log may have a newer
 * one
 */
#include "member/replay.h"
#include "member/state.h"

#define NO_RING 2 /* the ids that are drawn are odd */

static bool load_current_keep(const void *area, const struct store *store, struct keep *keep)
{
    const struct store_found *found = store_found(store);
    return found->has_state && keep_load(area, keep) &&
           (found->state.run == keep->run || found->state.run == keep->previous_run);
}

/* Rule 13. The ring is about to be cleared if it is not current, and its evidence with it. */
int member_check_ring(const void *keep_area, struct store *store, struct error *error)
{
    const struct store_found *found = store_found(store);
    struct store_state state = found->state;
    struct keep keep;
    if (found->has_state && keep_load(keep_area, &keep) && keep.cluster_id != 0 &&
        (state.cluster_id == 0 || state.cluster_id == keep.cluster_id) &&
        !runs_recall(&state.runs, keep.last_run) && state.standing != STANDING_FORKED) {
        state.standing = STANDING_BLANK;
        runs_pass(&state.runs, keep.last_run.count, keep.run >> 1);
        state.run = NO_RING; /* this one goes with later segments, even if it has that id */
        if (store_save_state(store, &state) != STORE_OK)
            return error_set(error, "cannot save this member's state: %s", store_error(store));
    }
    return load_current_keep(keep_area, store, &keep);
}

/* Rule 11. This comes before any record is read, so that those of older lists are passed over. */
static void load_members(struct member *node)
{
    const struct store_found *found = store_found(node->disk.store);
    struct membership *membership = &node->replica.log.history.membership;
    struct configuration saved =
        found->has_state ? found->state.configuration : (struct configuration){0};
    if (saved.version == 0)
        saved = node->settings.configuration;
    if (membership->settled.version == 0 || configuration_is_newer(&saved, &membership->settled))
        membership_reset(membership, &saved);
}

/* Takes the log as far as the segments are valid, which a ring may say is less than they hold. */
static int load_segments(struct member *node, const struct keep *kept, uint8_t *buffer,
                         struct error *error)
{
    struct log *log = &node->replica.log;
    const struct store_found *found = store_found(node->disk.store);
    if (!history_decode(&log->history, &log->commit, found->history.bytes, found->history.length))
        return error_set(error, "the log's checkpoint was written by a newer version of Baton");
    load_members(node);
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
    node->disk.producers_from = replay_producers(log, node->disk.store, buffer);
    log->synced = log_stored(log).position;
    log->synced_index = log_stored(log).index;
    node->disk.marked = min_u64(found->mark.position, log->synced);
    return replay_history(log, node->disk.store, buffer, error);
}

static void resume_rebase(struct log *log, const struct keep *kept)
{
    const struct log_base *base = &kept->base;
    log->keep.base = *base;
    log->keep.base_owed = true;
    log->keep.void_commit_index = kept->void_commit_index;
    log->first = log->keep.stored = base->first;
    history_restart(&log->history, base->cluster_id, base->span, base->first.index + 1);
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

static int load_log(struct member *node, const struct keep *kept, uint8_t *buffer,
                    struct error *error)
{
    struct log *log = &node->replica.log;
    load_members(node);
    if (kept != NULL && kept->base_owed)
        resume_rebase(log, kept);
    else if (store_found(node->disk.store)->has_log && load_segments(node, kept, buffer, error) < 0)
        return -1;
    log->tail = log_stored(log);
    history_limit_trim(&log->history, log->tail.index + 1);
    if (kept != NULL) {
        log_scan(log);
        log->keep.wipe_to = kept->wipe_to;
        log->keep.aside = kept->aside;
        /* The segments came up short, so the ring's leftovers could lie anywhere. */
        if (kept->stored.position > log_stored(log).position)
            log->keep.wipe_to = UINT64_MAX;
    }
    settle_commit(log, kept);
    return 0;
}

/* Rule 8. Gives the reason why acknowledged entries may be gone, or NULL. */
static const char *find_loss(const struct member *node, const struct keep *kept)
{
    const struct log *log = &node->replica.log;
    const struct store_found *found = store_found(node->disk.store);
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

static struct store_state next_state(struct member *node, const struct keep *kept)
{
    struct log *log = &node->replica.log;
    const struct store_found *found = store_found(node->disk.store);
    struct store_state state = {.member = (uint32_t)node->settings.self,
                                .standing = STANDING_BLANK};
    if (found->has_state)
        state = found->state;

    log->keep.promise = kept != NULL ? kept->promise : state.clean ? state.promise : state.ceiling;
    log->keep.promise = max_u64(log->keep.promise, log_last_epoch(log));
    const char *loss = state.standing == STANDING_SOUND ? find_loss(node, kept) : NULL;
    if (loss != NULL) {
        node_note(node, "%s: recovering from the other members before voting again", loss);
        state.standing = STANDING_RECOVERING;
    }
    /* With the ring, or after a clean stop, the log's true end is known. */
    bool is_new_doubt = (state.doubts & DOUBT_FOUND) != 0 && kept == NULL && !state.clean;
    if (is_new_doubt)
        node_note(node,
                  "the log's last write, after entry %ju, fails its checksum but may have been "
                  "acknowledged: this member's vote counts only beside all the others'",
                  (uintmax_t)log->tail.index);
    state.doubts = is_new_doubt ? DOUBT_KEPT : state.doubts & DOUBT_KEPT;
    if (state.standing == STANDING_BLANK && log->tail.position > 0)
        node_note(node, "this data folder was restored, or put back to an earlier copy: it is "
                        "blank, and its log a head start");
    runs_begin_next(&state.runs, node->host.random(node->host.context));
    state.ceiling = disk_ceiling_for(state.ceiling, log->keep.promise);
    state.ring_only = !node->settings.durable || (state.ring_only && !state.clean && kept != NULL);
    state.configuration = node_membership(node)->settled;
    state.clean = false;
    state.promise = 0;
    state.run = node->host.random(node->host.context) | 1;
    return state;
}

/*
 * The keep names the new run before the state does, so that a crash between the two does not look
 * like a lost ring. It goes on naming the old one, and any sign of loss, until the state is saved.
 */
static int begin_run(struct member *node, const struct keep *kept, struct error *error)
{
    struct log *log = &node->replica.log;
    struct store *store = node->disk.store;
    struct store_state state = next_state(node, kept);
    struct keep between = kept != NULL ? *kept : log->keep;
    between.previous_run = kept != NULL ? store_found(store)->state.run : 0;
    between.run = state.run;
    keep_save(log->keep_area, &between);
    if (store_save_state(store, &state) != STORE_OK)
        return error_set(error, "cannot save this member's state: %s", store_error(store));
    log->keep.run = state.run;
    log_save_keep(log);

    node->disk.wanted = state;
    node->replica.claims = disk_claims_in(&state);
    disk_take_state(node, &state);
    return 0;
}

int member_check_not_removed(const struct store *store, struct error *error)
{
    const struct store_found *found = store_found(store);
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
static int check_own_seat(struct member *node, struct error *error)
{
    struct membership *membership = &node->replica.log.history.membership;
    int self = node->settings.self;
    const struct seat *given = &node->settings.configuration.seats[self];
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
static int check_level(const struct member *node, struct error *error)
{
    uint64_t level = node->replica.log.history.proposed_level;
    if (level <= node->replica.highest_level)
        return 0;
    return error_set(error,
                     "the log is at feature level %ju, and this Baton knows only up to level %u: "
                     "run a newer Baton",
                     (uintmax_t)level, node->replica.highest_level);
}

static int take_reserve(struct member *node, struct error *error)
{
    enum store_result result = store_reserve(node->disk.store, disk_reserve_bytes(node));
    if (result == STORE_FAILED)
        return error_set(error, "%s", store_error(node->disk.store));
    disk_take_reserve(node, result == STORE_OK);
    return 0;
}

int boot_recover(struct member *node, const struct member_memory *memory, struct error *error)
{
    const struct store_found *found = store_found(node->disk.store);
    if ((found->has_state && check_state(&node->settings, &found->state, error) < 0) ||
        member_check_not_removed(node->disk.store, error) < 0)
        return -1;

    struct log *log = &node->replica.log;
    log->ring = (struct ring){memory->granted + GRANTED_RING_OFFSET, memory->ring_bytes};
    log->keep_area = memory->keep;
    log->write_span = log_write_span(node->settings.max_entry_bytes);

    struct keep keep;
    const struct keep *kept =
        load_current_keep(memory->keep, node->disk.store, &keep) ? &keep : NULL;
    if (load_log(node, kept, memory->feed, error) < 0 || check_own_seat(node, error) < 0 ||
        check_level(node, error) < 0)
        return -1;
    /* The state comes first on a disk that has room for only one of them. */
    return begin_run(node, kept, error) < 0 ? -1 : take_reserve(node, error);
}
