/* Many changes to keys, for test_keys_library.py and test_keys_faults.py. */
#include <inttypes.h>
#include <poll.h>
#include <pthread.h>
#include <unistd.h>

#include "keys_user.h"

#define COUNTERS 2
#define BURST 50
#define MOST_ROUNDS 200000

static struct baton_item key_of(long number)
{
    static char key[32];
    (void)snprintf(key, sizeof key, "p/%029ld", number);
    return T(key);
}

static long key_count(void)
{
    const char *text = getenv("KEYS");
    return text != NULL ? strtol(text, NULL, 10) : 10000;
}

static void try_filling(void)
{
    static const char value[256];
    const struct baton_kv_options *more = WITH(.flags = BATON_KV_MORE);
    int64_t revision = put("start", "");
    long keys = key_count();
    for (long sent = 0, done = 0; done < keys; done++) {
        while (sent < keys &&
               baton_kv_submit_put(client, key_of(sent), (struct baton_item){value, sizeof value},
                                   more, NULL) == BATON_OK)
            sent++;
        const struct baton_receipt *receipt;
        DONE(baton_collect(client, BATON_FOREVER, &receipt));
        EXPECT(receipt->revision == ++revision && receipt->index == 0);
    }
}

/* The range stays at its revision, though that is compacted and its keys are deleted meanwhile. */
static void try_paging(void)
{
    struct baton_kv_range *range;
    const struct baton_kv *key;
    const struct baton_kv_result *result;
    long keys = key_count();
    DONE(baton_kv_range_open(
        client, T("p/"), WITH(.flags = BATON_KV_PREFIX | BATON_KV_DESCENDING, .limit = 1), &range));
    DONE(baton_kv_range_next(range, &key));
    EXPECT(is(key->key, key_of(keys - 1).data));
    baton_kv_range_close(range);

    DONE(baton_kv_range_open(client, T("p/"), WITH(.flags = BATON_KV_PREFIX | BATON_KV_COUNT),
                             &range));
    DONE(baton_kv_delete(client, key_of(keys - 100), WITH(.end = T("q")), &result));
    EXPECT(result->count == 100);
    DONE(baton_kv_compact(client, result->revision));
    for (long i = 0; i < keys; i++) {
        DONE(baton_kv_range_next(range, &key));
        EXPECT(is(key->key, key_of(i).data) && key->value.length == 256);
    }
    EXPECT(baton_kv_range_next(range, &key) == BATON_END);
    EXPECT(baton_kv_range_result(range)->count == (uint64_t)keys);
    baton_kv_range_close(range);
}

static void try_mixing(void)
{
    struct baton_txn *txn = baton_txn_new();
    baton_txn_if(txn, T("mixed"), BATON_KV_VERSION, BATON_EQUAL, 0, NULL);
    baton_txn_put(txn, T("mixed"), T("late"), NULL);
    int64_t revision = put("start", "");
    for (int i = 0; i < BURST; i++) {
        DONE(baton_kv_submit_put(client, T("mixed"), T("1"), WITH(.flags = BATON_KV_MORE), txn));
        DONE(baton_submit(client, "entry", 5, NULL, NULL));
        DONE(baton_kv_submit_put(client, T("mixed"), T("2"), WITH(.lease = 7), NULL));
        DONE(baton_txn_submit(client, txn, BATON_KV_MORE, NULL));
        DONE(baton_kv_submit_delete(client, T("mixed"), WITH(.flags = BATON_KV_MORE), NULL));
    }
    const struct baton_kv *key;
    EXPECT(baton_kv_get(client, T("mixed"), NULL, &key) == BATON_NOT_FOUND);
    for (uint64_t index = 1; index <= BURST; index++) {
        const struct baton_receipt *receipt;
        DONE(baton_collect(client, 0, &receipt));
        EXPECT(receipt->revision == ++revision && receipt->context == txn);
        DONE(baton_collect(client, 0, &receipt));
        EXPECT(receipt->index == index && receipt->revision == 0);
        EXPECT(baton_collect(client, 0, NULL) == BATON_NO_LEASE);
        DONE(baton_collect(client, 0, &receipt));
        EXPECT(receipt->revision == revision && !receipt->succeeded);
        DONE(baton_collect(client, 0, &receipt));
        EXPECT(receipt->revision == ++revision && receipt->deleted == 1);
    }
    baton_txn_free(txn);
}

/* Gives whether it added one. A repeat of it would fail its comparison, and so be missed. */
static int add_one(struct baton_txn *txn)
{
    const struct baton_kv *key;
    const struct baton_kv_result *result;
    char text[32];
    DONE(baton_kv_get(client, T("counter"), NULL, &key));
    int64_t version = key->version;
    (void)snprintf(text, sizeof text, "%" PRId64, version);
    baton_txn_clear(txn);
    baton_txn_if(txn, T("counter"), BATON_KV_MODIFIED, BATON_EQUAL, key->modified, NULL);
    int step = baton_txn_put(txn, T("counter"), T(text), WITH(.flags = BATON_KV_PREVIOUS));
    DONE(baton_txn_commit(client, txn, 0, &result));
    EXPECT(!result->succeeded || baton_txn_result(txn, step)->keys[0]->version == version);
    return result->succeeded;
}

struct tally {
    int64_t added;
    int64_t puts;
};

static void *count_until_input_ends(void *context)
{
    struct tally *tally = context;
    struct pollfd input = {.fd = STDIN_FILENO, .events = POLLIN};
    struct baton_txn *txn = baton_txn_new();
    DONE(baton_open(&options, &client));
    for (int round = 0; round < MOST_ROUNDS && poll(&input, 1, round % 4 == 0) == 0; round++) {
        tally->added += add_one(txn);
        for (int i = 0; i < BURST; i++, tally->puts++)
            DONE(baton_kv_submit_put(client, T("puts"), T(""), NULL, NULL));
        for (int i = 0; i < BURST; i++)
            DONE(baton_collect(client, BATON_FOREVER, NULL));
    }
    baton_txn_free(txn);
    baton_close(client);
    return NULL;
}

/* It prints the counter's last value, which starts at zero. */
static void try_counting(void)
{
    pthread_t threads[COUNTERS];
    struct tally tallies[COUNTERS] = {0};
    struct tally sum = {0};
    put("counter", "0");
    for (int i = 0; i < COUNTERS; i++)
        EXPECT(pthread_create(&threads[i], NULL, count_until_input_ends, &tallies[i]) == 0);
    for (int i = 0; i < COUNTERS; i++) {
        pthread_join(threads[i], NULL);
        sum = (struct tally){sum.added + tallies[i].added, sum.puts + tallies[i].puts};
    }
    const struct baton_kv *key;
    DONE(baton_kv_get(client, T("puts"), NULL, &key));
    EXPECT(key->version == sum.puts);
    DONE(baton_kv_get(client, T("counter"), NULL, &key));
    EXPECT(key->version == sum.added + 1);
    printf("%" PRId64 "\n", sum.added);
}

int main(int argc, char **argv)
{
    static const struct trial trials[] = {
        {"filling", try_filling},
        {"paging", try_paging},
        {"mixing", try_mixing},
        {"counting", try_counting},
    };
    return run_trial(argc, argv, trials, COUNT(trials));
}
