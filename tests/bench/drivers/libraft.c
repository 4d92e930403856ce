/*
 * Three libraft members, each a process, at port=N and the two after it, with their logs under
 * folder=PATH. The load runs inside the leader, so there is no client hop. A batch is one
 * raft_apply(). An entry counts once the state machine has it, and is read back from the files.
 */
#include <limits.h>
#include <poll.h>
#include <raft.h>
#include <raft/uv.h>
#include <signal.h>
#include <stdio.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <unistd.h>

#include "tests/bench/drivers/driver.h"

#define MEMBERS 3
#define HEARTBEAT_MS 20
#define FIRST_ELECTION_MS 50
#define NO_ELECTION_MS 60000

struct member {
    uv_loop_t loop;
    struct raft_uv_transport transport;
    struct raft_io io;
    struct raft_fsm fsm;
    struct raft raft;
    char folder[PATH_MAX];
    struct raft_buffer batch[WORKLOAD_MAX_DEPTH];
    unsigned batched;
    int applied; /* and not yet collected */
};

static struct member self;

static void must(int code, const char *what)
{
    if (code != 0)
        fail("cannot %s: %s %s %s", what, raft_strerror(code), self.raft.errmsg, self.io.errmsg);
}

static const char *address_of(raft_id id)
{
    static char address[32];
    (void)snprintf(address, sizeof address, "127.0.0.1:%llu", driver_number("port", NULL) + id - 1);
    return address;
}

static int apply(struct raft_fsm *fsm, const struct raft_buffer *entry, void **result)
{
    (void)fsm, (void)entry;
    *result = NULL;
    self.applied++;
    return 0;
}

static void open_files(void)
{
    must(raft_uv_tcp_init(&self.transport, &self.loop), "make a transport");
    must(raft_uv_init(&self.io, &self.loop, self.folder, &self.transport), "open the folder");
}

/* It takes no snapshots: they would cost it time, and drop entries before they are read back. */
static void start(raft_id id, unsigned election_ms)
{
    (void)snprintf(self.folder, sizeof self.folder, "%s/%llu", driver_text("folder", NULL), id);
    need(mkdir(self.folder, 0700) == 0 && uv_loop_init(&self.loop) == 0, "make a member");
    open_files();
    raft_uv_set_connect_retry_delay(&self.io, HEARTBEAT_MS);
    self.fsm = (struct raft_fsm){.version = 1, .apply = apply};
    must(raft_init(&self.raft, &self.io, &self.fsm, id, address_of(id)), "make a member");

    struct raft_configuration members;
    raft_configuration_init(&members);
    for (raft_id other = 1; other <= MEMBERS; other++)
        must(raft_configuration_add(&members, other, address_of(other), RAFT_VOTER), "list one");
    must(raft_bootstrap(&self.raft, &members), "bootstrap");
    raft_configuration_close(&members);
    raft_set_snapshot_threshold(&self.raft, UINT_MAX);
    raft_set_heartbeat_timeout(&self.raft, HEARTBEAT_MS);
    raft_set_election_timeout(&self.raft, election_ms);
    must(raft_start(&self.raft), "start");
}

static enum workload_answer submit(void *context, const void *entry, size_t size)
{
    (void)context;
    void *copy = raft_malloc(size);
    need(copy != NULL, "allocate memory");
    self.batch[self.batched++] = (struct raft_buffer){memcpy(copy, entry, size), size};
    return WORKLOAD_TAKEN;
}

static void end_request(struct raft_apply *request, int code, void *result)
{
    (void)result;
    must(code, "commit");
    raft_free(request);
}

static void flush(void *context)
{
    (void)context;
    struct raft_apply *request = raft_malloc(sizeof *request);
    need(request != NULL, "allocate memory");
    must(raft_apply(&self.raft, request, self.batch, self.batched, end_request), "append");
    self.batched = 0;
}

static int collect(void *context, uint64_t wait_ns, uint64_t in_flight)
{
    (void)context, (void)in_flight;
    uv_run(&self.loop, wait_ns == WORKLOAD_FOREVER ? UV_RUN_ONCE : UV_RUN_NOWAIT);
    if (self.applied == 0 && wait_ns != 0 && wait_ns != WORKLOAD_FOREVER) {
        /* libuv's own timers count whole milliseconds. */
        struct timespec wait = clock_timespec(wait_ns);
        if (uv_backend_timeout(&self.loop) != 0)
            ppoll(&(struct pollfd){uv_backend_fd(&self.loop), POLLIN, 0}, 1, &wait, NULL);
    }
    int count = self.applied;
    self.applied = 0;
    return count;
}

static bool all_have_stored(void)
{
    for (int i = 0; i < MEMBERS; i++) {
        if (self.raft.leader_state.progress[i].match_index < raft_last_index(&self.raft))
            return false;
    }
    return true;
}

/* Leaves every member with its files made, and the leader streaming to both followers. */
static void take_the_lead(void)
{
    uint64_t deadline_ns = clock_now_ns() + PATIENCE_NS;
    while (raft_state(&self.raft) != RAFT_LEADER && clock_now_ns() < deadline_ns)
        uv_run(&self.loop, UV_RUN_ONCE);
    raft_set_election_timeout(&self.raft, NO_ELECTION_MS);
    submit(NULL, &(uint64_t){0}, sizeof(uint64_t));
    flush(NULL);
    while (self.applied == 0 || !all_have_stored()) {
        if (clock_now_ns() > deadline_ns)
            fail("the followers do not follow");
        uv_run(&self.loop, UV_RUN_ONCE);
    }
    self.applied = 0;
}

static void read_back(struct workload *workload)
{
    /* A majority may have committed entries that the leader has yet to write itself. */
    while (self.raft.last_stored < raft_last_index(&self.raft))
        uv_run(&self.loop, UV_RUN_ONCE);
    raft_close(&self.raft, NULL);
    uv_run(&self.loop, UV_RUN_DEFAULT);
    raft_uv_close(&self.io);
    raft_uv_tcp_close(&self.transport);

    open_files();
    must(self.io.init(&self.io, 1, address_of(1)), "open the log again");
    raft_term term;
    raft_id vote;
    raft_index first;
    struct raft_snapshot *snapshot;
    struct raft_entry *entries;
    size_t count;
    must(self.io.load(&self.io, &term, &vote, &snapshot, &first, &entries, &count), "load the log");
    for (size_t i = 0; i < count; i++) {
        if (entries[i].type == RAFT_COMMAND)
            driver_check(workload, entries[i].buf.base, entries[i].buf.len);
    }
}

int main(int count, char **arguments)
{
    (void)count;
    static const struct workload_ops ops = {submit, flush, collect};
    struct workload *workload = driver_start(arguments);
    if (workload->clients != 1 || workload->size % 8 != 0)
        fail("libraft takes one client, and sizes that are multiples of 8");
    pid_t followers[MEMBERS - 1];
    for (raft_id i = 0; i < MEMBERS - 1; i++) {
        if ((followers[i] = driver_fork()) == 0) {
            start(i + 2, NO_ELECTION_MS);
            _exit(uv_run(&self.loop, UV_RUN_DEFAULT));
        }
    }
    start(1, FIRST_ELECTION_MS);
    take_the_lead();
    driver_run(workload, &ops, (void *[]){NULL});
    for (int i = 0; i < MEMBERS - 1; i++) {
        kill(followers[i], SIGKILL);
        waitpid(followers[i], NULL, 0);
    }
    read_back(workload);
    return driver_finish(workload);
}
