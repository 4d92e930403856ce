#include "net/relay.h"

#include <stdlib.h>
#include <unistd.h>

#include "common/base/bounds.h"
#include "net/buffer.h"

#define STEP_BYTES (16 * KIB)

/* One direction. More is read only once all has been passed on. */
struct flow {
    struct buffer held;
    bool has_ended;
};

struct relay {
    struct net_connection *client;
    struct net_connection *library; /* NULL once it has closed its end */
    struct flow request;
    struct flow reply;
    size_t held_bytes;
    bool is_lingering;
    void (*ended)(void *owner);
    void (*left)(void *owner); /* NULL unless that is still to be reported */
    void *owner;
};

static bool wants_input(const struct flow *flow)
{
    return flow->held.length == 0 && !flow->has_ended;
}

/* False if there was nothing. */
static bool take(struct flow *flow, struct net_connection *from)
{
    uint8_t bytes[STEP_BYTES];
    ssize_t length = socket_read(&from->socket, bytes, sizeof bytes, SOCKET_TAKE);
    if (length > 0)
        buffer_add(&flow->held, bytes, (size_t)length);
    flow->has_ended = length < 0;
    return length > 0;
}

/* False if it never can. */
static bool give(struct flow *flow, struct net_connection *to)
{
    struct buffer *held = &flow->held;
    if (held->length == 0 || held->failed)
        return !held->failed;
    ssize_t length =
        socket_write(&to->socket, &(struct iovec){buffer_bytes(held), held->length}, 1);
    if (length > 0)
        buffer_consume(held, (size_t)length);
    return length >= 0;
}

/* What it wrote before closing is no more than its socket holds. */
static void part_with_library(struct relay *relay)
{
    while (take(&relay->reply, relay->library))
        continue;
    relay->reply.has_ended = true;
    net_close(relay->library);
    relay->library = NULL;
}

static int events_for(const struct flow *from, const struct flow *to)
{
    return (wants_input(from) ? UV_READABLE : 0) | (to->held.length > 0 ? UV_WRITABLE : 0);
}

static void pass_on(struct relay *relay)
{
    if (relay->library != NULL &&
        (!give(&relay->request, relay->library) || relay->reply.has_ended))
        part_with_library(relay);
    if (relay->library == NULL)
        buffer_clear(&relay->request.held);
    bool is_sound = give(&relay->reply, relay->client);
    bool is_answered = relay->library == NULL && relay->reply.held.length == 0;
    if (is_sound && is_answered && !relay->is_lingering) {
        relay->is_lingering = true;
        net_linger(relay->client);
    }
    if (!is_sound || (is_answered && relay->request.has_ended)) {
        relay->ended(relay->owner);
        return;
    }
    net_watch(relay->client, events_for(&relay->request, &relay->reply) |
                                 (relay->left != NULL ? UV_DISCONNECT : 0));
    if (relay->library != NULL)
        net_watch(relay->library, events_for(&relay->reply, &relay->request));
}

static void on_client(void *owner, int events)
{
    struct relay *relay = owner;
    if ((events & UV_READABLE) != 0 && wants_input(&relay->request)) {
        take(&relay->request, relay->client);
        if (relay->request.has_ended && relay->library != NULL)
            socket_end_output(&relay->library->socket);
    }
    if (relay->left != NULL && (relay->request.has_ended || (events & UV_DISCONNECT) != 0)) {
        relay->left(relay->owner);
        relay->left = NULL;
    }
    pass_on(relay);
}

static void on_client_broken(void *owner, int cause)
{
    (void)cause;
    struct relay *relay = owner;
    relay->ended(relay->owner);
}

static void on_library(void *owner, int events)
{
    struct relay *relay = owner;
    if ((events & UV_READABLE) != 0 && wants_input(&relay->reply))
        take(&relay->reply, relay->library);
    pass_on(relay);
}

/* It has closed with some of the request unread. */
static void on_library_broken(void *owner, int cause)
{
    (void)cause;
    part_with_library(owner);
    pass_on(owner);
}

static bool make_pair(struct relay *relay, uv_loop_t *loop, int *fd)
{
    static const struct net_handlers handlers = {.ready = on_library, .broken = on_library_broken};
    int pair[2];
    if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0, pair) != 0)
        return false;
    relay->library = net_adopt(loop, (struct net_socket){.fd = pair[0]}, &handlers, relay);
    if (relay->library == NULL) {
        close(pair[1]);
        return false;
    }
    *fd = pair[1];
    return true;
}

struct relay *relay_open(uv_loop_t *loop, struct net_connection *client, int *fd,
                         void (*ended)(void *owner), void *owner)
{
    static const struct net_handlers handlers = {.ready = on_client, .broken = on_client_broken};
    struct relay *relay = malloc(sizeof *relay);
    if (relay != NULL) {
        struct flow empty = {.held.total = &relay->held_bytes};
        *relay = (struct relay){
            .client = client, .request = empty, .reply = empty, .ended = ended, .owner = owner};
    }
    if (relay == NULL || !make_pair(relay, loop, fd)) {
        free(relay);
        net_close(client);
        return NULL;
    }
    net_hand_over(client, &handlers, relay);
    net_watch(client, UV_READABLE);
    net_watch(relay->library, UV_READABLE);
    return relay;
}

void relay_report_leaving(struct relay *relay, void (*left)(void *owner))
{
    relay->left = left;
}

void relay_flush(struct relay *relay)
{
    while (give(&relay->reply, relay->client) && wants_input(&relay->reply) &&
           take(&relay->reply, relay->library))
        continue;
}

void relay_close(struct relay *relay)
{
    net_close(relay->client);
    if (relay->library != NULL)
        net_close(relay->library);
    buffer_clear(&relay->request.held);
    buffer_clear(&relay->reply.held);
    free(relay);
}
