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
        table->id = machine->id;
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

const struct users *users_table_usable(const struct users_table *table)
{
    const struct users *users = users_table_loaded(table);
    uint64_t id = users_id_in(log_committed_registry(table->context->log));
    return users == NULL && id != NO_USERS_ID && id == table->lost_id ? &nobody : users;
}
