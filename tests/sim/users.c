/* Clients that add and remove users, and checks of the users that members let in. */
#include "tests/sim/script.h"

#define NAMES 4

void world_add_users(struct world *world)
{
    world->settings.max_entry_bytes += sizeof(struct machine);
    world->settings.snapshot_gap_bytes += 1500;
    world->user_odds = draw_scale(&world->agenda, 8, 3);
}

/* Those of a log that ends there. */
static const struct users *users_at(const struct ledger_record *record)
{
    static const struct users nobody;
    const struct machine *machine = registry_find(record->registry, USERS_NAME);
    if (machine == NULL)
        return &nobody;
    while (record->end.position > machine->snapshot_end)
        record = record->parent;
    return record->payload;
}

static bool are_equal(const struct users *a, const struct users *b)
{
    return a->count == b->count && memcmp(a, b, users_bytes(a)) == 0;
}

void users_draw(struct client *client, struct call *call)
{
    struct world *world = client->world;
    struct user user = {.name = {(char)('a' + draw_below(&world->agenda, NAMES))}};
    if (users_find(users_at(world->ledger.tip), user.name) == NULL || one_in(&world->agenda, 8)) {
        uint64_t password = draw_bits(&world->agenda);
        user.role = (uint8_t)draw_between(&world->agenda, USER_READ, USER_ADMIN);
        memcpy(user.hashes.verifier, &password, sizeof password);
    }
    memcpy(call->payload, &user, sizeof user);
    call->operation.request.length = sizeof user;
    call->operation.request.user_change =
        (struct user_body){max_u64(world->ledger.tip->end.position, 1), world->ledger.era};
}

static bool has_login(const struct users *users, const struct user *user)
{
    const struct user *known = users_find(users, user->name);
    return known != NULL && memcmp(&known->hashes, &user->hashes, sizeof user->hashes) == 0;
}

static bool ever_had_login(const struct ledger_record *record, const struct user *user)
{
    for (; record->end.position > 0; record = record->parent) {
        if (record->header.kind == RECORD_TRIM && has_login(users_at(record), user))
            return true;
    }
    return false;
}

void check_users_record(struct world *world, const struct ledger_record *record)
{
    const struct users *before = users_at(record->parent);
    const struct users *users = users_at(record);
    world->tally.user_changes += !are_equal(before, users);
    if (before->count > users->count + 1 && !world->data_destroyed && !world->is_stranded)
        world_fail(world, "users have gone that nobody removed");
    for (size_t i = 0; i < users->count; i++) {
        if (!has_login(before, &users->at[i]) && ever_had_login(record->parent, &users->at[i]))
            world_fail(world, "a late request has brought a removed user back");
    }
}

void users_show(void *context, const struct users *users)
{
    struct shown_users *shown = &((struct host *)context)->users;
    shown->is_open = shown->is_unchecked = users != NULL;
    if (users != NULL)
        memcpy(&shown->table, users, users_bytes(users));
}

/* A member that has lost records may have to go by older users, until it hears of newer ones. */
void users_note_start(struct host *host)
{
    host->users.is_open = host->users.is_unchecked = false;
    if (host->lossy || host->world->data_destroyed)
        host->users.least_version = 0;
}

void check_users(struct host *host)
{
    struct shown_users *shown = &host->users;
    const struct log *log = host->node->context.log;
    if (!shown->is_unchecked || host->world->is_split || host->observed.known_commit == NULL)
        return;
    shown->is_unchecked = false;
    if (shown->era != lineage_of(log).era)
        shown->least_version = 0;
    shown->era = lineage_of(log).era;
    if (shown->table.count == 0)
        return;
    host_require(host, are_equal(&shown->table, users_at(host->observed.known_commit)),
                 "it lets in other users than it has committed");
    host_require(host, shown->table.version >= shown->least_version, "it lets in outdated users");
    shown->least_version = shown->table.version;
}

bool users_are_shown_by_all(struct world *world)
{
    FOR_MEMBERS (number, world->ledger.list->members) {
        const struct shown_users *shown = &world->hosts[number].users;
        if (!shown->is_open || !are_equal(&shown->table, users_at(world->ledger.tip)))
            return false;
    }
    return true;
}

static bool has_users(struct world *world)
{
    return users_at(world->ledger.tip)->count > 0;
}

/* Its own log, and then each table on its way, names users who have been removed since. */
static void a_member_returns_to_other_users(struct world *world)
{
    script_prepare_machines(world);
    world->settings.retain_bytes = 0;
    world_add_users(world);
    script_start_machines(world);
    world_demand(world, has_users, "a calm cluster adds no user");
    struct host *absent = &world->hosts[(script_settle(world)->number + 1) % world->size];
    script_hold_down(absent);
    world->phase = PHASE_CHAOS;
    script_run_ms(world, 60);
    world_demand(world, has_users, "a calm cluster adds no user");
    world->phase = PHASE_AUDIT;
    script_run_ms(world, 30);
    script_release(absent);
    absent->users.least_version = users_at(world->ledger.tip)->version;
    world_demand(world, users_are_shown_by_all, "a member that has returned lets no user in");
    script_heal(world);
}

/* So many changes go on beside each that is sent again that some undo it first. */
static void user_changes_are_repeated(struct world *world)
{
    script_prepare_machines(world);
    world_add_users(world);
    world->user_odds = 2;
    script_start_machines(world);
    for (int round = 0; round < 4; round++) {
        host_end(script_leader(world), ENDING_KILL);
        script_run_ms(world, 30);
    }
    script_heal(world);
}

static bool lacks_its_users(const struct host *host)
{
    if (host->node == NULL)
        return false;
    const struct log *log = host->node->context.log;
    const struct machine *machine = registry_find(log_latest_registry(log), USERS_NAME);
    return machine != NULL && machine->from.position < log->first.position;
}

/* Host 2 has skipped ahead, past the table that its registry names, when the others are lost. */
static void a_recovery_strands_the_users(struct world *world)
{
    script_prepare_machines(world);
    world_add_users(world);
    world->settings.snapshot_gap_bytes = 8000;
    script_start_machines(world);
    script_hold_down(&world->hosts[2]);
    script_run_ms(world, 80);
    script_release(&world->hosts[2]);
    for (int i = 0; i < 4000 && !lacks_its_users(&world->hosts[2]); i++)
        agenda_run(&world->agenda, 5 * MICROSECOND);
    for (int number = 0; number < 2; number++) {
        script_hold_down(&world->hosts[number]);
        faults_wipe(&world->hosts[number]);
    }
    script_recover(world);
    world_demand(world, users_are_shown_by_all, "members show users that a recovery has lost");
    world->phase = PHASE_CHAOS;
    world_demand(world, has_users, "no user can be added after a recovery");
    script_heal(world);
}

const struct scenario user_scenarios[] = {
    {"users-outdated", a_member_returns_to_other_users},
    {"users-repeated", user_changes_are_repeated},
    {"users-stranded", a_recovery_strands_the_users},
    {0},
};
