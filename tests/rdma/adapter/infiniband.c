/*
 * An InfiniBand host with two active ports. Only the second leads to the other hosts, and only in
 * its second partition; in the first it is a limited member. What is sent otherwise is lost. A
 * host's LID is the end of its IPv4 address, which is how Soft-RoCE finds it.
 *
 * Its interface passes for IPoIB's on that port and partition. As in
 * drivers/infiniband/ulp/ipoib/ipoib_main.c, ipoib_parent_init() puts the port's GID at byte 4 of
 * the link address, and ipoib_ndo_init() the key at byte 8 of the broadcast address.
 */
#include <endian.h>
#include <errno.h>
#include <ifaddrs.h>
#include <net/if_arp.h>
#include <netinet/in.h>
#include <netpacket/packet.h>
#include <pthread.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "tests/rdma/adapter/layer.h"

#define INTERFACE "eth0"
#define OTHER_SUBNET_LID 0x4000
#define NOBODY 0xfffffe /* a queue pair's number */
#define SOFT_ROCE_GIDS 8

static const uint16_t pkeys[] = {0x7fff, 0x8001, 0, 0};

static uint8_t own_address[4];
static __typeof__(((struct verbs_context *)0)->query_port) soft_roce_query_port;

static void find_own_address(void)
{
    struct ifaddrs *all = NULL;
    if (REAL(getifaddrs)(&all) != 0)
        return;
    for (const struct ifaddrs *each = all; each != NULL; each = each->ifa_next) {
        if (each->ifa_addr != NULL && each->ifa_addr->sa_family == AF_INET &&
            strcmp(each->ifa_name, INTERFACE) == 0 && own_address[0] == 0)
            memcpy(own_address, &((struct sockaddr_in *)each->ifa_addr)->sin_addr, 4);
    }
    freeifaddrs(all);
}

static uint16_t lid_of(uint32_t port)
{
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, find_own_address);
    return (uint16_t)(own_address[2] << 8 | own_address[3]) |
           (port == INFINIBAND_PORT ? 0 : OTHER_SUBNET_LID);
}

/* Both subnets have the default prefix. */
static union ibv_gid gid_of(uint32_t port)
{
    return (union ibv_gid){
        .global = {htobe64(0xfe80ULL << 48), htobe64(0x0002c90300000000ULL | lid_of(port))}};
}

static struct ibv_gid_entry entry_of(uint32_t port)
{
    return (struct ibv_gid_entry){
        .gid = gid_of(port), .port_num = port, .gid_type = IBV_GID_TYPE_IB};
}

static int query_port(struct ibv_context *context, uint8_t port, struct ibv_port_attr *state,
                      size_t bytes)
{
    count(CALL_COMMAND, "ibv_query_port");
    int cause = soft_roce_query_port(context, 1, state, bytes);
    state->link_layer = IBV_LINK_LAYER_INFINIBAND;
    state->lid = lid_of(port);
    state->flags = 0;
    const char *flap = getenv("BATON_LAB_FLAP");
    if (port == 1 && flap != NULL && access(flap, F_OK) == 0)
        state->state = IBV_PORT_DOWN;
    state->gid_tbl_len = 1;
    return port >= 1 && port <= INFINIBAND_PORT ? cause : EINVAL;
}

void infiniband_open(struct ibv_context *context)
{
    struct verbs_context *whole = verbs_get_ctx(context);
    soft_roce_query_port = whole->query_port;
    whole->query_port = query_port;
}

/* NOLINTBEGIN(clang-diagnostic-reserved-identifier): rdma-core's names */
EXPORTED ssize_t _ibv_query_gid_table(struct ibv_context *context, struct ibv_gid_entry *entries,
                                      size_t max_entries, uint32_t flags, size_t entry_size)
{
    ssize_t found = REAL(_ibv_query_gid_table)(context, entries, max_entries, flags, entry_size);
    if (!has(INFINIBAND) || found < 0)
        return found;
    for (uint32_t port = 1; port <= INFINIBAND_PORT; port++)
        entries[port - 1] = entry_of(port);
    return INFINIBAND_PORT;
}

EXPORTED int _ibv_query_gid_ex(struct ibv_context *context, uint32_t port_num, uint32_t gid_index,
                               struct ibv_gid_entry *entry, uint32_t flags, size_t entry_size)
{
    if (!has(INFINIBAND))
        return REAL(_ibv_query_gid_ex)(context, port_num, gid_index, entry, flags, entry_size);
    *entry = entry_of(port_num);
    return gid_index == 0 ? 0 : ENODATA;
}
/* NOLINTEND(clang-diagnostic-reserved-identifier) */

EXPORTED int ibv_query_pkey(struct ibv_context *context, uint8_t port_num, int index, __be16 *pkey)
{
    if (!has(INFINIBAND))
        return REAL(ibv_query_pkey)(context, port_num, index, pkey);
    if ((size_t)index >= sizeof pkeys / sizeof *pkeys)
        return -1;
    *pkey = htobe16(pkeys[index]);
    return 0;
}

static uint8_t soft_roce_gid_index(struct ibv_context *context)
{
    struct ibv_gid_entry entry;
    for (uint8_t index = 0; index < SOFT_ROCE_GIDS; index++)
        if (REAL(_ibv_query_gid_ex)(context, 1, index, &entry, 0, sizeof entry) == 0 &&
            memcmp(&entry.gid.raw[12], own_address, sizeof own_address) == 0)
            return index;
    return 0;
}

void infiniband_lower_address(struct ibv_context *context, struct ibv_ah_attr *address)
{
    uint16_t lid = address->dlid & (uint16_t)~OTHER_SUBNET_LID;
    *address = (struct ibv_ah_attr){
        .grh = {.dgid.raw = {[10] = 0xff,
                             0xff,
                             own_address[0],
                             own_address[1],
                             (uint8_t)(lid >> 8),
                             (uint8_t)lid},
                .sgid_index = soft_roce_gid_index(context),
                .hop_limit = 64},
        .is_global = 1,
        .port_num = 1,
    };
}

void infiniband_raise_address(struct ibv_ah_attr *address)
{
    const uint8_t *gid = address->grh.dgid.raw;
    *address = (struct ibv_ah_attr){.dlid = (uint16_t)(gid[14] << 8 | gid[15]),
                                    .port_num = INFINIBAND_PORT};
}

void infiniband_lower_change(struct ibv_qp *qp, struct ibv_qp_attr *change, int mask)
{
    bool is_connecting = (mask & IBV_QP_AV) != 0;
    uint8_t port = is_connecting ? change->ah_attr.port_num : change->port_num;
    if (port != INFINIBAND_PORT || change->pkey_index != INFINIBAND_PKEY_INDEX) {
        change->dest_qp_num = NOBODY;
        change->qkey ^= 1;
    }
    change->port_num = 1;
    change->pkey_index = 0;
    if (is_connecting)
        infiniband_lower_address(qp->context, &change->ah_attr);
}

EXPORTED int ibv_init_ah_from_wc(struct ibv_context *context, uint8_t port_num, struct ibv_wc *wc,
                                 struct ibv_grh *grh, struct ibv_ah_attr *ah_attr)
{
    if (!has(INFINIBAND))
        return REAL(ibv_init_ah_from_wc)(context, port_num, wc, grh, ah_attr);
    /* Soft-RoCE leaves the IPv4 header at the end, and the sender's address is 8 bytes from that.
     */
    memcpy(&ah_attr->grh.dgid.raw[12], (const uint8_t *)(grh + 1) - 8, 4);
    infiniband_raise_address(ah_attr);
    return 0;
}

union link_address {
    struct sockaddr any;
    struct sockaddr_ll link;
    uint8_t bytes[offsetof(struct sockaddr_ll, sll_addr) + 24];
};

static union link_address own_link;
static union link_address broadcast_link;

static void make_link_addresses(void)
{
    own_link.link = broadcast_link.link = (struct sockaddr_ll){
        .sll_family = AF_PACKET, .sll_hatype = ARPHRD_INFINIBAND, .sll_halen = 20};
    size_t start = offsetof(struct sockaddr_ll, sll_addr);
    union ibv_gid gid = gid_of(INFINIBAND_PORT);
    __be16 pkey = htobe16(pkeys[INFINIBAND_PKEY_INDEX]);
    memcpy(&own_link.bytes[start + 4], gid.raw, sizeof gid);
    memcpy(&broadcast_link.bytes[start + 8], &pkey, sizeof pkey);
}

EXPORTED int getifaddrs(struct ifaddrs **ifap)
{
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    int status = REAL(getifaddrs)(ifap);
    if (status != 0 || !has(INFINIBAND))
        return status;
    pthread_once(&once, make_link_addresses);
    for (struct ifaddrs *each = *ifap; each != NULL; each = each->ifa_next) {
        if (each->ifa_addr != NULL && each->ifa_addr->sa_family == AF_PACKET &&
            strcmp(each->ifa_name, INTERFACE) == 0) {
            each->ifa_addr = &own_link.any;
            each->ifa_broadaddr = &broadcast_link.any;
        }
    }
    return 0;
}
