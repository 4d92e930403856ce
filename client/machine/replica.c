#include "client/machine/replica.h"

#include <inttypes.h>

#include "client/keys/calls.h"
#include "client/machine/registry.h"
#include "client/machine/restore.h"
#include "common/base/clock.h"

/* Each time that a fetch fails, a newer snapshot or another member is tried. */
#define MOST_RESTORES 5

/* Makes the failure whose message has just been set a final one. */
static enum baton_code halt(struct baton_machine *machine, enum baton_code code)
{
    machine->final_code = code;
    machine->final_message = machine->client->message;
    snapshots_abandon(&machine->snapshots);
    return code;
}

static enum baton_code halt_replaced(struct baton_machine *machine, const char *why)
{
    return halt(machine, handle_fail(machine->client, BATON_LOG_REPLACED,
                                     "%s, so this replica's state may no longer hold: open machine "
                                     "%s anew",
                                     why, machine->name));
}

enum baton_code replica_health(struct baton_machine *machine)
{
    if (machine->final_code != BATON_OK)
        machine->client->message = machine->final_message;
    return machine->final_code;
}

static enum baton_code pass_on(struct baton_machine *machine, enum baton_code readers_code)
{
    if (readers_code == BATON_LOG_REPLACED)
        return halt_replaced(machine, "a recovery or a restore lost an entry that had been read");
    if (readers_code != BATON_OK && readers_code != BATON_AGAIN)
        machine->client->message = machine->reader->client->message;
    return readers_code;
}

static enum baton_code halt_dropped(struct baton_machine *machine)
{
    return halt(machine, handle_fail(machine->client, BATON_NOT_FOUND, "machine %s was dropped",
                                     machine->name));
}

/* The leader has just said how far the log reaches. */
static void note_bound(struct baton_machine *machine)
{
    machine->tended_ns = clock_now_ns();
    machine->backlog_end = 0;
}

enum baton_code machine_start(struct baton_machine *machine)
{
    struct baton *client = machine->client;
    const char *name = machine->name;
    uint8_t flags = (uint8_t)machine->application.flags;
    const struct machines_report *report = NULL;
    enum baton_code code = machines_register(client, name, flags);
    if (code == BATON_OK)
        code = machines_look_up(client, &report);
    if (code != BATON_OK)
        return code;
    const struct machine *registered = registry_find(&report->registry, name);
    if (registered == NULL || registered->flags != flags)
        return halt_dropped(machine);

    struct lineage lineage = keys_terms(client).lineage;
    machine->registered = *registered;
    machine->needs_restore = registered->snapshot_id != 0;
    client->machine = registered->number;
    client->machine_id = registered->id;
    note_bound(machine);
    reader_hold_from(machine->reader, registered->next_index, lineage);
    return pass_on(machine, reader_take_bound(machine->reader, report->commit.index, lineage));
}

/*
 * Members judge a reader by the last entry that it has read. Before the first, the state holds in a
 * new lineage if it is the initial one, or if its snapshot is still the machine's.
 */
static enum baton_code carry_over(struct baton_machine *machine, struct lineage lineage)
{
    struct baton_reader *reader = machine->reader;
    if (reader->terms.after.index != 0)
        return BATON_OK;
    if (machine->restored_id != 0 && machine->restored_id != machine->registered.snapshot_id)
        return halt_replaced(machine, "a recovery or a restore left another snapshot");
    reader_hold_from(reader, reader->next, lineage);
    return BATON_OK;
}

enum baton_code replica_check_in(struct baton_machine *machine)
{
    struct baton_reader *reader = machine->reader;
    const struct machines_report *report = NULL;
    enum baton_code code = replica_health(machine);
    if (code == BATON_OK)
        code = machines_look_up(machine->client, &report);
    if (code != BATON_OK)
        return code;

    struct lineage lineage = keys_terms(machine->client).lineage;
    bool is_recovered = !lineage_equals(lineage, reader->terms.lineage);
    const struct machine *registered = registry_find_id(&report->registry, machine->registered.id);
    if (lineage.cluster_id != reader->terms.lineage.cluster_id)
        return halt_replaced(machine, "another cluster answers now");
    if (registered == NULL && is_recovered)
        return halt_replaced(machine, "the machine is gone after a recovery or a restore");
    if (registered == NULL)
        return halt_dropped(machine);
    machine->registered = *registered;
    note_bound(machine);
    if (is_recovered && carry_over(machine, lineage) != BATON_OK)
        return machine->final_code;
    return pass_on(machine, reader_take_bound(reader, report->commit.index, lineage));
}

/* The registration is fresh. */
static enum baton_code restore_once(struct baton_machine *machine, uint16_t *shunned)
{
    const struct machine *registered = &machine->registered;
    struct baton_reader *reader = machine->reader;
    /* Nothing is known of an entry that is gone, and a restore must not hide its loss. */
    if (!reader->confirmed)
        return halt_replaced(machine, "a recovery or a restore came while it was far behind");
    if (registered->snapshot_id == 0)
        return halt_replaced(machine, "a recovery or a restore lost the snapshot");
    enum baton_code code = restore_snapshot(&machine->options, &machine->application, registered,
                                            shunned, &machine->client->message);
    if (code != BATON_OK)
        return code == BATON_MACHINE_FAILED ? halt(machine, code) : code;
    machine->needs_restore = false;
    machine->restored_id = registered->snapshot_id;
    machine->status.restored++;
    reader_hold_from(reader, registered->next_index, reader->terms.lineage);
    return BATON_OK;
}

static bool is_gone(enum baton_code code)
{
    return code == BATON_TRIMMED || code == BATON_LOG_REPLACED || code == BATON_DAMAGED;
}

static enum baton_code restore(struct baton_machine *machine)
{
    snapshots_finish(&machine->snapshots, 0);
    uint16_t shunned = 0;
    enum baton_code code = restore_once(machine, &shunned);
    for (int i = 1; i < MOST_RESTORES && is_gone(code) && machine->final_code == BATON_OK; i++) {
        uint64_t tried_id = machine->registered.snapshot_id;
        code = replica_check_in(machine);
        if (code != BATON_OK)
            break;
        shunned = machine->registered.snapshot_id == tried_id ? shunned : 0;
        code = restore_once(machine, &shunned);
    }
    if (code == BATON_OK || machine->final_code != BATON_OK)
        return code;
    machine->reader->has_bound = false;
    if (!is_gone(code))
        return code;
    struct error why = machine->client->message;
    return handle_fail(machine->client, code == BATON_DAMAGED ? code : BATON_TRIMMED,
                       "cannot fetch machine %s's snapshot (%s)", machine->name, why.text);
}

/* The registration is fresh. */
static enum baton_code skip_ahead(struct baton_machine *machine)
{
    struct baton_reader *reader = machine->reader;
    machine->fell_behind = false;
    machine->needs_restore = machine->registered.next_index > reader->next || !reader->confirmed;
    if (machine->needs_restore)
        return BATON_OK;
    return handle_fail(machine->client, BATON_TRIMMED,
                       "machine %s needs entry %" PRIu64 ", which a recovery left out: restore a "
                       "backup, or use `baton machine drop`",
                       machine->name, reader->next);
}

/*
 * The uncollected proposal that this entry is, or NULL. Sequences count the handle's proposals, and
 * its pipeline has nothing else meanwhile.
 */
static const struct operation *proposal_of(const struct baton_machine *machine,
                                           const struct baton_entry *entry)
{
    const struct pipeline *pipeline = &machine->client->session.pipeline;
    uint64_t later = pipeline->sequence - entry->sequence;
    if (entry->producer != pipeline->options.producer || later >= pipeline_uncollected(pipeline) ||
        machine->is_applied[entry->sequence % BATON_MAX_IN_FLIGHT])
        return NULL;
    return pipeline_at(pipeline, pipeline->submitted - 1 - later);
}

static enum baton_code apply_entry(struct baton_machine *machine, const struct baton_entry *entry)
{
    const struct baton_machine_options *application = &machine->application;
    const struct operation *own = proposal_of(machine, entry);
    if (application->apply(application->context, entry, own != NULL ? own->context : NULL) != 0) {
        machine->reader->next = entry->index;
        return halt(machine,
                    handle_fail(machine->client, BATON_MACHINE_FAILED,
                                "`apply` reported a failure on entry %" PRIu64, entry->index));
    }
    if (own != NULL)
        machine->is_applied[entry->sequence % BATON_MAX_IN_FLIGHT] = true;
    return BATON_OK;
}

static enum baton_code apply_batch(struct baton_machine *machine)
{
    struct baton_reader *reader = machine->reader;
    bool takes_all = (machine->application.flags & BATON_MACHINE_ALL_ENTRIES) != 0;
    for (const struct baton_entry *entry; (entry = reader_take(reader)) != NULL;) {
        machine->snapshots.seen_bytes += record_size(entry->length);
        if ((takes_all || reader->machine == machine->registered.number) &&
            apply_entry(machine, entry) != BATON_OK)
            return machine->final_code;
    }
    return BATON_OK;
}

enum baton_code replica_step(struct baton_machine *machine, uint64_t until_ns)
{
    struct baton_reader *reader = machine->reader;
    if (machine->final_code != BATON_OK || !reader->has_bound)
        return replica_check_in(machine);
    if (machine->fell_behind)
        return skip_ahead(machine);
    if (machine->needs_restore)
        return restore(machine);

    enum baton_code code = reader_fetch(reader, until_ns);
    if (code == BATON_TRIMMED) {
        machine->fell_behind = true;
        reader->has_bound = false;
        return BATON_OK;
    }
    return code == BATON_OK || code == BATON_END ? apply_batch(machine) : pass_on(machine, code);
}

bool replica_is_caught_up(const struct baton_machine *machine)
{
    const struct baton_reader *reader = machine->reader;
    return machine->final_code == BATON_OK && !machine->needs_restore && reader->has_bound &&
           reader->confirmed && reader->next > reader->bound;
}

enum baton_code replica_catch_up(struct baton_machine *machine, uint64_t until_ns)
{
    enum baton_code code = BATON_OK;
    while (code == BATON_OK && !replica_is_caught_up(machine))
        code = replica_step(machine, until_ns);
    return code;
}

/* Its bound is old if it has been away, and a snapshot from far behind would free little. */
static bool has_backlog(struct baton_machine *machine, uint64_t now_ns)
{
    const struct link *link = machine->reader->client->session.route.current;
    if (machine->backlog_end == 0 && now_ns >= machine->tended_ns + LONG_AWAY_NS && link != NULL)
        machine->backlog_end = page_commit(link->page).index;
    return machine->reader->next <= machine->backlog_end;
}

void machine_tend(struct baton_machine *machine, uint64_t wait_ns)
{
    struct baton_reader *reader = machine->reader;
    struct lineage lineage = reader->terms.lineage;
    struct snapshot_order order = {machine->registered.id, reader->next, lineage.era};
    uint64_t now_ns = clock_now_ns();
    if (!replica_is_caught_up(machine) || has_backlog(machine, now_ns))
        return;
    machine->tended_ns = now_ns;
    machine->backlog_end = 0;
    if (!snapshots_tend(&machine->snapshots, order, lineage, now_ns, wait_ns))
        reader->has_bound = false;
}
