#include "fabric/verbs/exchange.h"

#include <errno.h>
#include <string.h>

#include "common/base/text.h"

union message {
    struct verbs_header header;
    struct verbs_hello hello;
    struct verbs_invitation invitation;
    struct verbs_no_call no_call;
};

static bool is_caller(const struct verbs_link *link)
{
    return link->local->options.self < link->peer;
}

static bool may_use_tcp(const struct verbs_link *link)
{
    return (link->methods & link->hello.methods & VERBS_BY_TCP) != 0;
}

static void prove_if_ready(struct verbs_link *link)
{
    if (link->state != VERBS_LINK_WAITING || !link->peer_ready)
        return;
    verbs_call_close(&link->call);
    link->state = VERBS_LINK_PROVING;
    verbs_control_read(&link->control, link->hello.proof, VERBS_PROOF_BYTES);
}

static int connect_control(struct verbs_link *link, struct error *error)
{
    errno = verbs_pair_connect(&link->control.pair, &link->path, link->hello.control,
                               IBV_ACCESS_REMOTE_READ);
    if (errno != 0)
        return error_system(error, "%s cannot reach the peer's RDMA port from GID %u",
                            link->path.local.device, link->path.local.gid_index);
    link->state = VERBS_LINK_WAITING;
    verbs_link_signal(link, VERBS_WIRE_READY);
    prove_if_ready(link);
    return 0;
}

/* Only on hearing from the peer, so that on RoCE its Ethernet address is known. */
static int get_ready(struct verbs_link *link, struct error *error)
{
    if (link->by_manager && !link->call.has_course)
        return error_set(error, "rdma_cm: the peer's call was lost");
    verbs_path_settle(&link->path, &link->hello.port, link->by_manager ? &link->call.record : NULL);
    if (link->by_manager || (!link->path.local.aside && link->hello.port.aside == 0))
        return connect_control(link, error);
    link->state = VERBS_LINK_RESOLVING;
    return verbs_resolver_start(&link->resolver, &link->path, link->local->epoll_fd, error);
}

static int finish_resolving(struct verbs_link *link, struct error *error)
{
    int cause = verbs_resolver_result(&link->resolver);
    if (cause == EINPROGRESS)
        return 0;
    verbs_resolver_cancel(&link->resolver, link->local->epoll_fd);
    if (cause != 0)
        return error_set(error, "%s cannot find the peer's Ethernet address from GID %u: %s",
                         link->path.local.device, link->path.local.gid_index, strerror(cause));
    return connect_control(link, error);
}

static int give_up_call(struct verbs_link *link, const char *why, struct error *error)
{
    verbs_call_close(&link->call);
    link->by_manager = false;
    return may_use_tcp(link) ? 0 : error_set(error, "rdma_cm: %s", why);
}

/* The caller alone decides that a call has failed, so that the two ends cannot disagree. */
static void lose_call(struct verbs_link *link, const char *why)
{
    if (link->state != VERBS_LINK_CALLING || !is_caller(link)) {
        verbs_call_close(&link->call);
        return;
    }
    struct verbs_no_call message = {.header = verbs_header_of(VERBS_WIRE_NO_CALL)};
    text_append(message.why, sizeof message.why, "%s", why);
    verbs_link_tell(link, &message, sizeof message);
    struct error error;
    if (give_up_call(link, why, &error) != 0)
        verbs_link_fail(link, error.text);
}

static int check_hello(const struct verbs_link *link, struct error *error)
{
    const struct verbs_hello *hello = &link->hello;
    if (hello->port.mtu < IBV_MTU_256 || hello->port.type > IBV_GID_TYPE_ROCE_V2 ||
        hello->receive_depth < VERBS_MIN_RECEIVE_DEPTH)
        return error_set(error, "the peer's RDMA port is of an unknown kind");
    if (hello->port.type != link->path.local.type)
        return error_set(error, "this end uses %s, and the peer %s: check [verbs] on both",
                         verbs_route_kind(link->path.local.type),
                         verbs_route_kind(hello->port.type));
    if ((link->methods & hello->methods) != 0)
        return 0;
    if (link->methods == VERBS_BY_MANAGER)
        return error_set(error, "this end has `connect = rdma_cm`, which the peer cannot use: %s",
                         hello->no_manager);
    return error_set(error, "the peer has `connect = rdma_cm`, which this end cannot use: %s",
                     link->local->no_manager.text);
}

static int answer_hello(struct verbs_link *link, struct error *error)
{
    if (check_hello(link, error) != 0)
        return -1;
    verbs_control_meet(&link->control, &link->hello);
    link->by_manager = (link->methods & link->hello.methods & VERBS_BY_MANAGER) != 0;
    if (!link->by_manager)
        return get_ready(link, error);

    link->state = VERBS_LINK_CALLING;
    link->call.own_pair_number = link->control.pair.end.number;
    link->call.peer_pair_number = link->hello.control.number;
    if (is_caller(link))
        return 0;
    if (verbs_call_invite(&link->call, &link->local->manager, error) != 0)
        return -1;
    verbs_link_tell(link, &link->call.invitation, sizeof link->call.invitation);
    return 0;
}

void verbs_exchange_begin(struct verbs_link *link)
{
    const struct verbs_local *local = link->local;
    const struct verbs_route *route = &link->path.local;
    const struct verbs_adapter *adapter = &local->adapter;
    link->methods = verbs_local_methods(local);
    struct verbs_hello hello = {
        .header = verbs_header_of(VERBS_WIRE_HELLO),
        .port = {.lid = route->lid, .type = (uint8_t)route->type, .mtu = (uint8_t)route->mtu},
        .control = link->control.pair.end,
        .beacon = {.address = (uintptr_t)adapter->beacon->addr, .key = adapter->beacon->rkey},
        .proof = {.address = (uintptr_t)adapter->proof->addr, .key = adapter->proof->rkey},
        .receive_depth = adapter->sizes.receive_depth,
        .methods = link->methods,
    };
    hello.port.aside = route->aside;
    memcpy(hello.port.gid, route->gid.raw, sizeof hello.port.gid);
    text_append(hello.no_manager, sizeof hello.no_manager, "%s", local->no_manager.text);
    link->state = VERBS_LINK_GREETING;
    verbs_link_tell(link, &hello, sizeof hello);

    struct error error;
    if (link->has_hello && answer_hello(link, &error) != 0)
        verbs_link_fail(link, error.text);
}

/* A peer's words go to the log. */
static const char *tame(char words[VERBS_WORDS_BYTES])
{
    words[VERBS_WORDS_BYTES - 1] = '\0';
    for (char *letter = words; *letter != '\0'; letter++)
        if (*letter < ' ' || *letter > '~')
            *letter = '.';
    return words;
}

static int take_hello(struct verbs_link *link, const struct verbs_hello *hello, struct error *error)
{
    link->hello = *hello;
    link->has_hello = true;
    tame(link->hello.no_manager);
    return link->state == VERBS_LINK_GREETING ? answer_hello(link, error) : 0;
}

static void take_invitation(struct verbs_link *link, const struct verbs_invitation *invitation)
{
    struct error error;
    link->call.invitation = *invitation;
    if (verbs_call_dial(&link->call, &link->local->manager, &error) != 0)
        lose_call(link, error.text);
}

static int take_ready(struct verbs_link *link, struct error *error)
{
    link->peer_ready = true;
    if (link->state == VERBS_LINK_CALLING)
        return get_ready(link, error);
    prove_if_ready(link);
    return 0;
}

static int take(struct verbs_link *link, union message *message, size_t length, struct error *error)
{
    bool calling = link->state == VERBS_LINK_CALLING;
    unsigned kind = message->header.kind;
    if (kind == VERBS_WIRE_HELLO && length >= sizeof message->hello && !link->has_hello)
        return take_hello(link, &message->hello, error);
    if (kind == VERBS_WIRE_INVITATION && length >= sizeof message->invitation && calling &&
        is_caller(link) && link->by_manager && link->call.id == NULL) {
        take_invitation(link, &message->invitation);
        return 0;
    }
    if (kind == VERBS_WIRE_NO_CALL && length >= sizeof message->no_call && calling &&
        !is_caller(link))
        return give_up_call(link, tame(message->no_call.why), error) ? -1 : get_ready(link, error);
    if (kind == VERBS_WIRE_READY && !link->peer_ready &&
        (calling || link->state == VERBS_LINK_RESOLVING || link->state == VERBS_LINK_WAITING))
        return take_ready(link, error);
    if (kind == VERBS_WIRE_PROVED && link->state == VERBS_LINK_PROVING && !link->peer_proved) {
        link->peer_proved = true;
        return 0;
    }
    return error_set(error, "the peer's set-up message is malformed or out of turn");
}

static int receive(struct verbs_link *link, const void *bytes, size_t length, struct error *error)
{
    union message message;
    if (length < sizeof message.header)
        return error_set(error, "the peer's set-up message is too short");
    memcpy(&message, bytes, min_u64(length, sizeof message));
    if (message.header.version != VERBS_WIRE_VERSION)
        return error_set(error, "the peer's verbs fabric speaks version %u, and this one %d",
                         message.header.version, VERBS_WIRE_VERSION);
    return take(link, &message, length, error);
}

void verbs_exchange_receive(struct verbs_link *link, const void *bytes, size_t length)
{
    struct error error;
    if (receive(link, bytes, length, &error) != 0)
        verbs_link_fail(link, error.text);
}

void verbs_exchange_hear(struct verbs_link *link, const struct verbs_cm_event *cm_event)
{
    struct error error;
    if (verbs_call_advance(&link->call, cm_event, &error) != 0)
        lose_call(link, error.text);
    else if (cm_event->kind == RDMA_CM_EVENT_CONNECT_RESPONSE && get_ready(link, &error) != 0)
        verbs_link_fail(link, error.text);
}

void verbs_exchange_check(struct verbs_link *link, uint64_t now_ns)
{
    struct error error;
    if (verbs_call_check(&link->call, now_ns, &error) != 0)
        lose_call(link, error.text);
    else if (link->state == VERBS_LINK_RESOLVING && finish_resolving(link, &error) != 0)
        verbs_link_fail(link, error.text);
}
