#include "fabric/verbs/manager.h"

#include <errno.h>
#include <fcntl.h>
#include <poll.h>
#include <string.h>
#include <sys/epoll.h>
#include <unistd.h>

#include "common/config/address.h"

#define BACKLOG (4 * MAX_MEMBERS)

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
    struct verbs_address wanted = verbs_address_of(member);
    if (wanted.port != 0)
        wanted.port += FABRIC_PORT_OFFSET;
    manager->address = verbs_address_for_socket(&wanted, member);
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

void verbs_manager_refuse(struct rdma_cm_id *request)
{
    (void)rdma_reject(request, NULL, 0);
    rdma_destroy_id(request);
}

struct verbs_address verbs_manager_address(const struct verbs_manager *manager)
{
    return verbs_address_of(&manager->address);
}
