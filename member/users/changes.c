#include "member/users/changes.h"

#include "common/base/snapshot.h"
#include "consensus/lineage.h"
#include "member/machines/registrar.h"

static bool save(struct context *context, const struct users *users, uint64_t id)
{
    const struct log *log = context->log;
    struct registry registry = *log_latest_registry(log);
    const struct machine *earlier = registry_find(&registry, USERS_NAME);
    size_t place = earlier != NULL ? (size_t)(earlier - registry.machines) : registry.count++;
    size_t length = users_bytes(users);
    registry.machines[place] =
        (struct machine){.id = id,
                         .from = log->tail,
                         .snapshot_id = USERS_SNAPSHOT_ID,
                         .snapshot_bytes = length,
                         .snapshot_end = log->tail.position + record_size(length),
                         .name = USERS_NAME};
    context_ready(context, WORK_COPY);
    return replica_append_snapshot(context->replica, USERS_SNAPSHOT_ID, slice_of(users, length),
                                   &registry);
}

/* With no user left, nothing need hold the log. */
static bool put_draft(struct user_changes *changes)
{
    struct context *context = changes->context;
    if (changes->draft.count == 0)
        return registrar_drop(context, users_id_in(log_latest_registry(context->log)));
    changes->draft.version = context->log->tail.position;
    return save(context, &changes->draft, context->host.random(context->host.context) | 1);
}

/* No table is left to date the last user's removal, but the registry changed with it. */
static bool may_have_changed(const struct log *log, const struct users *users,
                             const struct user_body *body)
{
    if (body->since == 0 || MUTATED("late-user-change-counts"))
        return false;
    if (body->era != lineage_of(log).era)
        return true;
    if (users->count > 0)
        return users->version >= body->since;
    const struct registry_version *latest = registries_at(&log->history.registries, UINT64_MAX);
    return latest != NULL && latest->end > body->since;
}

static bool is_same_user(const struct user *a, const struct user *b)
{
    return a->role == b->role && memcmp(&a->hashes, &b->hashes, sizeof a->hashes) == 0;
}

/* Zero if the change can be made. */
static enum user_refusal judge(const struct context *context, const struct users *users,
                               const struct user *user, const struct user_body *body)
{
    bool exists = users_find(users, user->name) != NULL;
    bool adds = user->role != USER_NOBODY;
    if (exists == adds)
        return exists ? USER_EXISTS : USER_UNKNOWN;
    if (adds && (users->count == MAX_USERS ||
                 users_bytes(users) + sizeof *user > context->settings.max_entry_bytes))
        return USER_TOO_MANY;
    return may_have_changed(context->log, users, body) ? USER_OUTDATED : 0;
}

/* It may have held the log until the disks were full. */
static void give_up_lost(const struct user_changes *changes)
{
    context_note(changes->context, "giving up the damaged record of the users for a new one");
    replica_ask_drop(changes->context->replica, changes->table->lost_id);
}

static bool change(struct user_changes *changes, const struct users *users, const struct user *user,
                   int via)
{
    bool starts_afresh = users_table_is_lost(changes->table);
    memcpy(&changes->draft, users, users_bytes(users));
    if (user->role != USER_NOBODY)
        users_add(&changes->draft, user);
    else
        users_remove(&changes->draft, user->name);
    if (!put_draft(changes))
        return false;
    if (starts_afresh)
        give_up_lost(changes);
    if (user->role != USER_NOBODY)
        context_note(changes->context, "adding the user %s as %s, as asked through member %d",
                     user->name, user_role_name(user->role), via);
    else
        context_note(changes->context, "removing the user %s, as asked through member %d",
                     user->name, via);
    return true;
}

/* The table that a change would start from, or NULL while none can be made. */
static const struct users *settled_users(const struct user_changes *changes)
{
    static const struct users nobody;
    const struct log *log = changes->context->log;
    if (log_latest_registry(log) != log_committed_registry(log))
        return NULL;
    return users_table_is_lost(changes->table) ? &nobody : users_table_loaded(changes->table);
}

static bool take_user(struct user_changes *changes, const struct user_body *body,
                      const struct user *user, int via, struct proposal *proposal)
{
    struct context *context = changes->context;
    const struct users *users = settled_users(changes);
    if (users == NULL)
        return false;
    const struct user *known = users_find(users, user->name);
    /* A member that is down may have the table whole, with the user still in it. */
    bool is_blind = user->role == USER_NOBODY && users_table_is_lost(changes->table);
    enum user_refusal refusal = is_blind ? USER_DAMAGED : judge(context, users, user, body);
    if (known != NULL && is_same_user(known, user))
        *proposal = replica_confirm(context->replica, REPLY_OK, context->log->commit.position);
    else if (refusal != 0)
        *proposal = replica_confirm(context->replica, REPLY_REFUSED, refusal);
    else if (change(changes, users, user, via))
        *proposal = replica_await_tail(context->replica, context->log->tail.position);
    else
        return false;
    proposal->has_verdict = true;
    proposal->amount = context->log->commit.position;
    return true;
}

static bool read_user(struct user *user, struct slice payload)
{
    if (slice_length(payload) != sizeof *user)
        return false;
    slice_copy(user, payload);
    snapshot_pin(user);
    return user_name_is_valid(user->name, strnlen(user->name, sizeof user->name)) &&
           user->role <= USER_ADMIN;
}

bool user_changes_take(struct user_changes *changes, const struct user_body *body,
                       struct slice payload, int via, struct proposal *proposal)
{
    struct replica *replica = changes->context->replica;
    struct user user;
    if (!replica_established(replica))
        return false;
    enum reply_status status =
        read_user(&user, payload) ? replica_allows_machines(replica) : REPLY_INVALID;
    if (status == REPLY_OK)
        return take_user(changes, body, &user, via, proposal);
    *proposal = replica_answer(replica, status, status == REPLY_REFUSED ? MACHINE_OLD_LEVEL : 0);
    return true;
}

/* The table is small. It stays near the log's end, since a full disk has no room to move it. */
static bool is_due(const struct context *context, const struct machine *machine)
{
    /* A save must never be enough to make the next one due. */
    uint64_t cost = machine->snapshot_bytes + sizeof(struct registry);
    return context->log->tail.position - machine->snapshot_end >=
           max_u64(context->settings.snapshot_gap_bytes / 4, 2 * cost);
}

void user_changes_tend(struct user_changes *changes)
{
    struct context *context = changes->context;
    const struct log *log = context->log;
    const struct machine *machine = registry_find(log_committed_registry(log), USERS_NAME);
    if (machine == NULL || !replica_established(context->replica) ||
        log_latest_registry(log) != log_committed_registry(log) || changes->handover->is_draining ||
        context->stop != STOP_NOT_ASKED)
        return;
    bool is_stranded = machine->from.position < log->first.position;
    if (!is_stranded && !is_due(context, machine))
        return;
    const struct users *users = users_table_loaded(changes->table);
    if (users != NULL)
        save(context, users, machine->id);
    else if (is_stranded && registrar_drop(context, machine->id))
        context_note(context, "the log has lost the record of the users, so there are none: add "
                              "them again with `baton user add`");
}
