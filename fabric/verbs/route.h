/* Finds the device, port and GID that belong to an address of this host. */
#ifndef BATON_FABRIC_VERBS_ROUTE_H
#define BATON_FABRIC_VERBS_ROUTE_H

#include <infiniband/verbs.h>
#include <stdbool.h>
#include <sys/socket.h>

#include "common/base/error.h"
#include "common/config/config.h"

struct verbs_route {
    char device[IBV_SYSFS_NAME_MAX];
    uint8_t port;
    uint8_t gid_index;
    union ibv_gid gid;
    enum ibv_gid_type type;
    uint16_t lid;
    enum ibv_mtu mtu; /* the port's, or less if [verbs] says so */
    bool aside;       /* RoCE, from another address than the one that the member is listed by */
    bool by_gid;      /* else packets are addressed by LID alone */
};

/*
 * GID tables change as links and addresses come and go, so a route is good for one connect.
 * `likely` is an open device, or NULL. If it has the address, no other device is opened.
 */
int verbs_route_find(struct verbs_route *route, const struct sockaddr_storage *address,
                     const struct config_verbs *overrides, struct ibv_context *likely,
                     struct error *error);

/*
 * For a client that reaches a member from `own`. [verbs] describes the members' hosts, so its
 * device is merely `preferred`, and the member's GID says which InfiniBand subnet will do.
 */
bool verbs_route_find_toward(struct verbs_route *route, const struct sockaddr_storage *own,
                             const uint8_t *peer_gid, const char *preferred);

/* NULL, with errno set, if that fails. */
struct ibv_context *verbs_device_open(const char *name);

/* In sysfs, which a container may hide. One that was and is no more is being removed. */
bool verbs_device_is_listed(const struct ibv_context *context);

/* "RoCE v2", "RoCE v1" or "InfiniBand". */
const char *verbs_route_kind(enum ibv_gid_type type);

static inline unsigned verbs_mtu_bytes(enum ibv_mtu mtu)
{
    return 128U << mtu;
}

#endif
