#include "member/users/table.h"

static const struct users nobody;

static void give_up(struct users_table *table, uint64_t id)
{
    if (table->lost_id != id)
        context_note(table->context,
                     "the record of the users is damaged, so none can log in here. Start any "
                     "members that are down, or add every user again with `baton user add`");
    table->lost_id = id;
}

static void take_loaded(struct users_table *table, uint64_t id)
{
    table->id = id;
    memset(table->marks, 0, sizeof table->marks);
    for (size_t i = 0; i < table->users.count; i++)
        table->marks[table->users.at[i].number] = user_rights(&table->users.at[i]).mark;
}

static void load(struct users_table *table, const struct machine *machine)
{
    struct playback *playback = &table->playback;
    uint64_t budget = UINT64_MAX;
    if (table->sought_id != machine->id || !point_is_same(playback_at(playback), machine->from))
        playback_move(playback, machine->from);
    table->sought_id = machine->id;
    if (!playback_load(playback, &budget)) {
        if (playback->stays_damaged)
            give_up(table, machine->id);
        return;
    }
    bool is_whole = playback->records.record.kind == RECORD_CHUNK &&
                    users_decode(&table->users, cursor_payload(&playback->records));
    if (is_whole)
        take_loaded(table, machine->id);
    else
        give_up(table, machine->id);
}

void users_table_tend(struct users_table *table)
{
    const struct log *log = table->context->log;
    const struct machine *machine = registry_find(log_committed_registry(log), USERS_NAME);
    if (machine != NULL && machine->id != table->id &&
        machine->from.position >= log->first.position)
        load(table, machine);
}

const struct users *users_table_loaded(const struct users_table *table)
{
    const struct log *log = table->context->log;
    uint64_t id = users_id_in(log_committed_registry(log));
    if (!users_are_named(log))
        return NULL;
    if (id == NO_USERS_ID)
        return &nobody;
    return id == table->id ? &table->users : NULL;
}

bool users_table_is_lost(const struct users_table *table)
{
    uint64_t id = users_id_in(log_committed_registry(table->context->log));
    return id != NO_USERS_ID && id != table->id && id == table->lost_id;
}

enum user_standing users_table_judge(const struct users_table *table, uint8_t number, uint16_t mark)
{
    const struct log *log = table->context->log;
    if (mark == 0)
        return USER_IS_LISTED;
    /* An earlier leader may have acknowledged a change that this one has yet to commit. */
    bool is_established = replica_established(table->context->replica);
    if (!is_established &&
        users_id_in(log_latest_registry(log)) != users_id_in(log_committed_registry(log)))
        return USER_IS_UNDECIDED;
    const struct users *users = users_table_loaded(table);
    if (users != NULL)
        return users->count > 0 && table->marks[number] == mark ? USER_IS_LISTED : USER_IS_GONE;
    /* The member that was asked has the table then, and nobody can be removed from it. */
    if (users_table_is_lost(table))
        return USER_IS_LISTED;
    return is_established && !users_are_named(log) ? USER_IS_GONE : USER_IS_UNDECIDED;
}
