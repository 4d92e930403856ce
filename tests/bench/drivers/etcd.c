/* Puts each entry under its stamp, at port=N. A batch of more than one is one transaction. */
#include "tests/bench/drivers/etcd_calls.h"

#define PAGE_BYTES (2 * 1024 * 1024)

struct client {
    struct grpc grpc;
    bool batches;
    uint64_t sent; /* calls, as is `collected` */
    uint64_t collected;
    struct grpc_call calls[WORKLOAD_MAX_DEPTH];
    int entries[WORKLOAD_MAX_DEPTH];
};

static enum workload_answer submit(void *context, const void *entry, size_t size)
{
    struct client *client = context;
    size_t place = client->sent % WORKLOAD_MAX_DEPTH;
    if (client->entries[place]++ == 0)
        grpc_prepare(&client->calls[place]);
    uint64_t key;
    memcpy(&key, entry, sizeof key);
    (client->batches ? etcd_add_to_txn : etcd_add_put)(&client->calls[place], key, entry, size);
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

static void check(void *workload, const void *value, size_t size)
{
    driver_check(workload, value, size);
}

int main(int count, char **arguments)
{
    (void)count;
    static const struct workload_ops ops = {submit, flush, collect};
    static struct client clients[WORKLOAD_MAX_CLIENTS];
    void *contexts[WORKLOAD_MAX_CLIENTS];
    struct workload *workload = driver_start(arguments);
    for (size_t i = 0; i < workload->clients; i++) {
        contexts[i] = &clients[i];
        grpc_open(&clients[i].grpc, driver_number("port", NULL));
        clients[i].batches = workload->batch > 1;
    }
    driver_run(workload, &ops, contexts);

    uint64_t page = max_u64(PAGE_BYTES / workload->size, 1);
    for (size_t i = 0; i < workload->clients; i++) {
        for (uint64_t first = 0; first < workload->acknowledged[i]; first += page)
            etcd_range(&clients[0].grpc, workload_stamp(workload, i, first),
                       workload_stamp(workload, i, first + page), check, workload);
    }
    return driver_finish(workload);
}
