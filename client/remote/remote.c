/* A connection's life, its timers, and what it sends. */
#include "client/remote/remote.h"

#include <errno.h>
#include <stdlib.h>
#include <sys/epoll.h>
#include <sys/mman.h>
#include <unistd.h>

#include "common/base/clock.h"

/* TCP backs off for minutes, so a new connection finds a member that is back sooner. */
#define CONNECT_NS (2 * SECOND)
#define GIVE_UP_NS (5 * SECOND) /* beyond the cluster's timeout */

#define PING_WATCHED_NS (250 * MILLISECOND) /* at the latest */
#define PING_STANDBY_NS SECOND
#define AWAY_NS (250 * MILLISECOND)

static void fail_for(struct remote *remote, int cause)
{
    char buffer[128];
    remote_fail(remote, "%s",
                cause == ECONNREFUSED ? "not running" : strerror_r(cause, buffer, sizeof buffer));
}

static bool watch_socket(struct remote *remote, uint32_t events)
{
    int change = remote->watched == 0 ? EPOLL_CTL_ADD : EPOLL_CTL_MOD;
    struct epoll_event event = {.events = events};
    if (events != remote->watched &&
        epoll_ctl(remote->events, change, remote->socket.fd, &event) != 0)
        return false;
    remote->watched = events;
    return true;
}

/* Starts on the next address that is not refused at once. `cause` is why the last one failed. */
static void connect_next(struct remote *remote, int cause)
{
    struct endpoint *endpoint = remote->endpoint;
    for (;;) {
        if (remote->socket.fd >= 0)
            epoll_ctl(remote->events, EPOLL_CTL_DEL, remote->socket.fd, NULL);
        socket_close(&remote->socket);
        remote->watched = 0;
        if (cause != 0)
            endpoint->next = (endpoint->next + 1) % endpoint->count;
        if (remote->untried-- == 0) {
            fail_for(remote, cause);
            return;
        }
        remote->dialled_ns = clock_now_ns();
        cause = socket_dial(&remote->socket, NULL, &endpoint->addresses[endpoint->next]);
        if (cause == 0 && watch_socket(remote, EPOLLOUT))
            return;
        if (cause == 0)
            cause = errno;
    }
}

static void finish_connecting(struct remote *remote)
{
    struct epoll_event event;
    if (epoll_wait(remote->events, &event, 1, 0) != 1)
        return;
    int cause = socket_error(&remote->socket);
    if (cause != 0) {
        connect_next(remote, cause);
        return;
    }
    socket_tune(&remote->socket, &network_tuning);
    handshake_call(&remote->handshake, CLIENT_OPENING, 0, remote->member);
    (void)keys_offer(&remote->handshake, remote->config, remote->identification,
                     &remote->key_trouble);
    remote->stage = REMOTE_SECURING;
    remote_receive(remote);
}

static bool make_memory(struct remote *remote)
{
    void *memory =
        mmap(NULL, SESSION_BYTES, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    if (memory == MAP_FAILED)
        return false;
    remote->page = memory;
    uint8_t *queues = (uint8_t *)remote->page + SESSION_PAGE_BYTES;
    remote->requests = queue_end(&remote->page->requests, queues, SESSION_QUEUE_BYTES);
    remote->replies =
        queue_end(&remote->page->replies, queues + SESSION_QUEUE_BYTES, SESSION_QUEUE_BYTES);
    remote->sender.requests = &remote->requests.ring;
    /* For good, so that each publication rings the doorbell, which sends it. */
    atomic_store(&remote->page->member_asleep, 1);
    return true;
}

struct remote *remote_dial(const struct config *config, const struct identification *identification,
                           int member, struct endpoint *endpoint, struct remote_device *device)
{
    struct remote *remote = malloc(sizeof *remote);
    if (remote == NULL)
        return NULL;
    bool datagrams = config->fabric == FABRIC_VERBS && config->verbs.datagrams;
    *remote = (struct remote){
        .config = config,
        .identification = identification,
        .member = member,
        .events = epoll_create1(EPOLL_CLOEXEC),
        .socket.fd = -1,
        .endpoint = endpoint,
        .device = device,
        .untried = endpoint->count,
        .datagrams = datagrams ? DATAGRAMS_POSSIBLE : DATAGRAMS_NEVER,
    };
    if (remote->events < 0 || !make_memory(remote))
        fail_for(remote, errno);
    else
        connect_next(remote, 0);
    return remote;
}

void remote_close(struct remote *remote)
{
    remote_close_datagrams(remote);
    remote_inspect_device(remote, clock_now_ns());
    handshake_forget(&remote->handshake);
    secret_forget(&remote->key.secret);
    socket_close(&remote->socket);
    if (remote->events >= 0)
        close(remote->events);
    if (remote->page != NULL)
        munmap(remote->page, SESSION_BYTES);
    free(remote);
}

/* Only appends are worth a queue pair, and a client that makes just one never opens its device. */
static void prepare_datagrams(struct remote *remote)
{
    if (remote->datagrams != DATAGRAMS_POSSIBLE && remote->datagrams != DATAGRAMS_OFFERED)
        return;
    struct request next;
    ring_read(&remote->requests.ring, remote->sender.sent, &next, sizeof next);
    if (next.kind != REQUEST_APPEND)
        return;
    if (remote->datagrams == DATAGRAMS_OFFERED) {
        remote_open_datagrams(remote);
        return;
    }
    network_output_message(&remote->output, NETWORK_ASK_DATAGRAMS, NULL, 0);
    remote->datagrams = DATAGRAMS_ASKED;
}

/* Sends datagrams, and fills the idle output with what is next for TCP. */
static void load_output(struct remote *remote, uint64_t now_ns)
{
    struct request_sender *sender = &remote->sender;
    uint64_t produced = remote->requests.position + queue_waiting(&remote->requests);
    if (remote->ping_wanted)
        network_output_message(&remote->output, NETWORK_PING, NULL, 0);
    remote->ping_wanted = false;
    if (produced > sender->sent)
        prepare_datagrams(remote);

    struct stream_span span = request_sender_next(sender, produced, now_ns);
    while (span.carrier == CARRIER_DATAGRAM) {
        /* Credits keep a working send queue from filling, so a full one counts as a loss. */
        remote_send_datagram(remote, span);
        request_sender_sent(sender, span, now_ns);
        span = request_sender_next(sender, produced, now_ns);
    }
    if (span.carrier == CARRIER_TCP) {
        network_output_data(&remote->output, span);
        request_sender_sent(sender, span, now_ns);
    }
}

void remote_send(struct remote *remote)
{
    struct network_output *output = &remote->output;
    if (remote->stage == REMOTE_CONNECTING || remote->stage == REMOTE_OVER)
        return;
    /* Word of a missing reply goes ahead of any requests. */
    if (remote->reply_missing)
        remote_report_missing_reply(remote);
    do {
        if (network_output_is_idle(output) && remote->stage == REMOTE_OPEN)
            load_output(remote, clock_now_ns());
        /* A broken connection is left for the receiver to find, after its last replies. */
    } while (!network_output_is_idle(output) &&
             network_output_flush(output, &remote->socket, &remote->requests.ring) &&
             network_output_is_idle(output));

    remote->requests.position =
        output->position < output->end ? output->position : request_sender_settled(&remote->sender);
    queue_release(&remote->requests);
    (void)watch_socket(remote, network_output_is_idle(output) ? EPOLLIN : EPOLLIN | EPOLLOUT);
}

void remote_serve(struct remote *remote)
{
    if (remote->stage == REMOTE_CONNECTING) {
        finish_connecting(remote);
    } else if (remote->stage != REMOTE_OVER) {
        remote_receive(remote);
        if (remote->datagrams == DATAGRAMS_OPEN)
            remote_receive_datagrams(remote);
    }
    remote_send(remote);
}

bool remote_is_silent(const struct remote *remote, uint64_t now_ns, uint64_t silence_ns)
{
    return remote->doubted_ns != 0 &&
           now_ns >= remote->doubted_ns + silence_ns + 2 * remote->round_trip_ns;
}

static void ping_if_due(struct remote *remote, uint64_t now_ns, bool watched)
{
    const struct config *config = remote->config;
    uint64_t every_ns =
        watched ? min_u64(config->timeout_ns / 4, PING_WATCHED_NS) : PING_STANDBY_NS;
    if (remote->ping_unanswered || now_ns < max_u64(remote->pinged_ns, remote->pulse_ns) + every_ns)
        return;
    remote->ping_wanted = remote->ping_unanswered = true;
    /* Time for which the caller was away, and nobody asked, does not count against the member. */
    if (remote->doubted_ns == 0 || now_ns > remote->pinged_ns + every_ns + AWAY_NS)
        remote->doubted_ns = now_ns;
    remote->pinged_ns = now_ns;
}

void remote_tend(struct remote *remote, uint64_t now_ns, bool watched)
{
    uint64_t patience_ns = remote->config->timeout_ns + GIVE_UP_NS;
    if (remote->stage == REMOTE_CONNECTING) {
        if (now_ns >= remote->dialled_ns + CONNECT_NS)
            connect_next(remote, ETIMEDOUT);
    } else if (remote->stage != REMOTE_OPEN) {
        if (now_ns >= remote->dialled_ns + patience_ns)
            remote_fail(remote, "no answer");
    } else if (remote->ping_unanswered && now_ns >= remote->pinged_ns + patience_ns) {
        remote_fail(remote, "it has stopped responding");
    } else {
        ping_if_due(remote, now_ns, watched || remote->doubted_ns != 0);
        remote_send(remote);
        remote_inspect_device(remote, now_ns);
    }
}
