#include "client/machine/restore.h"

#include <errno.h>
#include <inttypes.h>
#include <stdlib.h>

#include "client/pieces.h"
#include "common/base/clock.h"
#include "common/wire/member.h"

struct fetch {
    const struct machine *registered;
    enum baton_code code;
    uint64_t offset;       /* of the next byte to give */
    struct cursor records; /* the rest of the latest piece */
    struct slice chunk;    /* the rest of the latest chunk */
    struct pieces pieces;
};

static enum baton_code fail_short(struct fetch *fetch)
{
    return handle_fail(fetch->pieces.client, BATON_DAMAGED,
                       "member %d's log has only the first %" PRIu64 " of the snapshot's %" PRIu64
                       " bytes",
                       fetch->pieces.member, fetch->offset, fetch->registered->snapshot_bytes);
}

static enum baton_code fetch_piece(struct fetch *fetch)
{
    struct pieces *pieces = &fetch->pieces;
    struct log_point from = pieces->cursor;
    struct log_point end = {.position = fetch->registered->snapshot_end, .index = from.index};
    if (from.position >= end.position)
        return fail_short(fetch);
    enum baton_code code = pieces_next(pieces, end);
    if (code == BATON_OK)
        fetch->records = cursor_in_bytes(pieces->portion, pieces->portion_length, from);
    return code;
}

/* Moves on by one chunk, or one piece. A chunk that was sent twice may be in the log twice. */
static enum baton_code seek_chunk(struct fetch *fetch)
{
    struct cursor *records = &fetch->records;
    if (records->at.position >= records->end)
        return fetch_piece(fetch);
    uint64_t room = records->end - records->at.position;
    if (room < sizeof records->record || !cursor_load(records) ||
        record_size(records->record.length) > room)
        return fail_short(fetch);
    const struct record *record = &records->record;
    if (record->sequence > fetch->offset)
        return fail_short(fetch);
    uint64_t given = min_u64(fetch->offset - record->sequence, record->length);
    fetch->chunk = slice_part(cursor_payload(records), given, record->length - given);
    cursor_advance(records);
    return BATON_OK;
}

static bool has_more(struct fetch *fetch)
{
    if (fetch->offset == fetch->registered->snapshot_bytes)
        return false;
    while (fetch->code == BATON_OK && slice_length(fetch->chunk) == 0)
        fetch->code = seek_chunk(fetch);
    return fetch->code == BATON_OK;
}

static ssize_t read_bytes(void *cookie, char *bytes, size_t room)
{
    struct fetch *fetch = cookie;
    if (!has_more(fetch)) {
        errno = fetch->code == BATON_OK ? errno : EIO;
        return fetch->code == BATON_OK ? 0 : -1;
    }
    size_t at_hand = slice_length(fetch->chunk);
    size_t length =
        min_u64(min_u64(room, at_hand), fetch->registered->snapshot_bytes - fetch->offset);
    slice_copy(bytes, slice_part(fetch->chunk, 0, length));
    fetch->chunk = slice_part(fetch->chunk, length, at_hand - length);
    fetch->offset += length;
    return (ssize_t)length;
}

static enum baton_code stream(struct fetch *fetch, const struct baton_machine_options *application)
{
    struct baton *client = fetch->pieces.client;
    /* If the snapshot is gone already, the application is not troubled. */
    if (!has_more(fetch) && fetch->code != BATON_OK)
        return fetch->code;
    FILE *in = fopencookie(fetch, "r", (cookie_io_functions_t){.read = read_bytes});
    if (in == NULL)
        return handle_fail(client, BATON_NO_RESOURCES, "no room for a stream");
    bool has_failed = application->restore(application->context, in) != 0;
    bool is_short = !has_failed && fgetc(in) != EOF;
    (void)fclose(in);
    if (fetch->code != BATON_OK || (!has_failed && !is_short))
        return fetch->code;
    return handle_fail(client, BATON_MACHINE_FAILED,
                       "`restore` %s machine %s's snapshot of %" PRIu64 " bytes",
                       has_failed ? "reported a failure on" : "did not read to the end of",
                       fetch->registered->name, fetch->registered->snapshot_bytes);
}

enum baton_code restore_snapshot(const struct baton_options *options,
                                 const struct baton_machine_options *application,
                                 const struct machine *registered, uint16_t *shunned,
                                 struct error *error)
{
    struct fetch *fetch = calloc(1, sizeof *fetch);
    struct baton *client = NULL;
    enum baton_code code = fetch != NULL ? baton_open(options, &client) : BATON_NO_RESOURCES;
    if (code == BATON_OK) {
        fetch->registered = registered;
        fetch->pieces.client = client;
        fetch->pieces.snapshot_id = registered->snapshot_id;
        fetch->pieces.cursor = registered->from;
        fetch->pieces.member = NO_MEMBER;
        client->session.route.shunned = *shunned;
        code = stream(fetch, application);
        if (fetch->code != BATON_OK)
            *shunned |= member_bit(client->session.query.member);
    }
    if (code != BATON_OK)
        error_set(error, "%s", baton_message(client));
    baton_close(client);
    free(fetch);
    return code;
}
