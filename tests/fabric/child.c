#include "tests/fabric/child.h"

#include <poll.h>
#include <signal.h>
#include <spawn.h>
#include <stdio.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/wait.h>
#include <unistd.h>

#include "tests/fabric/cluster.h"
#include "tests/fabric/real.h"

struct child {
    struct fabric fabric;
    int index;
    pid_t pid;
    int socket;
    bool owes_answer;
    struct order answer;
};

static struct child children[MEMBERS];

static void give(struct child *child, const struct order *order)
{
    if (send(child->socket, order, sizeof *order, MSG_NOSIGNAL) != sizeof *order)
        ck_abort_msg("member %d is gone", child->index);
    child->owes_answer = true;
}

static const struct order *await_answer(struct child *child)
{
    struct order *answer = &child->answer;
    for (;;) {
        struct pollfd wanted = {.fd = child->socket, .events = POLLIN};
        if (poll(&wanted, 1, (int)(PATIENCE_NS / MILLISECOND)) != 1 ||
            recv(child->socket, answer, sizeof *answer, 0) != sizeof *answer)
            ck_abort_msg("member %d died or hangs", child->index);
        if (answer->kind == ORDER_ANSWER)
            break;
        cluster_send_setup(child->index, answer->peer, answer->bytes, answer->length);
    }
    child->owes_answer = false;
    return answer;
}

static const struct order *call(struct fabric *fabric, const struct order *order)
{
    give((struct child *)fabric, order);
    return await_answer((struct child *)fabric);
}

static bool call_with_bytes(struct fabric *fabric, enum order_kind kind, int peer,
                            const void *bytes, size_t length)
{
    struct order order = {.kind = kind, .peer = peer, .length = length};
    memcpy(order.bytes, bytes, length);
    return call(fabric, &order)->result;
}

static void child_connect(struct fabric *fabric, int peer)
{
    call(fabric, &(struct order){.kind = ORDER_CONNECT, .peer = peer});
}

static void child_setup(struct fabric *fabric, int peer, const void *bytes, size_t length)
{
    call_with_bytes(fabric, ORDER_SETUP, peer, bytes, length);
}

static void child_disconnect(struct fabric *fabric, int peer)
{
    call(fabric, &(struct order){.kind = ORDER_DISCONNECT, .peer = peer});
}

static void child_read_beat(struct fabric *fabric, int peer)
{
    call(fabric, &(struct order){.kind = ORDER_READ_BEAT, .peer = peer});
}

static bool child_send(struct fabric *fabric, int peer, const void *bytes, size_t length)
{
    return call_with_bytes(fabric, ORDER_SEND, peer, bytes, length);
}

static bool child_ask(struct fabric *fabric, int peer, struct ticket *request)
{
    const struct order *answer = call(fabric, &(struct order){.kind = ORDER_ASK, .peer = peer});
    *request = answer->ticket;
    return answer->result;
}

static bool child_grant(struct fabric *fabric, int peer, const struct ticket *request,
                        struct ticket *ticket)
{
    const struct order *answer =
        call(fabric, &(struct order){.kind = ORDER_GRANT, .peer = peer, .ticket = *request});
    *ticket = answer->ticket;
    return answer->result;
}

static bool child_accept(struct fabric *fabric, int peer, const struct ticket *ticket)
{
    return call(fabric, &(struct order){.kind = ORDER_ACCEPT, .peer = peer, .ticket = *ticket})
        ->result;
}

static void child_revoke(struct fabric *fabric)
{
    call(fabric, &(struct order){.kind = ORDER_REVOKE});
}

static bool child_write(struct fabric *fabric, int peer, const struct piece *pieces, size_t count,
                        uint64_t token)
{
    const uint8_t *feed = members[((struct child *)fabric)->index].feed;
    ck_assert(count == 1 && pieces->source == feed + pieces->offset);
    struct order order = {.kind = ORDER_WRITE,
                          .peer = peer,
                          .token = token,
                          .offset = pieces->offset,
                          .length = pieces->length};
    return call(fabric, &order)->result;
}

static bool child_next(struct fabric *fabric, struct fabric_event *event)
{
    const struct order *answer = call(fabric, &(struct order){.kind = ORDER_NEXT});
    *event = (struct fabric_event){.kind = answer->event,
                                   .peer = answer->peer,
                                   .token = answer->token,
                                   .data = answer->bytes,
                                   .length = answer->length,
                                   .why = (const char *)answer->bytes};
    return answer->result;
}

static const struct fabric_ops child_ops = {
    .connect = child_connect,
    .setup = child_setup,
    .disconnect = child_disconnect,
    .read_beat = child_read_beat,
    .send = child_send,
    .ask = child_ask,
    .grant = child_grant,
    .accept = child_accept,
    .revoke = child_revoke,
    .write = child_write,
    .next = child_next,
};

/* A new program, not just a fork, so that it shares no device or thread state with this one. */
static pid_t run_puppet(int index, char *folder, int socket)
{
    char name[] = "conformance_test";
    char option[] = PUPPET_OPTION;
    char number[16];
    snprintf(number, sizeof number, "%d", index);
    char *arguments[] = {name, option, number, folder, NULL};

    posix_spawn_file_actions_t actions;
    posix_spawn_file_actions_init(&actions);
    posix_spawn_file_actions_adddup2(&actions, socket, PUPPET_SOCKET);
    pid_t pid;
    ck_assert_int_eq(posix_spawn(&pid, "/proc/self/exe", &actions, NULL, arguments, environ), 0);
    posix_spawn_file_actions_destroy(&actions);
    return pid;
}

void spawn(int index)
{
    char folder[PATH_MAX];
    member_path(folder, index, NULL);
    int pair[2];
    ck_assert_int_eq(socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, pair), 0);
    struct child *child = &children[index];
    *child = (struct child){.fabric = {.ops = &child_ops, .fd = -1},
                            .index = index,
                            .pid = run_puppet(index, folder, pair[1]),
                            .socket = pair[0]};
    close(pair[1]);

    const struct order *opened = await_answer(child);
    ck_assert_msg(opened->result, "%s", (const char *)opened->bytes);
    members[index] = (struct member){.fabric = &child->fabric, .feed = map_feed(folder)};
    ck_assert_ptr_nonnull(members[index].feed);
}

static void await_frozen(int index)
{
    int status;
    ck_assert_int_eq(waitpid(children[index].pid, &status, WUNTRACED), children[index].pid);
    ck_assert(WIFSTOPPED(status));
    members[index].away = true;
}

void freeze(int index)
{
    ck_assert_int_eq(kill(children[index].pid, SIGSTOP), 0);
    await_frozen(index);
}

void thaw(int index)
{
    ck_assert_int_eq(kill(children[index].pid, SIGCONT), 0);
    if (children[index].owes_answer)
        ck_assert_msg(await_answer(&children[index])->result, "the write was not taken");
    members[index].away = false;
}

void kill_child(int index)
{
    struct child *child = &children[index];
    if (child->pid > 0)
        kill(child->pid, SIGKILL);
    close(child->socket);
    munmap(members[index].feed, FEED_BYTES);
    members[index] = (struct member){0};
}

void reap_children(void)
{
    while (wait(NULL) > 0)
        continue;
}

void freeze_in_write(int index, int target, struct piece piece)
{
    give(&children[index], &(struct order){.kind = ORDER_FREEZE_IN_WRITE,
                                           .peer = target,
                                           .token = ++heard[index][target].posted,
                                           .offset = piece.offset,
                                           .length = piece.length});
    await_frozen(index);
}

void begin_stream(int index, int target, uint32_t length)
{
    /* The child takes this grant's events itself. */
    heard[index][target].holds_grant = false;
    give(&children[index], &(struct order){.kind = ORDER_STREAM,
                                           .peer = target,
                                           .token = heard[index][target].posted,
                                           .length = length});
    members[index].away = true;
}

void begin_echo(int index, int peer, uint64_t count)
{
    give(&children[index], &(struct order){.kind = ORDER_ECHO, .peer = peer, .token = count});
    members[index].away = true;
}

uint64_t finish_task(int index)
{
    const struct order *answer = await_answer(&children[index]);
    ck_assert_msg(answer->result, "member %d gave up waiting", index);
    members[index].away = false;
    return answer->token;
}

void end_thread(int index)
{
    give(&children[index], &(struct order){.kind = ORDER_END_THREAD});
    members[index].away = true;
}

bool runs_without_system_calls(int index, int target)
{
    struct child *child = &children[index];
    give(child, &(struct order){.kind = ORDER_FORBID_SYSTEM_CALLS, .peer = target});
    int status;
    ck_assert_int_eq(waitpid(child->pid, &status, 0), child->pid);
    child->pid = 0;
    kill_child(index);
    return WIFEXITED(status) && WEXITSTATUS(status) == 0;
}
