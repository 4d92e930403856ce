#include "fabric/verbs/route.h"

#include <errno.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "common/base/text.h"
#include "common/config/address.h"

#define MAX_GIDS (UINT16_MAX / sizeof(struct ibv_gid_entry)) /* the kernel takes no more */
#define WITHOUT_RDMA "On hosts without RDMA, set `fabric = ofi` under [cluster]"

/* How well a GID suits the member, from worst to best. */
enum fit {
    FIT_NONE,
    FIT_INFINIBAND, /* its GIDs say nothing of addresses, so it will do only if it is alone */
    FIT_NAMED,      /* not the member's address, but on the device that [verbs] names */
    FIT_NAMED_V2,
    FIT_NAMED_V2_ROUTABLE,
    FIT_ADDRESS_V1,
    FIT_ADDRESS_V2,
};

struct search {
    struct in6_addr address; /* as a RoCE GID spells it */
    const struct config_verbs *overrides;
    const uint8_t *peer_gid; /* if not NULL, an InfiniBand port must be in its subnet */
    const char *preferred;   /* if not NULL, the device that wins a tie */
    struct ibv_gid_entry *table;

    struct verbs_route best;
    enum fit fit;
    int infiniband_ports;
    char passed_over[512]; /* for the user: each device that was seen, and what it lacks */
};

const char *verbs_route_kind(enum ibv_gid_type type)
{
    if (type == IBV_GID_TYPE_IB)
        return "InfiniBand";
    return type == IBV_GID_TYPE_ROCE_V2 ? "RoCE v2" : "RoCE v1";
}

static struct in6_addr as_gid(const struct sockaddr_storage *address)
{
    struct sockaddr_in6 ipv6 = {0};
    address_as_ipv6((const struct sockaddr *)address, &ipv6);
    return ipv6.sin6_addr;
}

static void pass_over(struct search *search, struct ibv_device *device, const char *reason)
{
    text_append(search->passed_over, sizeof search->passed_over, "%s%s %s",
                search->passed_over[0] != '\0' ? "; " : "", ibv_get_device_name(device), reason);
}

static bool is_in_peers_subnet(const struct search *search, const union ibv_gid *gid)
{
    return search->peer_gid == NULL ||
           memcmp(gid->raw, search->peer_gid, sizeof gid->global.subnet_prefix) == 0;
}

static enum fit fit_of(const struct search *search, const struct ibv_gid_entry *entry)
{
    const struct config_verbs *overrides = search->overrides;
    if (entry->gid_index > UINT8_MAX ||
        (overrides->port >= 0 && entry->port_num != (uint32_t)overrides->port) ||
        (overrides->gid_index >= 0 && entry->gid_index != (uint32_t)overrides->gid_index))
        return FIT_NONE;
    if (entry->gid_type == IBV_GID_TYPE_IB) {
        bool chosen = entry->gid_index == 0 || overrides->gid_index >= 0;
        return chosen && is_in_peers_subnet(search, &entry->gid) ? FIT_INFINIBAND : FIT_NONE;
    }

    bool v2 = entry->gid_type == IBV_GID_TYPE_ROCE_V2;
    struct in6_addr gid;
    memcpy(&gid, entry->gid.raw, sizeof gid);
    if (IN6_ARE_ADDR_EQUAL(&gid, &search->address))
        return v2 ? FIT_ADDRESS_V2 : FIT_ADDRESS_V1;
    if (overrides->device[0] == '\0' && overrides->gid_index < 0)
        return FIT_NONE;
    if (!v2)
        return FIT_NAMED;
    bool same_family = IN6_IS_ADDR_V4MAPPED(&gid) == IN6_IS_ADDR_V4MAPPED(&search->address);
    return same_family && !IN6_IS_ADDR_LINKLOCAL(&gid) ? FIT_NAMED_V2_ROUTABLE : FIT_NAMED_V2;
}

/* Gives false if the GID's port is down. */
static bool consider_gid(struct search *search, struct ibv_context *context,
                         const struct ibv_gid_entry *entry, enum fit fit)
{
    struct ibv_port_attr port;
    if (ibv_query_port(context, (uint8_t)entry->port_num, &port) != 0 ||
        port.state != IBV_PORT_ACTIVE)
        return false;
    if (fit == FIT_INFINIBAND)
        search->infiniband_ports++;
    const char *name = ibv_get_device_name(context->device);
    bool preferred = search->preferred != NULL && strcmp(name, search->preferred) == 0;
    if (fit < search->fit || (fit == search->fit && !preferred))
        return true;

    search->fit = fit;
    search->best = (struct verbs_route){
        .port = (uint8_t)entry->port_num,
        .gid_index = (uint8_t)entry->gid_index,
        .gid = entry->gid,
        .type = entry->gid_type,
        .lid = port.lid,
        .mtu = port.active_mtu,
        .aside = entry->gid_type != IBV_GID_TYPE_IB && fit < FIT_ADDRESS_V1,
        .by_gid = entry->gid_type != IBV_GID_TYPE_IB || (port.flags & IBV_QPF_GRH_REQUIRED) != 0,
    };
    (void)snprintf(search->best.device, sizeof search->best.device, "%s", name);
    return true;
}

static void search_gids(struct search *search, struct ibv_context *context)
{
    ssize_t count = ibv_query_gid_table(context, search->table, MAX_GIDS, 0);
    const char *lack = count < 0 ? "does not show its GID table" : "has no matching GID";
    for (ssize_t i = 0; i < count; i++) {
        enum fit fit = fit_of(search, &search->table[i]);
        if (fit != FIT_NONE && !consider_gid(search, context, &search->table[i], fit))
            lack = "has its port down";
    }
    pass_over(search, context->device, lack);
}

/* Why the device is out of the question, or NULL. */
static const char *objection(const struct search *search, struct ibv_device *device)
{
    const char *wanted = search->overrides->device;
    if (wanted[0] != '\0' && strcmp(wanted, ibv_get_device_name(device)) != 0)
        return "is not the device named under [verbs]";
    if (device->transport_type == IBV_TRANSPORT_IWARP)
        return "is an iWARP device, which may report a write complete before it has landed";
    if (device->transport_type != IBV_TRANSPORT_IB)
        return "has no reliable connected queue pairs";
    return NULL;
}

static void search_device(struct search *search, struct ibv_device *device)
{
    const char *reason = objection(search, device);
    if (reason != NULL) {
        pass_over(search, device, reason);
        return;
    }
    struct ibv_context *context = ibv_open_device(device);
    if (context == NULL) {
        pass_over(search, device, "cannot be opened: check the permissions in /dev/infiniband");
        return;
    }
    search_gids(search, context);
    ibv_close_device(context);
}

/* Gives the number of devices. */
static int search_devices(struct search *search)
{
    int count = 0;
    struct ibv_device **devices = ibv_get_device_list(&count);
    if (devices == NULL)
        return 0;
    for (int i = 0; i < count; i++)
        search_device(search, devices[i]);
    ibv_free_device_list(devices);
    return count;
}

static int search_host(struct search *search, struct error *error)
{
    if (search_devices(search) == 0)
        return error_set(error, "this host has no RDMA device, or lacks its driver (the package "
                                "ibverbs-providers). " WITHOUT_RDMA);

    char address[ADDRESS_TEXT_BYTES];
    struct sockaddr_in6 host = {.sin6_family = AF_INET6, .sin6_addr = search->address};
    address_format((const struct sockaddr *)&host, address, sizeof address);
    if (search->fit == FIT_NONE)
        return error_set(error,
                         "no usable RDMA device for %s: %s. List the adapter's own address, or "
                         "check device, port and gid_index under [verbs]. " WITHOUT_RDMA,
                         address, search->passed_over);
    if (search->fit == FIT_INFINIBAND && search->infiniband_ports > 1)
        return error_set(error,
                         "%d InfiniBand ports are active, and %s does not tell which to use: set "
                         "device and port under [verbs]",
                         search->infiniband_ports, address);
    return 0;
}

static int limit_mtu(struct verbs_route *route, int wanted, struct error *error)
{
    if (wanted > (int)verbs_mtu_bytes(route->mtu))
        return error_set(error, "%s cannot do mtu = %d: the MTU of port %u is %u", route->device,
                         wanted, route->port, verbs_mtu_bytes(route->mtu));
    while (wanted > 0 && route->mtu > IBV_MTU_256 && (int)verbs_mtu_bytes(route->mtu) > wanted)
        route->mtu--;
    return 0;
}

int verbs_route_find(struct verbs_route *route, const struct sockaddr_storage *address,
                     const struct config_verbs *overrides, struct ibv_context *likely,
                     struct error *error)
{
    const struct search start = {
        .address = as_gid(address),
        .overrides = overrides,
        .table = malloc(MAX_GIDS * sizeof *start.table),
    };
    if (start.table == NULL)
        return error_system(error, "cannot read GID tables");

    struct search search = start;
    int status = 0;
    if (likely != NULL)
        search_gids(&search, likely);
    if (search.fit < FIT_ADDRESS_V1) {
        search = start;
        status = search_host(&search, error);
    }
    free(start.table);
    if (status != 0 || limit_mtu(&search.best, overrides->mtu, error) != 0)
        return -1;
    *route = search.best;
    return 0;
}

bool verbs_route_find_toward(struct verbs_route *route, const struct sockaddr_storage *own,
                             const uint8_t *peer_gid, const char *preferred)
{
    /* On a host without devices, libibverbs is not even asked, since it may print warnings. */
    if (access("/dev/infiniband", X_OK) != 0)
        return false;
    struct search search = {
        .address = as_gid(own),
        .overrides = &(const struct config_verbs)CONFIG_VERBS_DEFAULTS,
        .peer_gid = peer_gid,
        .preferred = preferred,
        .table = malloc(MAX_GIDS * sizeof *search.table),
    };
    if (search.table != NULL)
        search_devices(&search);
    free(search.table);
    *route = search.best;
    return search.fit != FIT_NONE;
}

struct ibv_context *verbs_device_open(const char *name)
{
    struct ibv_device **devices = ibv_get_device_list(NULL);
    if (devices == NULL)
        return NULL;
    struct ibv_context *context = NULL;
    errno = ENODEV;
    for (size_t i = 0; devices[i] != NULL && context == NULL; i++)
        if (strcmp(ibv_get_device_name(devices[i]), name) == 0)
            context = ibv_open_device(devices[i]);
    int cause = errno;
    ibv_free_device_list(devices);
    errno = cause;
    return context;
}

bool verbs_device_is_listed(const struct ibv_context *context)
{
    return access(context->device->dev_path, F_OK) == 0;
}
