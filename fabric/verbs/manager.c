#include "fabric/verbs/manager.h"

#include <errno.h>
#include <fcntl.h>
#include <poll.h>
#include <sodium.h>
#include <string.h>
#include <sys/epoll.h>
#include <unistd.h>

#include "common/base/clock.h"
#include "common/config/address.h"

#define BACKLOG (4 * MAX_MEMBERS)

#define RESOLVE_MS 2000

/* Reasons for a rejection, from the InfiniBand specification. */
#define REJECTED_NO_LISTENER 8
#define REJECTED_BY_PROGRAM 28

static struct verbs_address wire_address(const struct sockaddr_storage *address)
{
    struct sockaddr_in6 ipv6 = {0};
    address_as_ipv6((const struct sockaddr *)address, &ipv6);
    struct verbs_address result = {.port = ntohs(ipv6.sin6_port)};
    memcpy(result.host, &ipv6.sin6_addr, sizeof result.host);
    return result;
}

/* A link-local address is taken to be on the same interface as `own`. */
static struct sockaddr_storage socket_address(const struct verbs_address *address,
                                              const struct sockaddr_storage *own)
{
    struct sockaddr_storage result = {0};
    struct sockaddr_in6 v6 = {.sin6_family = AF_INET6, .sin6_port = htons(address->port)};
    memcpy(&v6.sin6_addr, address->host, sizeof v6.sin6_addr);
    if (IN6_IS_ADDR_V4MAPPED(&v6.sin6_addr)) {
        struct sockaddr_in v4 = {.sin_family = AF_INET, .sin_port = v6.sin6_port};
        memcpy(&v4.sin_addr, &address->host[12], sizeof v4.sin_addr);
        memcpy(&result, &v4, sizeof v4);
    } else {
        if (own->ss_family == AF_INET6)
            v6.sin6_scope_id = ((const struct sockaddr_in6 *)own)->sin6_scope_id;
        memcpy(&result, &v6, sizeof v6);
    }
    return result;
}

static int open_channel(struct verbs_manager *manager, int epoll_fd, struct error *error)
{
    manager->channel = rdma_create_event_channel();
    if (manager->channel == NULL)
        return error_system(error, "cannot open /dev/infiniband/rdma_cm (module rdma_ucm)");
    struct epoll_event readable = {.events = EPOLLIN};
    if (fcntl(manager->channel->fd, F_SETFL, O_NONBLOCK) != 0 ||
        epoll_ctl(epoll_fd, EPOLL_CTL_ADD, manager->channel->fd, &readable) != 0 ||
        rdma_create_id(manager->channel, &manager->listener, NULL, RDMA_PS_TCP) != 0)
        return error_system(error, "cannot set up the connection manager");
    return 0;
}

static bool is_on_route(const struct rdma_cm_id *id, const struct verbs_route *route)
{
    return id->verbs != NULL && id->port_num == route->port &&
           strcmp(ibv_get_device_name(id->verbs->device), route->device) == 0;
}

static int start_listening(struct verbs_manager *manager, const struct sockaddr_storage *member,
                           const struct verbs_route *route, struct error *error)
{
    struct verbs_address wanted = wire_address(member);
    if (wanted.port != 0)
        wanted.port += FABRIC_PORT_OFFSET;
    manager->address = socket_address(&wanted, member);
    struct sockaddr *address = (struct sockaddr *)&manager->address;
    char text[ADDRESS_TEXT_BYTES];
    address_format(address, text, sizeof text);

    int status = rdma_bind_addr(manager->listener, address);
    if (status == 0 ? !is_on_route(manager->listener, route)
                    : errno == ENODEV || errno == EADDRNOTAVAIL)
        return error_set(error, "%s is not on %s port %u", text, route->device, route->port);
    if (status != 0 || rdma_listen(manager->listener, BACKLOG) != 0)
        return error_system(error, "cannot listen on RDMA port %s", text);
    manager->address = manager->listener->route.addr.src_storage;
    return 0;
}

int verbs_manager_open(struct verbs_manager *manager, const struct sockaddr_storage *member,
                       const struct verbs_route *route, int epoll_fd, struct error *error)
{
    if (open_channel(manager, epoll_fd, error) == 0 &&
        start_listening(manager, member, route, error) == 0)
        return 0;
    verbs_manager_close(manager, epoll_fd);
    return -1;
}

void verbs_manager_close(struct verbs_manager *manager, int epoll_fd)
{
    if (manager->listener != NULL)
        rdma_destroy_id(manager->listener);
    if (manager->channel != NULL) {
        (void)epoll_ctl(epoll_fd, EPOLL_CTL_DEL, manager->channel->fd, NULL);
        rdma_destroy_event_channel(manager->channel);
    }
    *manager = (struct verbs_manager){0};
}

/*
 * librdmacm keeps a device open until it finds some other one in the host's list, and the removal
 * of a software device waits for that: for ever, if it was the only one. So its descriptors are
 * pointed at nothing, and are still there for the library to close.
 */
void verbs_manager_release_device(const struct verbs_manager *manager)
{
    int nothing = manager->listener != NULL ? open("/dev/null", O_RDWR | O_CLOEXEC) : -1;
    if (nothing < 0)
        return;
    (void)dup3(nothing, manager->listener->verbs->cmd_fd, O_CLOEXEC);
    (void)dup3(nothing, manager->listener->verbs->async_fd, O_CLOEXEC);
    close(nothing);
}

/* Asking librdmacm would allocate an event each time, and this runs after most sleeps. */
static bool has_event(const struct verbs_manager *manager)
{
    return manager->channel != NULL &&
           poll(&(struct pollfd){.fd = manager->channel->fd, .events = POLLIN}, 1, 0) == 1;
}

/* An event is acknowledged at once, since destroying an id waits for all of its events. */
bool verbs_manager_next(const struct verbs_manager *manager, struct verbs_cm_event *cm_event)
{
    struct rdma_cm_event *event = NULL;
    if (!has_event(manager) || rdma_get_cm_event(manager->channel, &event) != 0)
        return false;
    *cm_event =
        (struct verbs_cm_event){.kind = event->event, .id = event->id, .status = event->status};
    if (cm_event->kind == RDMA_CM_EVENT_CONNECT_REQUEST ||
        cm_event->kind == RDMA_CM_EVENT_CONNECT_RESPONSE) {
        const struct rdma_conn_param *offer = &event->param.conn;
        cm_event->pair_number = offer->qp_num;
        if (offer->private_data != NULL && offer->private_data_len >= sizeof cm_event->token)
            memcpy(&cm_event->token, offer->private_data, sizeof cm_event->token);
    }
    rdma_ack_cm_event(event);
    return true;
}

void verbs_call_invite(struct verbs_call *call, const struct verbs_manager *manager)
{
    randombytes_buf(&call->invitation, sizeof call->invitation);
    call->invitation.header = verbs_header_of(VERBS_WIRE_INVITATION);
    call->invitation.listener = wire_address(&manager->address);
    call->expected = true;
}

int verbs_call_dial(struct verbs_call *call, const struct verbs_manager *manager,
                    struct error *error)
{
    struct verbs_address own = wire_address(&manager->address);
    own.port = 0;
    struct sockaddr_storage from = socket_address(&own, &manager->address);
    struct sockaddr_storage to = socket_address(&call->invitation.listener, &from);
    if (rdma_create_id(manager->channel, &call->id, NULL, RDMA_PS_TCP) != 0 ||
        rdma_resolve_addr(call->id, (struct sockaddr *)&from, (struct sockaddr *)&to, RESOLVE_MS))
        return error_system(error, "cannot look for the peer's address");
    call->deadline_ns = clock_now_ns() + VERBS_CALL_PATIENCE_S * SECOND;
    return 0;
}

static bool is_from_peer(const struct verbs_call *call, const struct verbs_cm_event *cm_event,
                         const struct verbs_token *token)
{
    return sodium_memcmp(&cm_event->token, token, sizeof *token) == 0 &&
           cm_event->pair_number == call->peer_pair_number;
}

bool verbs_call_owns(const struct verbs_call *call, const struct verbs_cm_event *cm_event)
{
    if (cm_event->kind == RDMA_CM_EVENT_CONNECT_REQUEST)
        return call->expected && is_from_peer(call, cm_event, &call->invitation.request);
    return cm_event->id == call->id;
}

static struct rdma_conn_param offer(const struct verbs_call *call, const struct verbs_token *token)
{
    return (struct rdma_conn_param){
        .private_data = token,
        .private_data_len = sizeof *token,
        .responder_resources = 1,
        .initiator_depth = 1,
        .retry_count = VERBS_RETRIES,
        .rnr_retry_count = VERBS_RNR_RETRIES,
        .qp_num = call->own_pair_number,
    };
}

static int take_course(struct verbs_call *call, struct error *error)
{
    struct ibv_qp_attr bound = {.qp_state = IBV_QPS_INIT};
    struct ibv_qp_attr connected = {.qp_state = IBV_QPS_RTR};
    int mask = 0;
    if (rdma_init_qp_attr(call->id, &bound, &mask) != 0 ||
        rdma_init_qp_attr(call->id, &connected, &mask) != 0)
        return error_system(error, "cannot read the path to the peer");
    call->record =
        (struct verbs_path_record){connected.ah_attr, connected.path_mtu, bound.pkey_index};
    call->has_course = true;
    return 0;
}

static int send_request(struct verbs_call *call, struct error *error)
{
    struct rdma_conn_param request = offer(call, &call->invitation.request);
    return rdma_connect(call->id, &request) == 0 ? 0 : error_system(error, "cannot call the peer");
}

static int take_request(struct verbs_call *call, const struct verbs_cm_event *cm_event,
                        struct error *error)
{
    call->id = cm_event->id;
    call->expected = false;
    if (take_course(call, error) != 0)
        return -1;
    struct rdma_conn_param response = offer(call, &call->invitation.response);
    return rdma_accept(call->id, &response) == 0 ? 0 : error_system(error, "cannot accept a call");
}

static int take_response(struct verbs_call *call, const struct verbs_cm_event *cm_event,
                         struct error *error)
{
    if (!is_from_peer(call, cm_event, &call->invitation.response))
        return error_set(error, "the call was answered without the peer's token");
    if (take_course(call, error) != 0)
        return -1;
    call->deadline_ns = 0;
    return rdma_establish(call->id) == 0 ? 0 : error_system(error, "cannot confirm the call");
}

static int report_rejection(int reason, struct error *error)
{
    if (reason == REJECTED_NO_LISTENER)
        return error_set(error, "the call was rejected: nothing listens on the peer's RDMA port");
    if (reason == REJECTED_BY_PROGRAM)
        return error_set(error, "the call was rejected by the program on the peer's RDMA port");
    return error_set(error, "the call was rejected, for InfiniBand's reason %d", reason);
}

static int report(const char *what, int status, struct error *error)
{
    if (status < 0)
        return error_set(error, "%s: %s", what, strerror(-status));
    return error_set(error, "%s", what);
}

int verbs_call_advance(struct verbs_call *call, const struct verbs_cm_event *cm_event,
                       struct error *error)
{
    switch (cm_event->kind) {
    case RDMA_CM_EVENT_ADDR_RESOLVED:
        if (rdma_resolve_route(call->id, RESOLVE_MS) != 0)
            return error_system(error, "cannot look for a route to the peer");
        return 0;
    case RDMA_CM_EVENT_ROUTE_RESOLVED:
        return send_request(call, error);
    case RDMA_CM_EVENT_CONNECT_REQUEST:
        return take_request(call, cm_event, error);
    case RDMA_CM_EVENT_CONNECT_RESPONSE:
        return take_response(call, cm_event, error);
    case RDMA_CM_EVENT_ADDR_ERROR:
        return report("the peer's address was not found", cm_event->status, error);
    case RDMA_CM_EVENT_ROUTE_ERROR:
        return report("no route to the peer was found", cm_event->status, error);
    case RDMA_CM_EVENT_CONNECT_ERROR:
        return report("the call could not be completed", cm_event->status, error);
    case RDMA_CM_EVENT_UNREACHABLE:
        return report("the peer is unreachable", cm_event->status, error);
    case RDMA_CM_EVENT_REJECTED:
        return report_rejection(cm_event->status, error);
    case RDMA_CM_EVENT_DISCONNECTED:
    case RDMA_CM_EVENT_TIMEWAIT_EXIT:
        return error_set(error, "the peer hung up");
    case RDMA_CM_EVENT_ESTABLISHED:    /* the caller also says so over the set-up channel */
    case RDMA_CM_EVENT_DEVICE_REMOVAL: /* these two end every link, and never come to a call */
    case RDMA_CM_EVENT_ADDR_CHANGE:
    case RDMA_CM_EVENT_MULTICAST_JOIN:
    case RDMA_CM_EVENT_MULTICAST_ERROR:
    default:
        return 0;
    }
}

void verbs_call_close(struct verbs_call *call)
{
    if (call->id != NULL)
        rdma_destroy_id(call->id);
    *call = (struct verbs_call){0};
}
