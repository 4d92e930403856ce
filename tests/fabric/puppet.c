/* The child's side of child.h: a member that does as it is told. */
#include <linux/filter.h>
#include <linux/seccomp.h>
#include <poll.h>
#include <pthread.h>
#include <sched.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "common/base/clock.h"
#include "tests/fabric/cluster.h"
#include "tests/fabric/orders.h"
#include "tests/fabric/real.h"

static struct real_member self;
static int self_index;
static const char *self_folder;

static uint8_t *trap_page;
static size_t trap_bytes;
static volatile sig_atomic_t trap_sprung;

#define SELF(operation, ...) self.fabric->ops->operation(self.fabric, __VA_ARGS__)

static void tell(const struct order *order)
{
    if (send(PUPPET_SOCKET, order, sizeof *order, MSG_NOSIGNAL) != sizeof *order)
        _exit(EXIT_FAILURE);
}

static void carry_setup(void *context, int peer, const void *bytes, size_t length)
{
    (void)context;
    struct order order = {.kind = ORDER_CARRY_SETUP, .peer = peer, .length = length};
    memcpy(order.bytes, bytes, length);
    tell(&order);
}

static bool write_from_feed(const struct order *order)
{
    struct piece piece = {self.feed + order->offset, order->offset, (uint32_t)order->length};
    return SELF(write, order->peer, &piece, 1, order->token);
}

static bool take_event(struct order *order)
{
    struct fabric_event event = {0};
    if (!SELF(next, &event))
        return false;
    order->event = event.kind;
    order->peer = event.peer;
    order->token = event.token;
    order->length = event.length;
    if (event.kind == FABRIC_BEAT || event.kind == FABRIC_MESSAGE)
        memcpy(order->bytes, event.data, event.length);
    else if (event.why)
        snprintf((char *)order->bytes, sizeof order->bytes, "%s", event.why);
    return true;
}

static void spring_trap(int signal_number)
{
    (void)signal_number;
    trap_sprung = true;
    raise(SIGSTOP);
    mprotect(trap_page, trap_bytes, PROT_READ | PROT_WRITE);
}

/* A device reads pinned pages, whatever their protection, so only a processor meets the trap. */
static bool freeze_in_write(const struct order *order)
{
    trap_bytes = region_page_bytes();
    trap_page = self.feed + (order->offset + order->length / 2) / trap_bytes * trap_bytes;
    trap_sprung = false;
    struct sigaction action = {.sa_handler = spring_trap};
    struct sigaction before;
    sigaction(SIGSEGV, &action, &before);
    mprotect(trap_page, trap_bytes, PROT_NONE);

    bool taken = write_from_feed(order);
    if (!trap_sprung)
        spring_trap(0);
    sigaction(SIGSEGV, &before, NULL);
    return taken;
}

/* Gives FABRIC_WRITTEN or FABRIC_WRITE_FAILED, or else FABRIC_LINK_DOWN at the deadline. */
static enum fabric_event_kind await_outcome(uint64_t deadline_ns)
{
    while (clock_now_ns() < deadline_ns) {
        struct fabric_event event;
        if (!SELF(next, &event))
            sched_yield();
        else if (event.kind == FABRIC_WRITTEN || event.kind == FABRIC_WRITE_FAILED)
            return event.kind;
    }
    return FABRIC_LINK_DOWN;
}

static bool stream(struct order *order)
{
    uint64_t deadline_ns = clock_now_ns() + PATIENCE_NS / 2;
    enum fabric_event_kind outcome;
    do {
        order->token++;
        memset(self.feed, stream_value(order->token), order->length);
        write_from_feed(order);
        outcome = await_outcome(deadline_ns);
    } while (outcome == FABRIC_WRITTEN);
    order->token--;
    return outcome == FABRIC_WRITE_FAILED;
}

static bool sleep_until_news(void)
{
    struct pollfd wanted = {.fd = self.fabric->fd, .events = POLLIN};
    bool woken = !self.fabric->ops->rest(self.fabric) ||
                 poll(&wanted, 1, (int)(PATIENCE_NS / MILLISECOND)) == 1;
    self.fabric->ops->wake(self.fabric);
    return woken;
}

static bool echo(const struct order *order)
{
    for (uint64_t returned = 0; returned < order->token;) {
        struct fabric_event event;
        if (!SELF(next, &event)) {
            if (!sleep_until_news())
                return false;
        } else if (event.kind == FABRIC_MESSAGE) {
            if (!SELF(send, order->peer, event.data, event.length))
                return false;
            returned++;
        }
    }
    return true;
}

static void run_fast_path(int target)
{
    static uint64_t token;
    struct fabric_event event;
    struct piece piece = {self.feed, 0, 64};
    for (int i = 0; i < 1000; i++) {
        if (target != NO_MEMBER && !SELF(write, target, &piece, 1, ++token))
            _exit(EXIT_FAILURE);
        SELF(next, &event);
    }
}

static void run_without_system_calls(int target)
{
    struct sock_filter rules[] = {
        BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(struct seccomp_data, nr)),
        BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, SYS_exit_group, 0, 1),
        BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ALLOW),
        BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_KILL_PROCESS),
    };
    struct sock_fprog program = {sizeof rules / sizeof *rules, rules};
    if (prctl(PR_SET_DUMPABLE, 0, 0, 0, 0) < 0 || prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) < 0 ||
        prctl(PR_SET_SECCOMP, SECCOMP_MODE_FILTER, &program) < 0) {
        perror("cannot forbid system calls");
        _exit(EXIT_FAILURE);
    }
    run_fast_path(target);
    syscall(SYS_exit_group, EXIT_SUCCESS);
}

static bool obey(struct order *order)
{
    struct ticket given = order->ticket;
    switch (order->kind) {
    case ORDER_CONNECT:
        SELF(connect, order->peer);
        return true;
    case ORDER_SETUP:
        SELF(setup, order->peer, order->bytes, order->length);
        return true;
    case ORDER_DISCONNECT:
        SELF(disconnect, order->peer);
        return true;
    case ORDER_READ_BEAT:
        SELF(read_beat, order->peer);
        return true;
    case ORDER_SEND:
        return SELF(send, order->peer, order->bytes, order->length);
    case ORDER_ASK:
        return SELF(ask, order->peer, &order->ticket);
    case ORDER_GRANT:
        return SELF(grant, order->peer, &given, &order->ticket);
    case ORDER_ACCEPT:
        return SELF(accept, order->peer, &given);
    case ORDER_REVOKE:
        self.fabric->ops->revoke(self.fabric);
        return true;
    case ORDER_WRITE:
        return write_from_feed(order);
    case ORDER_NEXT:
        return take_event(order);
    case ORDER_FREEZE_IN_WRITE:
        return freeze_in_write(order);
    case ORDER_STREAM:
        return stream(order);
    case ORDER_ECHO:
        return echo(order);
    case ORDER_FORBID_SYSTEM_CALLS:
        run_without_system_calls(order->peer);
        return false;
    default:
        return false;
    }
}

static void *serve(void *unused)
{
    struct error error = {""};
    struct order order = {.kind = ORDER_ANSWER};
    order.result = real_open(&self, self_folder, self_index, carry_setup, NULL, &error) == 0;
    snprintf((char *)order.bytes, sizeof order.bytes, "%s", error.text);
    tell(&order);

    while (recv(PUPPET_SOCKET, &order, sizeof order, 0) == sizeof order &&
           order.kind != ORDER_END_THREAD) {
        order.result = obey(&order);
        order.kind = ORDER_ANSWER;
        tell(&order);
    }
    return unused;
}

int puppet_main(int index, const char *folder)
{
    /* So that not even a frozen child outlives a case that fails. */
    prctl(PR_SET_PDEATHSIG, SIGKILL);
    self_index = index;
    self_folder = folder;
    pthread_t thread;
    if (pthread_create(&thread, NULL, serve, NULL) != 0)
        return EXIT_FAILURE;
    pthread_join(thread, NULL);

    char byte;
    while (recv(PUPPET_SOCKET, &byte, 1, 0) > 0)
        continue;
    _exit(EXIT_SUCCESS);
}
