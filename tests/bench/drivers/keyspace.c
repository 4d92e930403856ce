#include "tests/bench/drivers/keyspace.h"

#include <endian.h>
#include <inttypes.h>
#include <stdlib.h>
#include <unistd.h>

/* A prime above any count, so that its multiples reach every key. */
#define STRIDE 2654435761U

void keyspace_open(struct keyspace *keyspace, const struct workload *workload)
{
    *keyspace = (struct keyspace){.count = driver_number("keys", "0"),
                                  .key_bytes = driver_number("key", "8")};
    if (keyspace->count == 0)
        return;
    if (keyspace->count >= STRIDE || keyspace->key_bytes < sizeof(uint64_t) ||
        keyspace->key_bytes > sizeof keyspace->key || workload->clients != 1)
        fail("keys, key or clients is out of range");
    memset(keyspace->key, 'k', sizeof keyspace->key);
    keyspace->stride = STRIDE % keyspace->count;
    /* Or each short round would find the keys of the one before in the caches. */
    keyspace->first = keyspace->next = (uint64_t)getpid() * 1000003 % keyspace->count;
    keyspace->check_count = min_u64(driver_number("check", "4294967295"), keyspace->count);
}

const uint8_t *keyspace_key(struct keyspace *keyspace, uint64_t number)
{
    number = htobe64(number);
    memcpy(keyspace->key + keyspace->key_bytes - sizeof number, &number, sizeof number);
    return keyspace->key;
}

const uint8_t *keyspace_next(struct keyspace *keyspace)
{
    uint64_t number = keyspace->next;
    keyspace->next += keyspace->stride;
    if (keyspace->next >= keyspace->count)
        keyspace->next -= keyspace->count;
    return keyspace_key(keyspace, number);
}

void keyspace_begin_check(struct keyspace *keyspace, const struct workload *workload)
{
    uint64_t puts = workload->acknowledged[0];
    keyspace->latest = allocate((keyspace->check_count + 1) * sizeof *keyspace->latest);
    for (uint64_t put = puts - min_u64(puts, keyspace->count); put < puts; put++) {
        uint64_t number =
            (keyspace->first + put % keyspace->count * keyspace->stride) % keyspace->count;
        if (number < keyspace->check_count) {
            keyspace->latest[number] = put + 1;
            keyspace->unchecked++;
        }
    }
}

void keyspace_check(struct keyspace *keyspace, struct workload *workload, const void *key,
                    size_t key_size, const void *value, size_t size)
{
    uint64_t number;
    if (key_size != keyspace->key_bytes)
        fail("a key has %zu bytes", key_size);
    memcpy(&number, (const uint8_t *)key + key_size - sizeof number, sizeof number);
    number = be64toh(number);
    if (number >= keyspace->check_count || keyspace->latest[number] == 0)
        return;
    /* The workload expects its entries in turn, so it is told whose turn it is. */
    uint64_t checked = workload->checked[0];
    workload->checked[0] = keyspace->latest[number] - 1;
    if (!workload_check(workload, value, size) || workload->checked[0] != keyspace->latest[number])
        fail("key %" PRIu64 " does not have the value of its last put", number);
    workload->checked[0] = checked + 1;
    keyspace->latest[number] = 0;
    keyspace->unchecked--;
}

int keyspace_finish(struct keyspace *keyspace, struct workload *workload)
{
    if (keyspace->unchecked > 0)
        fail("%" PRIu64 " keys were put, and are missing", keyspace->unchecked);
    free(keyspace->latest);
    driver_print(workload_json(workload));
    workload_free(workload);
    return 0;
}
