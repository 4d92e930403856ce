/*
 * Puts each entry at port=N: under its stamp, or with keys=N as keyspace.h says. A batch of more
 * than one is one transaction.
 */
#include "tests/bench/drivers/etcd_calls.h"
#include "tests/bench/drivers/keyspace.h"

#define PAGE_BYTES (2 * 1024 * 1024)

struct client {
    struct grpc grpc;
    bool batches;
    uint64_t sent; /* calls, as is `collected` */
    uint64_t collected;
    struct grpc_call calls[WORKLOAD_MAX_DEPTH];
    int entries[WORKLOAD_MAX_DEPTH];
};

static struct keyspace keyspace;

static struct span key_at(const uint8_t *bytes)
{
    return (struct span){bytes, keyspace.key_bytes};
}

static enum workload_answer submit(void *context, const void *entry, size_t size)
{
    struct client *client = context;
    size_t place = client->sent % WORKLOAD_MAX_DEPTH;
    if (client->entries[place]++ == 0)
        grpc_prepare(&client->calls[place]);
    uint64_t stamp;
    memcpy(&stamp, entry, sizeof stamp);
    struct span key =
        keyspace.count > 0 ? key_at(keyspace_next(&keyspace)) : etcd_key(&stamp, stamp);
    (client->batches ? etcd_add_to_txn : etcd_add_put)(&client->calls[place], key,
                                                       (struct span){entry, size});
    return WORKLOAD_TAKEN;
}

static void flush(void *context)
{
    struct client *client = context;
    grpc_send(&client->grpc, &client->calls[client->sent++ % WORKLOAD_MAX_DEPTH],
              client->batches ? ETCD_TXN : ETCD_PUT);
}

static int collect(void *context, uint64_t wait_ns, uint64_t in_flight)
{
    (void)in_flight;
    struct client *client = context;
    grpc_progress(&client->grpc, wait_ns);
    int count = 0;
    for (; client->collected < client->sent; client->collected++) {
        size_t place = client->collected % WORKLOAD_MAX_DEPTH;
        if (!client->calls[place].done)
            break;
        grpc_await(&client->grpc, &client->calls[place]);
        count += client->entries[place];
        client->entries[place] = 0;
    }
    return count;
}

static void check_entry(void *workload, struct span key, struct span value)
{
    (void)key;
    driver_check(workload, value.data, value.length);
}

static int check_entries(struct grpc *grpc, struct workload *workload)
{
    uint64_t page = max_u64(PAGE_BYTES / workload->size, 1);
    for (size_t i = 0; i < workload->clients; i++) {
        for (uint64_t first = 0, from, end; first < workload->acknowledged[i]; first += page)
            etcd_range(grpc, etcd_key(&from, workload_stamp(workload, i, first)),
                       etcd_key(&end, workload_stamp(workload, i, first + page)), check_entry,
                       workload);
    }
    return driver_finish(workload);
}

static void check_key(void *workload, struct span key, struct span value)
{
    keyspace_check(&keyspace, workload, key.data, key.length, value.data, value.length);
}

static int check_keys(struct grpc *grpc, struct workload *workload)
{
    uint64_t page = max_u64(PAGE_BYTES / workload->size, 1);
    keyspace_begin_check(&keyspace, workload);
    for (uint64_t first = 0; first < keyspace.check_count; first += page) {
        uint8_t from[KEYSPACE_MAX_KEY_BYTES];
        memcpy(from, keyspace_key(&keyspace, first), sizeof from);
        etcd_range(grpc, key_at(from), key_at(keyspace_key(&keyspace, first + page)), check_key,
                   workload);
    }
    return keyspace_finish(&keyspace, workload);
}

int main(int count, char **arguments)
{
    (void)count;
    static const struct workload_ops ops = {submit, flush, collect};
    static struct client clients[WORKLOAD_MAX_CLIENTS];
    void *contexts[WORKLOAD_MAX_CLIENTS];
    struct workload *workload = driver_start(arguments);
    keyspace_open(&keyspace, workload);
    for (size_t i = 0; i < workload->clients; i++) {
        contexts[i] = &clients[i];
        grpc_open(&clients[i].grpc, driver_number("port", NULL));
        clients[i].batches = workload->batch > 1;
    }
    driver_run(workload, &ops, contexts);
    return (keyspace.count > 0 ? check_keys : check_entries)(&clients[0].grpc, workload);
}
