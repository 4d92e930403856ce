/*
 * A reader first learns how far the log reaches (its bound), then fetches batches by index.
 * Since it always names the next index it wants, any member can take over. It also names the last
 * entry that it gave, and the lineage that came with the bound, so no member serves it another log.
 */
#include "client/reader.h"

#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>

#include "client/progress.h"
#include "common/base/clock.h"
#include "common/wire/member.h"

#define READ_FLAGS (BATON_READ_FOLLOW | BATON_READ_STALE)

static enum baton_code configure(struct baton_reader *reader,
                                 const struct baton_read_options *options)
{
    struct baton_read_options chosen = {0};
    if (!copy_options(&chosen, sizeof chosen, options) ||
        (chosen.flags & ~(uint64_t)READ_FLAGS) != 0)
        return handle_fail(reader->client, BATON_INVALID,
                           "baton_read_options has a bad size, field or flag");
    reader->follows = (chosen.flags & BATON_READ_FOLLOW) != 0;
    reader->stale = (chosen.flags & BATON_READ_STALE) != 0;
    reader->from_oldest = chosen.from == 0;
    reader->next = max_u64(chosen.from, 1);
    reader->batch = malloc(READ_REPLY_BYTES);
    if (reader->batch == NULL)
        return handle_fail(reader->client, BATON_NO_RESOURCES, "no room for a batch of entries");
    return BATON_OK;
}

enum baton_code baton_reader_open(const struct baton_options *options,
                                  const struct baton_read_options *read_options,
                                  struct baton_reader **reader)
{
    if (reader == NULL)
        return BATON_INVALID;
    *reader = calloc(1, sizeof **reader);
    if (*reader == NULL)
        return BATON_NO_RESOURCES;
    struct baton *client = (*reader)->client = calloc(1, sizeof *client);
    if (client == NULL)
        return BATON_NO_RESOURCES;
    client->reading = true;
    enum baton_code code = handle_open(client, options);
    return code == BATON_OK ? configure(*reader, read_options) : code;
}

void baton_reader_close(struct baton_reader *reader)
{
    if (reader == NULL)
        return;
    baton_close(reader->client);
    free(reader->batch);
    free(reader);
}

const char *baton_reader_message(const struct baton_reader *reader)
{
    return baton_message(reader != NULL ? reader->client : NULL);
}

/*
 * A position is an entry's id as text, which users store and never take apart. The last part has a
 * fixed width, so that a position that was cut short is not taken for one.
 */
static void position_format(const struct entry_id *id, char text[BATON_POSITION_BYTES])
{
    (void)snprintf(text, BATON_POSITION_BYTES, "%" PRIu64 "-%" PRIu64 "-%" PRIu64 "-%016" PRIx64,
                   id->index, id->era, id->epoch, id->cluster_id);
}

static uint64_t take_number(const char **rest, int base)
{
    char *end = NULL;
    uint64_t number = strtoull(*rest, &end, base);
    *rest = end + (*end == '-');
    return number;
}

/* False unless position_format() could have written it. */
static bool position_parse(const char *text, struct entry_id *id)
{
    const char *rest = text;
    id->index = take_number(&rest, 10);
    id->era = take_number(&rest, 10);
    id->epoch = take_number(&rest, 10);
    id->cluster_id = take_number(&rest, 16);
    char again[BATON_POSITION_BYTES];
    position_format(id, again);
    return strcmp(again, text) == 0 && id->index != 0 && id->index != UINT64_MAX &&
           id->epoch != 0 && id->cluster_id != 0;
}

enum baton_code baton_reader_resume(struct baton_reader *reader, const char *position)
{
    if (reader == NULL || reader->batch == NULL)
        return BATON_INVALID;
    if (!reader->from_oldest || reader->has_begun)
        return handle_fail(
            reader->client, BATON_INVALID,
            "a read starts from an index or after a position, not both, and only once");
    struct entry_id after;
    if (position == NULL || !position_parse(position, &after))
        return handle_fail(reader->client, BATON_INVALID,
                           "'%.*s' is not a position, as `baton read --json` and "
                           "baton_reader_position() give them",
                           BATON_POSITION_BYTES, position != NULL ? position : "");
    reader->terms.after = after;
    reader->has_position = true;
    reader->from_oldest = false;
    reader->next = after.index + 1;
    return BATON_OK;
}

const char *baton_reader_position(struct baton_reader *reader)
{
    if (reader == NULL || !reader->has_position)
        return NULL;
    position_format(&reader->terms.after, reader->position);
    return reader->position;
}

uint64_t baton_reader_oldest(const struct baton_reader *reader)
{
    return reader != NULL ? reader->oldest : 0;
}

int baton_reader_fd(struct baton_reader *reader)
{
    return baton_fd(reader != NULL ? reader->client : NULL);
}

/* Starts a query unless one is in flight, and waits for its answer. */
static enum baton_code ask(struct baton_reader *reader, const struct request *request,
                           bool open_ended, uint64_t until_ns)
{
    struct baton *client = reader->client;
    if (client->session.query.state == QUERY_NONE) {
        query_start(&client->session.query, *request, &reader->terms, reader->batch);
        reader->give_up_ns = BATON_FOREVER;
    }
    struct patience patience = {.open_ended = open_ended, .needs_leader = !reader->stale};
    return progress_await_query(client, patience, &reader->give_up_ns, until_ns);
}

static enum baton_code fail_replaced(struct baton_reader *reader, struct lineage lineage)
{
    const struct entry_id *after = &reader->terms.after;
    return handle_fail(reader->client, BATON_LOG_REPLACED,
                       "entry %" PRIu64 " %s, so what was read may no longer hold: read the log "
                       "again",
                       after->index,
                       lineage.cluster_id != after->cluster_id
                           ? "came from another cluster than the one that answers now"
                           : "was lost in a recovery or a restore");
}

/* Whatever is at hand, or on its way, is of another place or another log. */
static void drop_batch(struct baton_reader *reader)
{
    session_cancel_query(&reader->client->session);
    reader->entries.left = 0;
}

void reader_hold_from(struct baton_reader *reader, uint64_t next, struct lineage lineage)
{
    drop_batch(reader);
    reader->is_held = reader->confirmed = true;
    reader->from_oldest = false;
    reader->terms = (struct read_terms){.lineage = lineage};
    reader->next = next;
}

enum baton_code reader_take_bound(struct baton_reader *reader, uint64_t bound,
                                  struct lineage lineage)
{
    const struct entry_id *after = &reader->terms.after;
    reader->bound = bound;
    if (after->index != 0 && (after->cluster_id != lineage.cluster_id || after->index > bound))
        return fail_replaced(reader, lineage);
    if (!lineage_equals(lineage, reader->terms.lineage)) {
        drop_batch(reader);
        reader->terms.lineage = lineage;
        reader->confirmed = false;
        if (reader->from_oldest)
            reader->next = 1;
    }
    reader->has_bound = true;
    return BATON_OK;
}

/* The bound has just come from the leader, which has every committed entry. */
static enum baton_code take_lineage(struct baton_reader *reader, const struct reply *bound)
{
    enum baton_code code = reader_take_bound(reader, bound->value, bound->lineage);
    struct entry_id *after = &reader->terms.after;
    /* One that starts at the end has taken the log so far as read. */
    if (after->index == 0 && !reader->from_oldest && reader->next > reader->bound) {
        *after = (struct entry_id){
            .index = reader->bound, .era = bound->era, .cluster_id = bound->lineage.cluster_id};
        reader->confirmed = true;
    }
    return code;
}

static enum baton_code skip_trimmed(struct baton_reader *reader)
{
    if (!reader->from_oldest)
        return handle_fail(reader->client, BATON_TRIMMED,
                           "%" PRIu64 " is gone, and the oldest kept is %" PRIu64, reader->next,
                           reader->oldest);
    reader->next = reader->oldest;
    return BATON_OK;
}

static enum baton_code ask_leader(struct baton_reader *reader, struct barrier_body barrier,
                                  uint64_t until_ns, struct reply *answer)
{
    struct baton *client = reader->client;
    struct request request = {.kind = REQUEST_BARRIER, .barrier = barrier};
    if (client->session.pipeline.submitted == 0)
        session_submit(&client->session, handle_prepare(client, request, NULL));
    if (!progress_until(client, progress_settled, time_left(until_ns, clock_now_ns())))
        return BATON_AGAIN;
    const struct operation *operation = pipeline_pop(&client->session.pipeline);
    if (outcome_code(operation) != BATON_OK)
        return handle_explain(client, outcome_code(operation), operation->failure);
    *answer = operation->outcome;
    return BATON_OK;
}

/* A member that is behind would serve entries that it does not yet know to be trimmed. */
static enum baton_code find_oldest(struct baton_reader *reader, uint64_t until_ns)
{
    struct reply answer = {0};
    enum baton_code code =
        ask_leader(reader, (struct barrier_body){.question = BARRIER_OLDEST}, until_ns, &answer);
    reader->has_oldest = code == BATON_OK;
    reader->oldest = answer.value;
    reader->oldest_in = answer.lineage;
    return code;
}

static enum baton_code bound_by_majority(struct baton_reader *reader, uint64_t until_ns)
{
    if (!reader->has_oldest)
        return find_oldest(reader, until_ns);
    struct reply answer = {0};
    enum baton_code code =
        ask_leader(reader, (struct barrier_body){.question = BARRIER_COMMIT}, until_ns, &answer);
    reader->has_oldest = code == BATON_AGAIN;
    if (code != BATON_OK || !lineage_equals(answer.lineage, reader->oldest_in))
        return code;
    code = take_lineage(reader, &answer);
    if (code == BATON_OK && reader->next < reader->oldest)
        code = skip_trimmed(reader);
    reader->has_bound = code == BATON_OK;
    return code;
}

/* Without a bound, a stale read of a busy log might never end. */
static enum baton_code bound_by_member(struct baton_reader *reader, uint64_t until_ns)
{
    enum baton_code code = ask(reader, &(struct request){.kind = REQUEST_STATUS}, false, until_ns);
    reader->confirmed = false;
    reader->has_bound = code == BATON_OK;
    if (code == BATON_OK)
        memcpy(&reader->bound, reader->batch + offsetof(struct status_report, commit),
               sizeof reader->bound);
    return code;
}

/* The member stays shunned afterwards, since it finds later entries by way of the bad one. */
static enum baton_code take_damage(struct baton_reader *reader)
{
    struct baton *client = reader->client;
    struct route *route = &client->session.route;
    reader->damaged_at |= member_bit(client->session.query.member);
    route->shunned = reader->damaged_at;
    route_rank(route, clock_now_ns());
    if (route->best != NULL && !has_member(reader->damaged_at, route->best->member))
        return BATON_OK;
    if (client->session.query.reply.status == REPLY_FORKED)
        return handle_fail(client, BATON_FORKED,
                           "member %d's log and the cluster's contradict each other: see `baton "
                           "status --node %d`",
                           client->session.query.member, client->session.query.member);
    return handle_fail(client, BATON_DAMAGED, "member %d has a bad copy of entry %" PRIu64,
                       client->session.query.member, client->session.query.reply.value);
}

static enum baton_code take_batch(struct baton_reader *reader)
{
    struct baton *client = reader->client;
    const struct reply *reply = &client->session.query.reply;
    if (reply->status == REPLY_REPLACED)
        return fail_replaced(reader, reply->lineage);
    if (reply->status == REPLY_OUTDATED) {
        reader->has_bound = false;
        return BATON_OK;
    }
    if (reply->status == REPLY_DAMAGED || reply->status == REPLY_FORKED)
        return take_damage(reader);
    reader->damaged_at = 0;
    if (reply->status == REPLY_TRIMMED) {
        reader->oldest = reply->value;
        return skip_trimmed(reader);
    }
    reader->entries = entries_of(&client->session.query);
    reader->confirmed = true;
    return reply->count == 0 ? BATON_END : BATON_OK;
}

static bool is_at_end(const struct baton_reader *reader)
{
    return reader->has_bound && !reader->follows && reader->next > reader->bound;
}

enum baton_code reader_fetch(struct baton_reader *reader, uint64_t until_ns)
{
    /* A log that was replaced by a shorter one, or has forked, must not pass for one with nothing
     * new. */
    bool at_end = is_at_end(reader);
    if (at_end && (reader->confirmed || reader->terms.after.index == 0) &&
        !route_is_forked(&reader->client->session.route))
        return BATON_END;
    if (!reader->has_bound)
        return reader->stale ? bound_by_member(reader, until_ns)
                             : bound_by_majority(reader, until_ns);
    /* An entry that was found damaged exists, so a member that lags must not end the read. */
    bool may_end = reader->stale && !reader->follows && reader->damaged_at == 0;
    /* A replica must hear that its entries are still in the log, even if there are no new ones. */
    may_end |= reader->is_held && !reader->confirmed;
    bool open_ended = !at_end && reader->next > reader->bound;
    struct request read = {
        .length = sizeof reader->terms,
        .kind = REQUEST_READ,
        .flags = may_end || at_end ? REQUEST_NO_WAIT
                 : open_ended      ? REQUEST_HAS_RING
                                   : 0,
        .read.first = reader->next,
    };
    read.flags |= reader->is_held ? REQUEST_HELD : 0;
    enum baton_code code = ask(reader, &read, open_ended, until_ns);
    return code == BATON_OK ? take_batch(reader) : code;
}

static bool has_entry(const struct baton_reader *reader)
{
    return reader->entries.left > 0 && !is_at_end(reader);
}

HOT_LOOP static void take_entry(struct baton_reader *reader)
{
    struct entry_header header;
    const uint8_t *bytes = entries_take(&reader->entries, &header);
    reader->entry = (struct baton_entry){
        .index = reader->next++,
        .epoch = header.epoch,
        .producer = header.producer,
        .sequence = header.sequence,
        .data = bytes,
        .length = header.length,
        .flags = header.flags & ENTRY_FIELDS,
    };
    reader->machine = (uint8_t)((header.flags & ENTRY_MACHINE) >> ENTRY_MACHINE_SHIFT);
    const struct reply *reply = &reader->client->session.query.reply;
    reader->terms.after =
        (struct entry_id){reader->entry.index, reply->era, header.epoch, reply->lineage.cluster_id};
    reader->has_position = true;
    reader->from_oldest = false;
}

const struct baton_entry *reader_take(struct baton_reader *reader)
{
    if (!has_entry(reader))
        return NULL;
    take_entry(reader);
    return &reader->entry;
}

enum baton_code baton_reader_next(struct baton_reader *reader, uint64_t wait_ns,
                                  const struct baton_entry **entry)
{
    if (reader == NULL || reader->batch == NULL)
        return BATON_INVALID;
    if (entry == NULL)
        return handle_fail(reader->client, BATON_INVALID, "there is nowhere to put the entry");
    reader->has_begun = true;
    uint64_t until_ns = has_entry(reader) ? 0 : time_after(clock_now_ns(), wait_ns);
    while (!has_entry(reader)) {
        enum baton_code code = reader_fetch(reader, until_ns);
        if (code == BATON_OK)
            continue;
        if (code != BATON_AGAIN) {
            reader->has_bound = false;
            reader->entries.left = 0;
            reader->damaged_at = 0;
        }
        return code;
    }
    take_entry(reader);
    *entry = &reader->entry;
    return BATON_OK;
}
