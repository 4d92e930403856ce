#include "fabric/verbs/exchange.h"

#include <errno.h>
#include <string.h>

static int answer_hello(struct verbs_link *link, const struct fabric_options *options,
                        struct error *error)
{
    const struct verbs_hello *hello = &link->hello;
    if (hello->port.mtu < IBV_MTU_256 || hello->port.type > IBV_GID_TYPE_ROCE_V2)
        return error_set(error, "the peer's RDMA port is of an unknown kind");
    if (hello->port.type != link->path.local.type)
        return error_set(error, "this end uses %s, and the peer %s: check [verbs] on both",
                         verbs_route_kind(link->path.local.type),
                         verbs_route_kind(hello->port.type));

    link->path.remote = hello->port;
    link->control.beacon = hello->beacon;
    errno = verbs_pair_connect(&link->control.pair, &link->path, hello->control,
                               IBV_ACCESS_REMOTE_READ);
    if (errno != 0)
        return error_system(error, "%s cannot reach the peer's RDMA port from GID %u",
                            link->path.local.device, link->path.local.gid_index);

    link->state = VERBS_LINK_WAITING;
    struct verbs_header ready = verbs_header_of(VERBS_WIRE_READY);
    options->send_setup(options->context, link->peer, &ready, sizeof ready);
    return 0;
}

void verbs_exchange_begin(struct verbs_link *link, const struct fabric_options *options)
{
    const struct verbs_route *route = &link->path.local;
    const struct ibv_mr *beacon = link->adapter->beacon;
    struct verbs_hello hello = {
        .header = verbs_header_of(VERBS_WIRE_HELLO),
        .port = {.lid = route->lid, .type = (uint8_t)route->type, .mtu = (uint8_t)route->mtu},
        .control = link->control.pair.end,
        .beacon = {.address = (uintptr_t)beacon->addr, .key = beacon->rkey},
    };
    memcpy(hello.port.gid, route->gid.raw, sizeof hello.port.gid);
    link->state = VERBS_LINK_GREETING;
    options->send_setup(options->context, link->peer, &hello, sizeof hello);

    struct error error;
    if (link->has_hello && answer_hello(link, options, &error) != 0)
        verbs_link_fail(link, error.text);
}

static int receive(struct verbs_link *link, const struct fabric_options *options, const void *bytes,
                   size_t length, struct error *error)
{
    struct verbs_header header;
    if (length < sizeof header)
        return error_set(error, "the peer's set-up message is too short");
    memcpy(&header, bytes, sizeof header);
    if (header.version != VERBS_WIRE_VERSION)
        return error_set(error, "the peer's verbs fabric speaks version %u, and this one %d",
                         header.version, VERBS_WIRE_VERSION);

    if (header.kind == VERBS_WIRE_HELLO && length >= sizeof link->hello && !link->has_hello) {
        memcpy(&link->hello, bytes, sizeof link->hello);
        link->has_hello = true;
        return link->state == VERBS_LINK_GREETING ? answer_hello(link, options, error) : 0;
    }
    if (header.kind == VERBS_WIRE_READY && link->state == VERBS_LINK_WAITING) {
        link->state = VERBS_LINK_PROVING;
        verbs_control_read(&link->control, BEACON_FILE_BYTES);
        return 0;
    }
    return error_set(error, "the peer's set-up message is malformed or out of turn");
}

void verbs_exchange_receive(struct verbs_link *link, const struct fabric_options *options,
                            const void *bytes, size_t length)
{
    struct error error;
    if (receive(link, options, bytes, length, &error) != 0)
        verbs_link_fail(link, error.text);
}
