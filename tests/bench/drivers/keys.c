/*
 * The key store of hosts=FILE, with the keys of keyspace.h. It does one of:
 *
 *   do=put      the workload's entries, each as a put of its own
 *   do=get      linearizable gets, one at a time
 *   do=digest   a checksum of every key in the copy of the member node=N
 */
#include <baton.h>

#include "common/wire/record.h"
#include "tests/bench/drivers/keyspace.h"

#define RECEIPTS_AT_ONCE 32 /* as cli/bench/sender.h has it */

static struct keyspace keyspace;
static struct baton *client;

static void check(enum baton_code code)
{
    if (code != BATON_OK)
        fail("%s", baton_message(client));
}

static struct baton_item key_at(const uint8_t *bytes)
{
    return (struct baton_item){bytes, keyspace.key_bytes};
}

static enum workload_answer submit_put(void *context, const void *entry, size_t size)
{
    (void)context;
    static const struct baton_kv_options batched = {.size = sizeof batched, .flags = BATON_KV_MORE};
    struct baton_item key = key_at(keyspace_key(&keyspace, keyspace.next));
    enum baton_code code =
        baton_kv_submit_put(client, key, (struct baton_item){entry, size}, &batched, NULL);
    if (code == BATON_AGAIN)
        return WORKLOAD_FULL;
    check(code);
    keyspace_next(&keyspace);
    return WORKLOAD_TAKEN;
}

static void flush(void *context)
{
    (void)context;
    baton_flush(client);
}

static int collect_puts(void *context, uint64_t wait_ns, uint64_t in_flight)
{
    (void)context;
    int count = 0;
    for (; count < (int)min_u64(in_flight, RECEIPTS_AT_ONCE); count++) {
        enum baton_code code = baton_collect(client, count == 0 ? wait_ns : 0, NULL);
        if (code == BATON_AGAIN)
            break;
        check(code);
    }
    return count;
}

/* False at the range's end. */
static bool next_key(struct baton_kv_range *range, const struct baton_kv **kv)
{
    enum baton_code code = baton_kv_range_next(range, kv);
    if (code != BATON_END)
        check(code);
    return code != BATON_END;
}

static int put(struct workload *workload)
{
    static const struct workload_ops ops = {submit_put, flush, collect_puts};
    workload->batch = RECEIPTS_AT_ONCE;
    driver_run(workload, &ops, (void *[]){NULL});

    uint8_t end[KEYSPACE_MAX_KEY_BYTES];
    memcpy(end, keyspace_key(&keyspace, keyspace.check_count), sizeof end);
    struct baton_kv_options until = {.size = sizeof until, .end = key_at(end)};
    struct baton_kv_range *range;
    keyspace_begin_check(&keyspace, workload);
    check(baton_kv_range_open(client, key_at(keyspace_key(&keyspace, 0)), &until, &range));
    for (const struct baton_kv *kv; next_key(range, &kv);)
        keyspace_check(&keyspace, workload, kv->key.data, kv->key.length, kv->value.data,
                       kv->value.length);
    baton_kv_range_close(range);
    return keyspace_finish(&keyspace, workload);
}

static enum workload_answer submit_get(void *context, const void *entry, size_t size)
{
    (void)context;
    (void)entry;
    const struct baton_kv *kv;
    check(baton_kv_get(client, key_at(keyspace_next(&keyspace)), NULL, &kv));
    if (kv->value.length != size)
        fail("a value has %zu bytes", kv->value.length);
    return WORKLOAD_TAKEN;
}

static int collect_gets(void *context, uint64_t wait_ns, uint64_t in_flight)
{
    (void)context;
    (void)wait_ns;
    return (int)in_flight;
}

static int get(struct workload *workload)
{
    static const struct workload_ops ops = {submit_get, flush, collect_gets};
    workload->stamped = false;
    driver_run(workload, &ops, (void *[]){NULL});
    return driver_finish(workload);
}

static int digest(void)
{
    struct baton_kv_options all = {.size = sizeof all, .flags = BATON_KV_PREFIX | BATON_KV_STALE};
    struct baton_kv_range *range;
    check(baton_kv_range_open(client, baton_text(""), &all, &range));
    uint64_t sum = 0;
    json_int_t count = 0;
    for (const struct baton_kv *kv; next_key(range, &kv); count++) {
        int64_t numbers[] = {kv->created, kv->modified, kv->version, kv->lease};
        sum = checksum_of(kv->key.data, kv->key.length, sum);
        sum = checksum_of(kv->value.data, kv->value.length, sum);
        sum = checksum_of(numbers, sizeof numbers, sum);
    }
    driver_print(json_pack("{sI sI sI}", "keys", count, "digest", (json_int_t)(sum >> 1),
                           "revision", (json_int_t)baton_kv_range_result(range)->revision));
    baton_kv_range_close(range);
    return 0;
}

int main(int count, char **arguments)
{
    (void)count;
    struct workload *workload = driver_start(arguments);
    const char *task = driver_text("do", "put");
    struct baton_options options = {.size = sizeof options,
                                    .hosts_file = driver_text("hosts", NULL),
                                    .timeout_ns = PATIENCE_NS};
    bool digests = strcmp(task, "digest") == 0;
    if (digests) {
        options.flags = BATON_OPEN_PINNED;
        options.node = (int32_t)driver_number("node", NULL);
    }
    keyspace_open(&keyspace, workload);
    if (!digests && keyspace.count == 0)
        fail("keys=... is missing");
    if (!digests && strcmp(task, "put") != 0 && strcmp(task, "get") != 0)
        fail("do must be put, get or digest");
    check(baton_open(&options, &client));
    int status = digests ? digest() : strcmp(task, "put") == 0 ? put(workload) : get(workload);
    baton_close(client);
    return status;
}
