#include "client/pieces.h"

#include <inttypes.h>

#include "client/progress.h"
#include "common/base/clock.h"
#include "common/wire/member.h"

#define LOOK_NS (20 * MILLISECOND)
#define PAUSE_NS (2 * MILLISECOND)

/* An election can take a handle to another member for a moment. */
#define DETOUR_NS SECOND

/* Its answer may be slow, as when it mends damage. Only a silent member is given up for another. */
static bool should_resend(const struct baton *client)
{
    const struct route *route = &client->session.route;
    return client->session.query.state == QUERY_LOST ||
           (client->session.query.state == QUERY_SENT && route->current->silent &&
            route->best != NULL && !route->best->silent);
}

static enum baton_code ask_once(struct pieces *pieces, const struct backup_order *order,
                                uint64_t until_ns)
{
    struct baton *client = pieces->client;
    struct request request = {
        .length = sizeof *order, .kind = REQUEST_BACKUP, .backup = {pieces->snapshot_id}};
    do {
        if (should_resend(client))
            session_cancel_query(&client->session);
        if (client->session.query.state == QUERY_NONE)
            query_start(&client->session.query, request, order, pieces->buffer);
    } while (!progress_until(client, progress_answered, LOOK_NS) && clock_now_ns() < until_ns);
    return progress_end_query(client, progress_answered(client));
}

/* Whether another try might get another answer. */
static bool may_pass(struct pieces *pieces, uint64_t waited_ns)
{
    struct route *route = &pieces->client->session.route;
    const struct query *query = &pieces->client->session.query;
    if (query->reply.status == REPLY_DAMAGED) {
        pieces->member = NO_MEMBER;
        pieces->damaged |= member_bit(query->member);
        route->shunned = pieces->damaged;
        route_rank(route, clock_now_ns());
        return route->best != NULL && !has_member(pieces->damaged, route->best->member);
    }
    if (query->reply.status == REPLY_UNAVAILABLE)
        return waited_ns < pieces->client->session.timeout_ns;
    return pieces->member != NO_MEMBER && query->member != pieces->member && waited_ns < DETOUR_NS;
}

static enum baton_code explain_refusal(const struct pieces *pieces,
                                       const struct backup_order *order)
{
    struct baton *client = pieces->client;
    int member = client->session.query.member;
    switch (client->session.query.reply.status) {
    case REPLY_DAMAGED:
        return handle_fail(client, BATON_DAMAGED,
                           "member %d has a bad copy of the log, and got no good one from a peer: "
                           "see `baton verify`",
                           member);
    case REPLY_TRIMMED:
        return handle_fail(client, BATON_TRIMMED, "member %d no longer has entry %" PRIu64, member,
                           order->from.index + 1);
    case REPLY_UNAVAILABLE:
        if (order->end.index == 0)
            return handle_fail(client, BATON_UNAVAILABLE, "member %d has no log yet", member);
        return handle_fail(client, BATON_UNAVAILABLE,
                           "member %d has not reached entry %" PRIu64 ": ask another member",
                           member, order->end.index);
    default:
        return handle_fail(client, BATON_LOG_REPLACED,
                           "member %d's log does not go on from entry %" PRIu64, member,
                           order->from.index);
    }
}

enum baton_code pieces_ask(struct pieces *pieces, const struct backup_order *order)
{
    struct baton *client = pieces->client;
    uint64_t began_ns = clock_now_ns();
    for (;;) {
        enum baton_code code =
            ask_once(pieces, order, time_after(clock_now_ns(), client->session.timeout_ns));
        if (code != BATON_OK)
            return code;
        if (client->session.query.reply.status == REPLY_OK)
            break;
        if (!may_pass(pieces, clock_now_ns() - began_ns))
            return explain_refusal(pieces, order);
        dialer_sleep(&client->dialer, PAUSE_NS);
    }
    pieces->member = client->session.query.member;
    pieces->damaged = 0;
    client->session.route.shunned = without_member(UINT16_MAX, pieces->member);
    return BATON_OK;
}

static bool take_piece(struct pieces *pieces, size_t length)
{
    struct backup_piece piece;
    if (length < sizeof piece)
        return false;
    memcpy(&piece, pieces->buffer, sizeof piece);
    pieces->portion = pieces->buffer + sizeof piece;
    pieces->portion_length = length - sizeof piece;
    uint64_t least_end = pieces->cursor.position + pieces->portion_length;
    if (piece.end.position <= pieces->cursor.position || piece.end.position < least_end ||
        (pieces->snapshot_id == 0 && piece.end.position != least_end) ||
        piece.checksum !=
            checksum_of(pieces->portion, pieces->portion_length, pieces->cursor.chain))
        return false;
    pieces->cursor = piece.end;
    return true;
}

enum baton_code pieces_next(struct pieces *pieces, struct log_point end)
{
    struct baton *client = pieces->client;
    struct backup_order order = {.step = BACKUP_RECORDS, .from = pieces->cursor, .end = end};
    enum baton_code code = pieces_ask(pieces, &order);
    if (code == BATON_OK && !take_piece(pieces, client->session.query.reply.length))
        return handle_fail(client, BATON_DAMAGED,
                           "the records after entry %" PRIu64 " were spoilt on the way from "
                           "member %d",
                           order.from.index, pieces->member);
    return code;
}
