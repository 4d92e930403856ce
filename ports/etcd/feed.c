#include "ports/etcd/feed.h"

#include "ports/etcd/messages.h"
#include "ports/etcd/outlook.h"
#include "ports/etcd/turn.h"

static struct {
    const struct feed_reader *reader;
    struct upstream upstream;
    struct task send;
    bool is_closed;
    int64_t next;
    uint64_t step;
    struct {
        struct lookup_terms terms;
        alignas(8) uint8_t query[sizeof(struct kv_query) + 8];
    } request;
    alignas(8) uint8_t answer[KV_MAX_ANSWER_BYTES];
} feed;

int64_t feed_next(void)
{
    return feed.next;
}

bool feed_will_give(int64_t revision)
{
    return feed.next != 0 && revision >= feed.next + (feed.step != 0);
}

static void ask(void)
{
    struct kv_query query = {.kind = KV_QUERY_WATCH,
                             .flags = KV_PREVIOUS | KV_PROGRESS | KV_CONTINUES,
                             .limit = FEED_PAGE_ITEMS,
                             .revision = feed.next,
                             .step = feed.step};
    struct kv_encoder encoder = kv_encoder_of(feed.request.query, sizeof feed.request.query);
    kv_encode_query(&encoder, query, ALL_KEYS);
    struct request request = {
        .length = sizeof feed.request, .kind = REQUEST_LOOKUP, .lookup.subject = LOOKUP_KEYS};
    query_start(&feed.upstream.session.query, request, &feed.request, feed.answer);
    task_plan(&feed.send);
}

void feed_run(int64_t latest)
{
    if (feed.next != 0 || feed.is_closed)
        return;
    feed.next = latest + 1;
    feed.step = 0;
    feed.request.terms = (struct lookup_terms){.lineage = outlook_terms().lineage};
    ask();
}

/* A revision that the page ends within is asked for again, unless no page could hold it. */
static void take_page(const struct kv_answer *answer)
{
    static struct change changes[FEED_PAGE_ITEMS + 1];
    bool is_cut_short = (answer->flags & KV_MORE) != 0;
    bool is_within_one = is_cut_short && answer->revision == feed.next;
    struct feed_page page = {
        .first = feed.next,
        .split = is_within_one || feed.step != 0 ? feed.next : 0,
        .changes = changes,
        .count = changes_read(kv_items_of(answer), answer->revision + is_within_one, changes),
    };
    feed.next = answer->revision;
    feed.step = is_within_one ? answer->step : 0;
    feed.reader->take(&page);
}

static void on_answered(void *context, const struct reply *reply)
{
    (void)context;
    const struct kv_answer *answer = (const void *)feed.answer;
    int64_t next = feed.next;
    if (reply->status != REPLY_OK || !kv_answer_is_whole(answer, reply->length, KV_QUERY_WATCH) ||
        answer->code != KV_OK || answer->count > FEED_PAGE_ITEMS + 1) {
        feed.next = 0;
        feed.reader->broken(next);
        return;
    }
    outlook_learn(reply->lineage, answer->latest);
    take_page(answer);
    if (feed.reader->wants_more())
        ask();
    else
        feed.next = 0;
}

static void send_query(void *context)
{
    (void)context;
    if (!feed.is_closed)
        upstream_send(&feed.upstream);
}

static void wake(void)
{
    task_plan(&feed.send);
}

void feed_open(const struct feed_reader *reader)
{
    feed.reader = reader;
    feed.send.run = send_query;
    outlook_open_upstream(&feed.upstream, wake, (struct upstream_user){.answered = on_answered});
}

void feed_close(void)
{
    feed.is_closed = true;
    upstream_close(&feed.upstream);
}
