/* Each call on keys, for test_keys_library.py. Every trial keeps to keys of its own. */
#include <poll.h>

#include "keys_user.h"

#define HOUR_NS UINT64_C(3600000000000)

static void try_one_key(void)
{
    const struct baton_kv *key;
    const struct baton_kv_result *result;
    EXPECT(baton_kv_get(client, T("one"), NULL, &key) == BATON_NOT_FOUND);
    EXPECT(baton_kv_put(client, T("one"), T(""), WITH(.flags = BATON_KV_KEEP_VALUE), NULL) ==
           BATON_NOT_FOUND);
    int64_t first = put("one", "a");
    DONE(baton_kv_put(client, T("one"), T("b"), WITH(.flags = BATON_KV_PREVIOUS), &result));
    EXPECT(result->revision == first + 1 && result->key_count == 1 &&
           is(result->keys[0]->value, "a"));
    DONE(baton_kv_put(client, T("one"), T(""), WITH(.flags = BATON_KV_KEEP_VALUE), NULL));
    DONE(baton_kv_get(client, T("one"), NULL, &key));
    EXPECT(is(key->key, "one") && is(key->value, "b") && key->version == 3);
    EXPECT(key->created == first && key->modified == first + 2 && key->lease == 0);

    DONE(baton_kv_delete(client, T("one"), WITH(.flags = BATON_KV_PREVIOUS), &result));
    EXPECT(result->count == 1 && result->key_count == 1 && result->keys[0]->version == 3);
    DONE(baton_kv_delete(client, T("one"), WITH(.flags = BATON_KV_PREVIOUS), &result));
    EXPECT(result->count == 0 && result->key_count == 0 && result->revision == first + 3);
    DONE(baton_kv_get(client, T("one"), WITH(.revision = first, .flags = BATON_KV_STALE), &key));
    EXPECT(is(key->value, "a"));
    EXPECT(baton_kv_get(client, T("one"), WITH(.revision = first + 4), &key) ==
           BATON_FUTURE_REVISION);

    const struct baton_kv_summary *summary;
    DONE(baton_kv_compact(client, first + 1));
    EXPECT(baton_kv_compact(client, first + 1) == BATON_COMPACTED);
    EXPECT(baton_kv_compact(client, first + 4) == BATON_FUTURE_REVISION);
    EXPECT(baton_kv_get(client, T("one"), WITH(.revision = first), &key) == BATON_COMPACTED);
    DONE(baton_kv_get_summary(client, NULL, &summary));
    EXPECT(summary->revision == first + 3 && summary->oldest == first + 1);
}

/* Gives the last letter of each key under "r/", and then a + if there are more. */
static int range_is(const struct baton_kv_options *range_options, const char *letters)
{
    char seen[16] = "";
    struct baton_kv_range *range;
    const struct baton_kv *key;
    DONE(baton_kv_range_open(client, T("r/"), range_options, &range));
    while (baton_kv_range_next(range, &key) == BATON_OK) {
        EXPECT((key->value.length == 0) == ((range_options->flags & BATON_KV_KEYS_ONLY) != 0));
        strncat(seen, (const char *)key->key.data + 2, 1);
    }
    const struct baton_kv_result *result = baton_kv_range_result(range);
    size_t length = strlen(seen);
    if (result->count != 0)
        (void)snprintf(seen + length, sizeof seen - length, "%d%s", (int)result->count,
                       result->more ? "+" : "");
    else if (result->more)
        seen[length] = '+';
    baton_kv_range_close(range);
    return strcmp(seen, letters) == 0;
}

#define UNDER(more, ...) WITH(.flags = BATON_KV_PREFIX | (more), __VA_ARGS__)

static void try_ranges(void)
{
    put("r", "before");
    put("r0", "behind");
    int64_t first = put("r/c", "2");
    put("r/a", "3");
    put("r/d", "1");
    put("r/b", "4");
    put("r/c", "2");
    EXPECT(range_is(UNDER(0, ), "abcd"));
    EXPECT(range_is(WITH(.end = T("r/c")), "ab"));
    EXPECT(range_is(UNDER(0, .revision = first + 1), "ac"));
    EXPECT(range_is(UNDER(BATON_KV_COUNT, .limit = 3), "abc4+"));
    EXPECT(range_is(UNDER(0, .limit = 4), "abcd"));
    EXPECT(range_is(UNDER(BATON_KV_COUNT_ONLY, ), "4"));
    EXPECT(range_is(UNDER(BATON_KV_DESCENDING, .limit = 1), "d+"));
    EXPECT(range_is(UNDER(0, .sort_by = BATON_KV_CREATED), "cadb"));
    EXPECT(range_is(UNDER(BATON_KV_DESCENDING, .sort_by = BATON_KV_MODIFIED), "cbda"));
    EXPECT(range_is(UNDER(0, .sort_by = BATON_KV_VERSION), "abdc"));
    EXPECT(range_is(UNDER(BATON_KV_KEYS_ONLY, .sort_by = BATON_KV_VALUE, .limit = 3), "dca+"));
    EXPECT(range_is(UNDER(0, .min_created = first + 1, .max_created = first + 2), "ad"));
    EXPECT(range_is(UNDER(0, .min_modified = first + 3, .limit = 1), "b+"));
    EXPECT(range_is(UNDER(BATON_KV_COUNT, .max_modified = first + 1, .limit = 1), "a4"));
}

static void try_mistakes(void)
{
    const struct baton_kv *key;
    EXPECT(baton_kv_put(NULL, T("m"), T(""), NULL, NULL) == BATON_INVALID);
    EXPECT(baton_kv_put(client, T(""), T(""), NULL, NULL) == BATON_INVALID);
    EXPECT(baton_kv_put(client, T("m"), (struct baton_item){NULL, 1}, NULL, NULL) == BATON_INVALID);
    EXPECT(baton_kv_put(client, T("m"), T(""), WITH(.flags = BATON_KV_PREFIX), NULL) ==
           BATON_INVALID);
    EXPECT(baton_kv_put(client, T("m"), T(""), WITH(.revision = 1), NULL) == BATON_INVALID);
    EXPECT(baton_kv_put(client, T("m"), T(""), WITH(.lease = 7), NULL) == BATON_NO_LEASE);
    EXPECT(baton_kv_get(client, T("m"), WITH(.revision = -1), &key) == BATON_INVALID);
    EXPECT(baton_kv_get(client, T("m"), &(struct baton_kv_options){0}, &key) == BATON_INVALID);
    EXPECT(baton_txn_commit(client, NULL, 0, NULL) == BATON_NO_RESOURCES);

    struct baton_txn *txn = baton_txn_new();
    baton_txn_put(txn, T("m"), T("1"), NULL);
    baton_txn_delete(txn, T(""), WITH(.flags = BATON_KV_PREFIX));
    EXPECT(baton_txn_commit(client, txn, 0, NULL) == BATON_INVALID);
    EXPECT(strstr(baton_message(client), "put and delete") != NULL);
    baton_txn_if(txn, T("m"), BATON_KV_VERSION, BATON_EQUAL, 0, NULL);
    EXPECT(baton_txn_commit(client, txn, 0, NULL) == BATON_INVALID);
    EXPECT(strstr(baton_message(client), "before its steps") != NULL);
    baton_txn_clear(txn);
    for (int i = 0; i < 129; i++)
        baton_txn_get(txn, T("m"), NULL);
    EXPECT(baton_txn_commit(client, txn, 0, NULL) == BATON_TOO_LARGE);
    baton_txn_clear(txn);
    for (int i = 0; i < 15; i++)
        baton_txn_begin(txn);
    EXPECT(baton_txn_commit(client, txn, 0, NULL) == BATON_INVALID);
    for (int i = 0; i < 15; i++)
        baton_txn_end(txn);
    DONE(baton_txn_commit(client, txn, 0, NULL));
    EXPECT(baton_txn_submit(client, txn, 0, NULL) == BATON_INVALID);
    baton_txn_free(txn);
    EXPECT(baton_kv_get(client, T("m"), NULL, &key) == BATON_NOT_FOUND);
}

static void try_leases(void)
{
    int64_t id;
    const struct baton_kv *key;
    const struct baton_kv_lease *lease;
    EXPECT(baton_kv_grant(client, 1000, &id) == BATON_INVALID);
    DONE(baton_kv_grant(client, HOUR_NS, &id));
    DONE(baton_kv_put(client, T("l/a"), T("1"), WITH(.lease = id), NULL));
    DONE(baton_kv_put(client, T("l/b"), T("1"), WITH(.lease = id), NULL));
    DONE(baton_kv_put(client, T("l/c"), T("1"), WITH(.lease = id), NULL));
    DONE(baton_kv_put(client, T("l/a"), T("2"), WITH(.flags = BATON_KV_KEEP_LEASE), NULL));
    put("l/c", "no longer leased");
    DONE(baton_kv_renew(client, id));
    DONE(baton_kv_get_lease(client, id, 1, &lease));
    EXPECT(lease->id == id && lease->ttl_ns == HOUR_NS && lease->left_ns > HOUR_NS / 2);
    EXPECT(lease->key_count == 2 && is(lease->keys[0]->key, "l/a") &&
           is(lease->keys[1]->key, "l/b"));
    DONE(baton_kv_get_lease(client, id, 0, &lease));
    EXPECT(lease->key_count == 0 && lease->ttl_ns == HOUR_NS);

    const int64_t *ids;
    size_t count;
    DONE(baton_kv_list_leases(client, &ids, &count));
    EXPECT(count == 1 && ids[0] == id);
    DONE(baton_kv_revoke(client, id));
    EXPECT(baton_kv_get(client, T("l/a"), NULL, &key) == BATON_NOT_FOUND);
    DONE(baton_kv_get(client, T("l/c"), NULL, &key));
    EXPECT(baton_kv_renew(client, id) == BATON_NO_LEASE);
    EXPECT(baton_kv_revoke(client, id) == BATON_NO_LEASE);
    EXPECT(baton_kv_get_lease(client, id, 0, &lease) == BATON_NO_LEASE);
    DONE(baton_kv_list_leases(client, &ids, &count));
    EXPECT(count == 0);
}

static const struct baton_kv_event *await_event(struct baton_kv_watch *watch)
{
    struct pollfd due = {.fd = baton_kv_watch_fd(watch), .events = POLLIN};
    const struct baton_kv_event *event = NULL;
    enum baton_code code;
    while ((code = baton_kv_watch_next(watch, 0, &event)) == BATON_AGAIN)
        EXPECT(poll(&due, 1, 30000) == 1);
    EXPECT(code == BATON_OK);
    return event;
}

static void try_watches(void)
{
    struct baton_kv_watch *all, *deletes, *late;
    const struct baton_kv_event *event;
    int64_t first = put("w/a", "1");
    DONE(baton_kv_watch_open(&options, T("w/"), UNDER(BATON_KV_PREVIOUS, ), &all));
    DONE(baton_kv_watch_open(&options, T("w/b"), WITH(.flags = BATON_KV_NO_PUTS), &deletes));
    EXPECT(baton_kv_watch_next(all, 0, &event) == BATON_AGAIN);
    put("w/a", "2");
    put("w/b", "3");
    DONE(baton_kv_delete(client, T("w/"), UNDER(0, ), NULL));
    event = await_event(all);
    EXPECT(!event->deleted && is(event->key->value, "2") && is(event->previous->value, "1"));
    EXPECT(await_event(all)->previous == NULL);
    event = await_event(all);
    EXPECT(event->deleted && is(event->key->key, "w/a") && event->key->modified == first + 3);
    EXPECT(baton_kv_watch_progress(all) == first + 2);
    EXPECT(is(await_event(all)->previous->value, "3") && baton_kv_watch_progress(all) == first + 3);
    EXPECT(await_event(deletes)->deleted);

    /* Neither a compaction between two of its queries, nor others' changes, may hinder it. */
    put("elsewhere", "1");
    int64_t last = put("elsewhere", "2");
    DONE(baton_kv_compact(client, last));
    last = put("elsewhere", "3");
    while (baton_kv_watch_progress(all) < last)
        EXPECT(baton_kv_watch_next(all, 1000000, &event) == BATON_AGAIN);
    DONE(baton_kv_watch_open(&options, T("w/a"), WITH(.revision = first), &late));
    EXPECT(baton_kv_watch_next(late, BATON_FOREVER, &event) == BATON_COMPACTED);
    EXPECT(baton_kv_watch_oldest(late) == last - 1);
    baton_kv_watch_close(all);
    baton_kv_watch_close(deletes);
    baton_kv_watch_close(late);
}

/* Bytes that differ from place to place. One more than any call takes. */
static const char *pattern(void)
{
    static char bytes[BATON_MAX_COMMAND_BYTES + 1];
    for (size_t i = 0; i < sizeof bytes; i++)
        bytes[i] = (char)(i % 251);
    return bytes;
}

static int is_same(struct baton_item a, struct baton_item b)
{
    return a.length == b.length && memcmp(a.data, b.data, a.length) == 0;
}

static void try_sizes(void)
{
    const char *bytes = pattern();
    struct baton_item values[] = {{bytes, BATON_MAX_COMMAND_BYTES - 3},
                                  {bytes + 1, BATON_MAX_COMMAND_BYTES - 3}};
    struct baton_item too_long = {bytes, BATON_MAX_COMMAND_BYTES - 2};
    const struct baton_kv_result *result;
    struct baton_kv_watch *watch;
    EXPECT(baton_kv_put(client, T("big"), too_long, NULL, NULL) == BATON_TOO_LARGE);
    DONE(baton_kv_put(client, T("big"), values[0], NULL, NULL));
    DONE(baton_kv_watch_open(&options, T("big"), WITH(.flags = BATON_KV_PREVIOUS), &watch));
    DONE(baton_kv_put(client, T("big"), values[1], WITH(.flags = BATON_KV_PREVIOUS), &result));
    EXPECT(is_same(result->keys[0]->value, values[0]));
    const struct baton_kv_event *event = await_event(watch);
    EXPECT(is_same(event->key->value, values[1]) && is_same(event->previous->value, values[0]));
    baton_kv_watch_close(watch);

    /* A nested transaction goes to the member twice. */
    struct baton_txn *txn = baton_txn_new();
    int inner = baton_txn_begin(txn);
    baton_txn_if_value(txn, T("big"), BATON_EQUAL,
                       (struct baton_item){bytes + 1, values[1].length - 3}, NULL);
    baton_txn_else(txn);
    int deletion = baton_txn_delete(txn, T("big"), NULL);
    baton_txn_end(txn);
    DONE(baton_txn_commit(client, txn, 0, NULL));
    EXPECT(!baton_txn_result(txn, inner)->succeeded && baton_txn_result(txn, deletion)->count == 1);
    baton_txn_get(txn, T("x"), NULL);
    EXPECT(baton_txn_commit(client, txn, 0, NULL) == BATON_TOO_LARGE);
    baton_txn_free(txn);
}

/* Each fills a page, so the next has to begin behind a key that cannot be made longer. */
static void try_longest_keys(void)
{
    static char key[BATON_MAX_KEY_BYTES + 1];
    struct baton_item value = {pattern(), 1000000};
    memset(key, 0xff, sizeof key);
    EXPECT(baton_kv_put(client, (struct baton_item){key, sizeof key}, value, NULL, NULL) ==
           BATON_TOO_LARGE);
    for (int last = 0xfd; last <= 0xff; last++) {
        key[BATON_MAX_KEY_BYTES - 1] = (char)last;
        DONE(
            baton_kv_put(client, (struct baton_item){key, BATON_MAX_KEY_BYTES}, value, NULL, NULL));
    }
    const struct baton_kv_result *result;
    DONE(baton_kv_delete(client, T("\xff"), UNDER(BATON_KV_PREVIOUS, ), &result));
    EXPECT(result->count == 3 && result->key_count == 3 && is_same(result->keys[2]->value, value));
}

/* The range's key lies in an earlier result, over which its first page is written. */
static void try_borrowed_key(void)
{
    static char value[1000000];
    memset(value, 'z', sizeof value);
    put("pointer to a prefix", "b/");
    DONE(baton_kv_put(client, T("b/1"), (struct baton_item){value, sizeof value}, NULL, NULL));
    put("b/2", "");
    const struct baton_kv *key;
    struct baton_kv_range *range;
    DONE(baton_kv_get(client, T("pointer to a prefix"), NULL, &key));
    DONE(baton_kv_range_open(client, key->value, UNDER(0, ), &range));
    EXPECT(baton_kv_range_next(range, &key) == BATON_OK && is(key->key, "b/1"));
    EXPECT(baton_kv_range_next(range, &key) == BATON_OK && is(key->key, "b/2"));
    baton_kv_range_close(range);
}

static void try_fences(void)
{
    struct baton_append_options fenced = BATON_APPEND_OPTIONS_INIT;
    struct baton_item full = {pattern(), BATON_MAX_ENTRY_BYTES - 8};
    int64_t token = put("f/first", "");
    fenced.if_token = token;
    EXPECT(baton_append(client, "x", 1, &fenced, NULL) == BATON_INVALID);
    fenced.if_lock = "f";
    DONE(baton_append(client, full.data, BATON_MAX_ENTRY_BYTES, &fenced, NULL));
    EXPECT(baton_append(client, full.data, BATON_MAX_ENTRY_BYTES + 1, &fenced, NULL) ==
           BATON_TOO_LARGE);
    DONE(baton_append_batch(client, &full, 1, &fenced, NULL));
    DONE(baton_append(client, NULL, 0, &fenced, NULL));
    int64_t wrong[] = {0, -1, put("f/second", "")};
    for (size_t i = 0; i < COUNT(wrong); i++) {
        fenced.if_token = wrong[i];
        EXPECT(baton_append(client, "x", 1, &fenced, NULL) == BATON_NOT_HOLDER);
        EXPECT(baton_append_batch(client, &full, 1, &fenced, NULL) == BATON_NOT_HOLDER);
    }

    struct baton_reader *reader;
    const struct baton_entry *entry;
    const size_t lengths[] = {BATON_MAX_ENTRY_BYTES, full.length, 0};
    DONE(baton_reader_open(&options, NULL, &reader));
    for (size_t i = 0; i < COUNT(lengths); i++) {
        DONE(baton_reader_next(reader, BATON_FOREVER, &entry));
        EXPECT(entry->length == lengths[i] && memcmp(entry->data, full.data, lengths[i]) == 0);
    }
    EXPECT(baton_reader_next(reader, BATON_FOREVER, &entry) == BATON_END);
    baton_reader_close(reader);
}

int main(int argc, char **argv)
{
    static const struct trial trials[] = {
        {"one-key", try_one_key},           {"ranges", try_ranges},
        {"mistakes", try_mistakes},         {"leases", try_leases},
        {"watches", try_watches},           {"sizes", try_sizes},
        {"longest-keys", try_longest_keys}, {"fences", try_fences},
        {"borrowed-key", try_borrowed_key},
    };
    return run_trial(argc, argv, trials, COUNT(trials));
}
