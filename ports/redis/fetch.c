#include "ports/redis/fetch.h"

#include <inttypes.h>

#include "ports/redis/reading.h"
#include "ports/redis/state.h"

/* Its bytes are there already. */
static void unpack(struct chunk *chunk, const struct reply *reply)
{
    chunk->first = reply->value;
    chunk->era = reply->era;
    chunk->count = reply->count;
    chunk->length = reply->length;
    uint64_t offset = 0;
    for (uint64_t i = 0; i < chunk->count; i++) {
        struct entry_header header;
        memcpy(&header, chunk->bytes + offset, sizeof header);
        chunk->offsets[i] = (uint32_t)offset;
        offset += sizeof header + align8(header.length);
    }
}

/* `from` is what was asked for, or zero if the reply is to a read that has been given up. */
static void pass_on(struct connection_list *readers, const struct reply *reply, uint64_t from)
{
    struct connection *next = TAILQ_FIRST(readers);
    while (next != NULL) {
        struct connection *connection = next;
        next = TAILQ_NEXT(connection, waiting_siblings);
        if (reply->status == REPLY_FORKED)
            task_fail(connection, FORKED_ERROR);
        else if (!reading_is_of(connection, reply->lineage))
            reading_start_over(connection);
        else if (reply->status == REPLY_OK)
            reading_offer(connection, &connection->redis->fetching.chunk);
        else if (reply->status == REPLY_TRIMMED)
            reading_take_trim(connection, reply->value);
        else if (reply->status == REPLY_DAMAGED && reading_wants(connection).first == from)
            task_fail(connection,
                      "DAMAGED this member's copy of entry %" PRIu64 " is damaged: try another",
                      reply->value);
    }
}

static void take_reply(void *context, const struct reply *reply)
{
    struct fetcher *fetcher = context;
    struct fetching *fetching = &fetcher->redis->fetching;
    uint64_t from = fetcher->from;
    fetcher->from = 0;
    if (reply->status == REPLY_OK)
        unpack(&fetching->chunk, reply);
    pass_on(&fetching->wanting, reply, from);
    if (fetcher == &fetching->tail)
        pass_on(&fetching->blocked, reply, from);
}

static void init_fetcher(struct fetcher *fetcher, struct redis *redis,
                         const struct upstream_host *host)
{
    fetcher->redis = redis;
    upstream_init(&fetcher->upstream, host,
                  (struct upstream_user){.answered = take_reply, .context = fetcher});
}

void fetch_init(struct fetching *fetching, struct redis *redis, const struct upstream_host *host)
{
    TAILQ_INIT(&fetching->wanting);
    TAILQ_INIT(&fetching->blocked);
    for (int i = 0; i < RANGE_FETCHERS; i++)
        init_fetcher(&fetching->ranges[i], redis, host);
    init_fetcher(&fetching->tail, redis, host);
}

void fetch_close(struct fetching *fetching)
{
    for (int i = 0; i < RANGE_FETCHERS; i++)
        upstream_close(&fetching->ranges[i].upstream);
    upstream_close(&fetching->tail.upstream);
}

void fetch_block(struct connection *connection)
{
    struct fetching *fetching = &connection->redis->fetching;
    connection_wait_in(connection, &fetching->blocked);
    connection->task.deadline_ms = connection->task.reading.block_until_ms;
    if (connection->task.reading.next < fetching->tail.from)
        fetching->tail.from = 0;
    connection_wake(connection);
}

static void ask(struct fetcher *fetcher, struct span_wanted span)
{
    struct redis *redis = fetcher->redis;
    struct request request = {
        .length = sizeof fetcher->terms,
        .kind = REQUEST_READ,
        .read = {.first = span.first,
                 .max_entries = (uint32_t)min_u64(span.count, MAX_CHUNK_ENTRIES)},
    };
    fetcher->terms.lineage = redis->views.eras.lineage;
    query_start(&fetcher->upstream.session.query, request, &fetcher->terms,
                redis->fetching.chunk.bytes);
    fetcher->from = span.first;
}

static struct fetcher *fetcher_at(struct fetching *fetching, uint64_t from)
{
    for (int i = 0; i < RANGE_FETCHERS; i++) {
        if (fetching->ranges[i].from == from)
            return &fetching->ranges[i];
    }
    return NULL;
}

static void follow_tail(struct fetching *fetching)
{
    uint64_t lowest = UINT64_MAX;
    const struct connection *connection = NULL;
    TAILQ_FOREACH(connection, &fetching->blocked, waiting_siblings)
    lowest = min_u64(lowest, connection->task.reading.next);
    ask(&fetching->tail, (struct span_wanted){lowest, MAX_CHUNK_ENTRIES});
}

static void ask_for_ranges(struct fetching *fetching)
{
    const struct connection *connection = NULL;
    TAILQ_FOREACH(connection, &fetching->wanting, waiting_siblings)
    {
        struct fetcher *idle = fetcher_at(fetching, 0);
        if (idle == NULL)
            return;
        struct span_wanted span = reading_wants(connection);
        if (fetcher_at(fetching, span.first) == NULL)
            ask(idle, span);
    }
}

void fetch_send(struct fetching *fetching)
{
    if (fetching->tail.from == 0 && !TAILQ_EMPTY(&fetching->blocked))
        follow_tail(fetching);
    upstream_send(&fetching->tail.upstream);
    ask_for_ranges(fetching);
    for (int i = 0; i < RANGE_FETCHERS; i++)
        upstream_send(&fetching->ranges[i].upstream);
}

static bool is_wanted(const struct fetching *fetching, uint64_t from)
{
    const struct connection *connection = NULL;
    TAILQ_FOREACH(connection, &fetching->wanting, waiting_siblings)
    {
        if (reading_wants(connection).first == from)
            return true;
    }
    return false;
}

void fetch_tick(struct fetching *fetching)
{
    for (int i = 0; i < RANGE_FETCHERS; i++) {
        if (!is_wanted(fetching, fetching->ranges[i].from))
            fetching->ranges[i].from = 0;
    }
}
