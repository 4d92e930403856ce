/*
 * The least that a commit on verbs can be: a write to each of two peers, and the first completion.
 *
 *     bare_verbs port=N listen=ADDRESS                    a peer, until it is killed
 *     bare_verbs port=N first=ADDRESS second=ADDRESS      the loop; with spin=1 it never sleeps
 *
 * With client=1 a second process makes the writes, as a member does for a program. The two pass
 * counts through shared memory, and wake each other through a socket.
 */
#include <poll.h>
#include <rdma/rdma_verbs.h>
#include <stdatomic.h>
#include <stdio.h>
#include <sys/mman.h>
#include <sys/socket.h>
#include <unistd.h>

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

/* One direction between the client and the writer. */
struct lane {
    _Alignas(128) _Atomic uint64_t count;
    atomic_bool asleep;
    uint8_t entry[MOST_BYTES];
};

static struct lane *requests;
static struct lane *replies;
static int doorbell;

static void announce(struct lane *lane)
{
    atomic_fetch_add(&lane->count, 1);
    if (atomic_exchange(&lane->asleep, false))
        need(write(doorbell, "", 1) == 1, "ring");
}

static void await(struct lane *lane, uint64_t count, bool spins)
{
    while (atomic_load(&lane->count) != count) {
        char ring;
        atomic_store(&lane->asleep, !spins);
        if (!spins && atomic_load(&lane->count) != count)
            need(read(doorbell, &ring, 1) == 1, "wait for the other process");
    }
}

static void connect_to_both(void)
{
    connect_to(&peers[0], driver_text("first", NULL));
    connect_to(&peers[1], driver_text("second", NULL));
}

static void start_writer(const struct workload *workload)
{
    int ends[2];
    requests =
        mmap(NULL, 2 * sizeof *requests, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
    need(requests != MAP_FAILED && socketpair(AF_UNIX, SOCK_STREAM, 0, ends) == 0, "join the two");
    replies = requests + 1;
    bool is_writer = driver_fork() == 0;
    doorbell = ends[is_writer];
    close(ends[!is_writer]);
    if (!is_writer) {
        await(replies, 1, false);
        return;
    }
    connect_to_both();
    for (uint64_t count = 1;; count++) {
        announce(replies);
        await(requests, count, workload->spins);
        submit(NULL, requests->entry, workload->size);
        while (collect(NULL, workload->spins ? 0 : WORKLOAD_FOREVER, 1) == 0)
            continue;
    }
}

static enum workload_answer hand_over(void *context, const void *entry, size_t size)
{
    (void)context;
    memcpy(requests->entry, entry, size);
    announce(requests);
    return WORKLOAD_TAKEN;
}

static int take_reply(void *context, uint64_t wait_ns, uint64_t in_flight)
{
    (void)context;
    await(replies, requests->count + 1, wait_ns == 0);
    return (int)in_flight;
}

int main(int count, char **arguments)
{
    (void)count;
    static const struct workload_ops ops = {submit, flush, collect};
    static const struct workload_ops client_ops = {hand_over, flush, take_reply};
    struct workload *workload = driver_start(arguments);
    workload->stamped = false;
    if (workload->size > MOST_BYTES || workload->depth != 1 || workload->clients != 1)
        fail("it makes one write of at most %d bytes at a time", MOST_BYTES);
    if (driver_text("listen", "")[0] != '\0')
        serve(driver_text("listen", NULL));
    bool has_client = driver_number("client", "0") != 0;
    if (has_client)
        start_writer(workload);
    else
        connect_to_both();
    driver_run(workload, has_client ? &client_ops : &ops, (void *[]){NULL});
    return driver_finish(workload);
}
