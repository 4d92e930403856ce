/* The host's RDMA devices, the memory that they lock, and the revoke proof on those in use. */
#include <arpa/inet.h>
#include <infiniband/verbs.h>
#include <net/if.h>
#include <string.h>
#include <sys/resource.h>

#include "cli/doctor/checks.h"
#include "common/base/text.h"
#include "common/config/address.h"
#include "fabric/memlock.h"
#include "fabric/proof.h"

#define LIST_BYTES 1024

static void add_gid(char list[LIST_BYTES], const struct ibv_gid_entry *entry)
{
    struct in6_addr gid;
    memcpy(&gid, entry->gid.raw, sizeof gid);
    char address[INET6_ADDRSTRLEN];
    bool v4 = IN6_IS_ADDR_V4MAPPED(&gid);
    inet_ntop(v4 ? AF_INET : AF_INET6, &gid.s6_addr[v4 ? 12 : 0], address, sizeof address);
    text_append(list, LIST_BYTES, "; GID %u is %s", entry->gid_index, address);
    if (entry->gid_type != IBV_GID_TYPE_IB)
        text_append(list, LIST_BYTES, " (RoCE v%d)",
                    entry->gid_type == IBV_GID_TYPE_ROCE_V2 ? 2 : 1);
    char interface[IF_NAMESIZE];
    if (if_indextoname(entry->ndev_ifindex, interface) != NULL)
        text_append(list, LIST_BYTES, " on %s", interface);
}

static void check_port(struct topic topic, struct ibv_context *context, uint8_t number, bool needed)
{
    const char *name = ibv_get_device_name(context->device);
    struct ibv_port_attr port = {0};
    if (ibv_query_port(context, number, &port) != 0 || port.state != IBV_PORT_ACTIVE) {
        if (needed)
            finding_warning(
                topic,
                "if Baton is to use it: check the cable, bring its interface up, and on "
                "InfiniBand run a subnet manager",
                "%s port %u is not active", name, number);
        else
            finding_ok(topic, "%s port %u is not active, and not needed", name, number);
        return;
    }
    char list[LIST_BYTES] = "";
    if (port.link_layer != IBV_LINK_LAYER_ETHERNET)
        text_append(list, sizeof list, ", LID %u", port.lid);
    for (int index = 0; index < port.gid_tbl_len; index++) {
        struct ibv_gid_entry entry;
        if (ibv_query_gid_ex(context, number, (uint32_t)index, &entry, 0) == 0)
            add_gid(list, &entry);
    }
    const char *ethernet =
        context->device->transport_type == IBV_TRANSPORT_IWARP ? "iWARP" : "Ethernet";
    finding_ok(topic, "%s port %u is active: %s, MTU %u%s", name, number,
               port.link_layer == IBV_LINK_LAYER_ETHERNET ? ethernet : "InfiniBand",
               128U << port.active_mtu, list);
}

static void check_device(struct topic topic, struct ibv_device *device, bool needed)
{
    const char *name = ibv_get_device_name(device);
    struct ibv_context *context = ibv_open_device(device);
    struct ibv_device_attr attributes;
    if (context != NULL && ibv_query_device(context, &attributes) == 0) {
        for (unsigned port = 1; port <= attributes.phys_port_cnt; port++)
            check_port(topic, context, (uint8_t)port, needed);
    } else if (needed) {
        finding_warning(topic,
                        "let this user read and write the files in /dev/infiniband; a container "
                        "must be given them",
                        "%s cannot be opened", name);
    } else {
        finding_ok(topic, "%s cannot be opened, and is not needed", name);
    }
    if (context != NULL)
        ibv_close_device(context);
}

void check_devices(const struct doctor *doctor)
{
    struct topic topic = {"device", NO_MEMBER};
    const struct config *config = &doctor->config;
    int count = 0;
    struct ibv_device **devices = ibv_get_device_list(&count);
    if (devices == NULL)
        count = 0;
    for (int i = 0; i < count; i++)
        check_device(topic, devices[i], memlock_needed(config, doctor->feed_bytes) > 0);
    if (devices != NULL)
        ibv_free_device_list(devices);
    if (count > 0)
        return;
    if (config->fabric == FABRIC_VERBS)
        finding_failure(topic,
                        "install ibverbs-providers and load the adapter's driver; without an "
                        "adapter, set `fabric = ofi` under [cluster] on every host",
                        "this host has no RDMA device, and fabric = verbs needs one");
    else
        finding_ok(topic, "no RDMA device, which fabric = %s can do without",
                   config_fabric_name(config->fabric));
}

void check_memlock(const struct doctor *doctor)
{
    struct topic topic = {"memlock", NO_MEMBER};
    uint64_t needed = memlock_needed(&doctor->config, doctor->feed_bytes);
    uint64_t limit = memlock_limit();
    struct error error;
    if (needed == 0)
        finding_ok(topic, "this fabric locks no memory");
    else if (memlock_check(needed, &error) != 0)
        finding_failure(topic, MEMLOCK_REMEDY, "%s", error.text);
    else if (limit == RLIM_INFINITY || needed > limit)
        finding_ok(topic, "a member needs up to %s, and this user has no limit",
                   amount_of_bytes(needed).text);
    else
        finding_ok(topic, "a member needs up to %s, and the limit is %s",
                   amount_of_bytes(needed).text, amount_of_bytes(limit).text);
}

static void prove_revoke(const struct doctor *doctor, const struct local_member *local)
{
    struct topic topic = {"revoke", local->index};
    const struct config *config = &doctor->config;
    char folder[PATH_MAX];
    struct error text;
    if (!make_scratch_folder(folder, local)) {
        error_system(&text, "cannot make a scratch folder in runtime_dir or /dev/shm");
        finding_failure(topic, "run this as batond's user", "%s", text.text);
        return;
    }
    const char *remedy = device_prove(config, &local->address, folder, doctor->feed_bytes, &text);
    if (remedy == NULL)
        finding_ok(topic, "%s", text.text);
    else
        finding_failure(topic, remedy, "%s", text.text);
}

/* Members with one address share a device. */
static bool is_first_at_address(const struct doctor *doctor, size_t which)
{
    for (size_t i = 0; i < which; i++)
        if (address_same_host((const struct sockaddr *)&doctor->locals[i].address,
                              (const struct sockaddr *)&doctor->locals[which].address))
            return false;
    return true;
}

void check_revoke(const struct doctor *doctor)
{
    for (size_t i = 0; i < doctor->local_count; i++)
        if (is_first_at_address(doctor, i))
            prove_revoke(doctor, &doctor->locals[i]);
}
