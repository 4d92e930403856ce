/*
 * The least that a commit on verbs can be: a write to each of two peers, and the first completion.
 *
 *     bare_verbs port=N listen=ADDRESS                    a peer, until it is killed
 *     bare_verbs port=N first=ADDRESS second=ADDRESS      the loop; with spin=1 it never sleeps
 */
#include <poll.h>
#include <rdma/rdma_verbs.h>
#include <stdio.h>

#include "tests/bench/drivers/driver.h"

#define PEERS 2
#define QUEUE_DEPTH 128
#define MOST_BYTES 64

struct target {
    uint64_t address;
    uint32_t key;
};

struct peer {
    struct rdma_cm_id *id;
    struct ibv_mr *source;
    struct target target;
    uint64_t completed;
};

static struct peer peers[PEERS];
static uint64_t posted;
static int send_flags = IBV_SEND_INLINE;
static uint8_t memory[QUEUE_DEPTH][MOST_BYTES];

/* Without inline data if the device has none. */
static struct rdma_cm_id *open_end(const char *address, int flags)
{
    struct rdma_addrinfo hints = {.ai_flags = flags, .ai_port_space = RDMA_PS_TCP};
    struct rdma_addrinfo *place;
    need(rdma_getaddrinfo(address, driver_text("port", NULL), &hints, &place) == 0, "resolve");
    struct ibv_qp_init_attr wanted = {.cap = {QUEUE_DEPTH, 1, 1, 1, MOST_BYTES}, .sq_sig_all = 1};
    struct rdma_cm_id *id;
    if (rdma_create_ep(&id, place, NULL, &wanted) != 0) {
        wanted.cap.max_inline_data = 0;
        send_flags = 0;
        need(rdma_create_ep(&id, place, NULL, &wanted) == 0, "make a queue pair");
    }
    rdma_freeaddrinfo(place);
    return id;
}

static _Noreturn void serve(const char *address)
{
    struct rdma_cm_id *listener = open_end(address, RAI_PASSIVE);
    need(rdma_listen(listener, 1) == 0 && puts("ready") >= 0 && fflush(stdout) == 0, "listen");
    for (;;) {
        struct rdma_cm_id *id;
        need(rdma_get_request(listener, &id) == 0, "take a connection");
        struct ibv_mr *region = rdma_reg_write(id, memory, sizeof memory);
        need(region != NULL, "register memory");
        struct target target = {(uintptr_t)memory, region->rkey};
        struct rdma_conn_param terms = {.private_data = &target, .private_data_len = sizeof target};
        need(rdma_accept(id, &terms) == 0, "accept");
    }
}

static void connect_to(struct peer *peer, const char *address)
{
    peer->id = open_end(address, 0);
    peer->source = rdma_reg_msgs(peer->id, memory, sizeof memory);
    need(peer->source != NULL && rdma_connect(peer->id, NULL) == 0, "connect");
    memcpy(&peer->target, peer->id->event->param.conn.private_data, sizeof peer->target);
}

static void reap(struct peer *peer)
{
    struct ibv_wc done[QUEUE_DEPTH];
    int count = ibv_poll_cq(peer->id->send_cq, QUEUE_DEPTH, done);
    need(count >= 0, "poll");
    for (int i = 0; i < count; i++) {
        if (done[i].status != IBV_WC_SUCCESS)
            fail("a write failed: %s", ibv_wc_status_str(done[i].status));
    }
    peer->completed += (uint64_t)count;
}

static enum workload_answer submit(void *context, const void *entry, size_t size)
{
    (void)context;
    uint64_t place = posted++ % QUEUE_DEPTH;
    memcpy(memory[place], entry, size);
    for (struct peer *peer = peers; peer < peers + PEERS; peer++) {
        while (posted - peer->completed >= QUEUE_DEPTH)
            reap(peer);
        need(rdma_post_write(peer->id, NULL, memory[place], size, peer->source, send_flags,
                             peer->target.address + place * MOST_BYTES, peer->target.key) == 0,
             "post a write");
    }
    return WORKLOAD_TAKEN;
}

static void flush(void *context)
{
    (void)context;
}

static bool is_complete(void)
{
    reap(&peers[0]);
    reap(&peers[1]);
    return max_u64(peers[0].completed, peers[1].completed) == posted;
}

static void sleep_until_completion(void)
{
    struct pollfd channels[PEERS];
    for (int i = 0; i < PEERS; i++) {
        need(ibv_req_notify_cq(peers[i].id->send_cq, 0) == 0, "ask for an event");
        channels[i] = (struct pollfd){peers[i].id->send_cq_channel->fd, POLLIN, 0};
    }
    if (is_complete())
        return;
    need(poll(channels, PEERS, PATIENCE_NS / MILLISECOND) > 0, "await a completion");
    for (int i = 0; i < PEERS; i++) {
        struct ibv_cq *queue;
        void *context;
        if (channels[i].revents != 0 &&
            ibv_get_cq_event(peers[i].id->send_cq_channel, &queue, &context) == 0)
            ibv_ack_cq_events(queue, 1);
    }
}

static int collect(void *context, uint64_t wait_ns, uint64_t in_flight)
{
    (void)context, (void)in_flight;
    if (wait_ns != 0 && !is_complete())
        sleep_until_completion();
    return is_complete();
}

int main(int count, char **arguments)
{
    (void)count;
    static const struct workload_ops ops = {submit, flush, collect};
    struct workload *workload = driver_start(arguments);
    workload->stamped = false;
    if (workload->size > MOST_BYTES || workload->depth != 1 || workload->clients != 1)
        fail("it makes one write of at most %d bytes at a time", MOST_BYTES);
    if (driver_text("listen", "")[0] != '\0')
        serve(driver_text("listen", NULL));
    connect_to(&peers[0], driver_text("first", NULL));
    connect_to(&peers[1], driver_text("second", NULL));
    driver_run(workload, &ops, (void *[]){NULL});
    return driver_finish(workload);
}
