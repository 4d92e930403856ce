#include "cli/backup/source.h"

#include <inttypes.h>

#include "client/progress.h"
#include "client/requests.h"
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

static enum baton_code ask_once(struct source *source, const struct backup_order *order,
                                uint64_t until_ns)
{
    struct baton *client = source->client;
    struct request request = {.length = sizeof *order, .kind = REQUEST_BACKUP};
    do {
        if (should_resend(client))
            session_cancel_query(&client->session);
        if (client->session.query.state == QUERY_NONE)
            query_start(&client->session.query, request, order, source->buffer);
    } while (!progress_until(client, progress_answered, LOOK_NS) && clock_now_ns() < until_ns);
    return progress_end_query(client, progress_answered(client));
}

/* Whether another try might get another answer. */
static bool may_pass(struct source *source, uint64_t waited_ns)
{
    struct route *route = &source->client->session.route;
    const struct query *query = &source->client->session.query;
    if (query->reply.status == REPLY_DAMAGED) {
        source->member = NO_MEMBER;
        source->damaged |= member_bit(query->member);
        route->shunned = source->damaged;
        route_rank(route, clock_now_ns());
        return route->best != NULL && !has_member(source->damaged, route->best->member);
    }
    if (query->reply.status == REPLY_UNAVAILABLE)
        return waited_ns < source->client->session.timeout_ns;
    return source->member != NO_MEMBER && query->member != source->member && waited_ns < DETOUR_NS;
}

static enum baton_code explain_refusal(const struct source *source,
                                       const struct backup_order *order)
{
    struct baton *client = source->client;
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

static enum baton_code ask(struct source *source, const struct backup_order *order)
{
    struct baton *client = source->client;
    uint64_t began_ns = clock_now_ns();
    for (;;) {
        enum baton_code code =
            ask_once(source, order, time_after(clock_now_ns(), client->session.timeout_ns));
        if (code != BATON_OK)
            return code;
        if (client->session.query.reply.status == REPLY_OK)
            break;
        if (!may_pass(source, clock_now_ns() - began_ns))
            return explain_refusal(source, order);
        dialer_sleep(&client->dialer, PAUSE_NS);
    }
    source->member = client->session.query.member;
    source->damaged = 0;
    client->session.route.shunned = without_member(UINT16_MAX, source->member);
    return BATON_OK;
}

/* What was acknowledged before now, as a majority confirms. */
static enum baton_code find_bounds(struct baton *client, struct backup_order *order)
{
    struct request oldest = {.kind = REQUEST_BARRIER, .barrier.question = BARRIER_OLDEST};
    enum baton_code code = requests_call(client, oldest, &order->oldest_index);
    return code == BATON_OK ? baton_barrier(client, &order->end.index) : code;
}

static bool has_met_fork(const struct session *session)
{
    const struct link *link = session->route.current;
    return !session->pinned && link != NULL && link_is_forked(link);
}

/* A forked copy is worth saving, but must not pass for the cluster's. */
static enum baton_code describe(struct source *source, const struct backup_order *order)
{
    struct baton *client = source->client;
    enum baton_code code = ask(source, order);
    /* The handle may have asked before it saw that, and has turned to any other member by now. */
    if (code == BATON_OK && has_met_fork(&client->session)) {
        source->member = NO_MEMBER;
        code = ask(source, order);
    }
    if (code == BATON_OK && has_met_fork(&client->session))
        return handle_fail(client, BATON_FORKED,
                           "logs have forked: to save member %d's, give --node %d", source->member,
                           source->member);
    return code;
}

enum baton_code source_begin(struct source *source, struct portion *portion)
{
    struct baton *client = source->client;
    struct backup_order order = {.step = source->stale ? BACKUP_DESCRIBE_STALE : BACKUP_DESCRIBE};
    source->member = NO_MEMBER;
    enum baton_code code = source->stale ? BATON_OK : find_bounds(client, &order);
    if (code == BATON_OK)
        code = describe(source, &order);
    if (code != BATON_OK)
        return code;

    struct backup_head *head = &source->head;
    size_t length = client->session.query.reply.length;
    if (length >= sizeof *head) {
        memcpy(head, source->buffer, sizeof *head);
        head->taken_at_s = (uint64_t)time(NULL);
        backup_seal(head);
        memcpy(source->buffer, head, sizeof *head);
    }
    struct error error;
    if (backup_take_head(head, source->buffer, length, &error) != 0)
        return handle_fail(client, BATON_UNAVAILABLE, "what member %d sent %s", source->member,
                           error.text);
    source->cursor = head->first;
    *portion = (struct portion){source->buffer, sizeof *head + head->producers_bytes};
    return BATON_OK;
}

static bool take_piece(struct source *source, size_t length, struct portion *portion)
{
    struct backup_piece piece;
    if (length <= sizeof piece)
        return false;
    memcpy(&piece, source->buffer, sizeof piece);
    *portion = (struct portion){source->buffer + sizeof piece, length - sizeof piece};
    if (piece.end.position != source->cursor.position + portion->length ||
        piece.checksum != backup_checksum(portion->bytes, portion->length, source->cursor.chain))
        return false;
    source->cursor = piece.end;
    return true;
}

enum baton_code source_next(struct source *source, struct portion *portion)
{
    struct baton *client = source->client;
    const struct backup_point *end = &source->head.end;
    /* Every record's checksum is seeded with the one before, so the last vouches for them all. */
    if (source->cursor.position >= end->position)
        return memcmp(&source->cursor, end, sizeof *end) == 0
                   ? BATON_END
                   : handle_fail(client, BATON_LOG_REPLACED, "the log's end changed meanwhile");

    struct backup_order order = {.step = BACKUP_RECORDS, .from = source->cursor, .end = *end};
    enum baton_code code = ask(source, &order);
    if (code == BATON_OK && !take_piece(source, client->session.query.reply.length, portion))
        return handle_fail(client, BATON_DAMAGED,
                           "the records after entry %" PRIu64 " were spoilt on the way from "
                           "member %d",
                           order.from.index, source->member);
    return code;
}
