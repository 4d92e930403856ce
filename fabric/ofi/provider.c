#include "fabric/ofi/provider.h"

#include <dlfcn.h>
#include <rdma/fi_eq.h>
#include <sodium.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/epoll.h>
#include <sys/resource.h>

#include "fabric/open.h"

#define OFI_API_VERSION FI_VERSION(1, 11)
#define LIBRARY_FILE "libfabric.so.1"

struct ofi_library ofi_library;

static int find(void *handle, const char *name, void *function, struct error *error)
{
    void *symbol = dlsym(handle, name);
    if (symbol == NULL)
        return error_set(error, LIBRARY_FILE " has no %s: reinstall libfabric", name);
    memcpy(function, &symbol, sizeof symbol);
    return 0;
}

/* The first query starts every provider, which is slow and reads the environment. */
static void start_providers(void)
{
    struct fi_info *list;
    if (ofi_library.getinfo(OFI_API_VERSION, NULL, NULL, FI_PROV_ATTR_ONLY, NULL, &list) == 0)
        ofi_library.freeinfo(list);
}

int ofi_fabric_load(struct error *error)
{
    if (ofi_library.getinfo != NULL)
        return 0;
    /* A library that libfabric links would otherwise take over SIGTERM, SIGSEGV and others. */
    if (setenv("IPATH_NO_BACKTRACE", "1", 1) != 0)
        return error_system(error, "cannot set IPATH_NO_BACKTRACE");
    /* A cached key would outlive its revoke, and give more rights than were asked for. */
    if (setenv("FI_MR_CACHE_MAX_COUNT", "0", 1) != 0 ||
        setenv("FI_MR_CACHE_MONITOR", "disabled", 1) != 0)
        return error_system(error, "cannot turn off libfabric's cache of keys");
    void *handle = dlopen(LIBRARY_FILE, RTLD_NOW | RTLD_LOCAL);
    if (handle == NULL)
        return error_set(error,
                         "`fabric = ofi` needs libfabric, which cannot be loaded (%s): install "
                         "it, on Debian and Ubuntu as the package libfabric1",
                         dlerror());

    struct ofi_library found;
    if (find(handle, "fi_getinfo", &found.getinfo, error) != 0 ||
        find(handle, "fi_dupinfo", &found.dupinfo, error) != 0 ||
        find(handle, "fi_freeinfo", &found.freeinfo, error) != 0 ||
        find(handle, "fi_fabric", &found.fabric, error) != 0 ||
        find(handle, "fi_strerror", &found.strerror, error) != 0 ||
        find(handle, "fi_version", &found.version, error) != 0)
        return -1;
    ofi_library = found;
    start_providers();
    return 0;
}

int ofi_check(long result, const char *action, struct error *error)
{
    if (result == 0)
        return 0;
    return error_set(error, "cannot %s: %s", action, ofi_library.strerror((int)-result));
}

static void state_needs(struct fi_info *hints, uint64_t completion)
{
    hints->caps = FI_MSG | FI_RMA;
    hints->ep_attr->type = FI_EP_MSG;
    hints->domain_attr->threading = FI_THREAD_DOMAIN;
    hints->domain_attr->resource_mgmt = FI_RM_ENABLED;
    hints->domain_attr->mr_mode = FI_MR_LOCAL | FI_MR_VIRT_ADDR | FI_MR_ALLOCATED | FI_MR_PROV_KEY;
    hints->tx_attr->op_flags = completion;
    hints->tx_attr->msg_order = FI_ORDER_SAS | FI_ORDER_RMA_WAW;
    hints->tx_attr->size = OFI_WRITE_QUEUE;
    hints->rx_attr->msg_order = FI_ORDER_SAS;
    hints->rx_attr->size = OFI_MESSAGE_WINDOW;
}

/* Some providers ignore the hint, and offer whichever domain has the address. */
static int pick_domain(struct fi_info **info, const struct fi_info *offers, const char *domain)
{
    for (const struct fi_info *offer = offers; offer != NULL; offer = offer->next) {
        const char *name = offer->domain_attr->name;
        if (domain[0] == '\0' || (name != NULL && strcmp(name, domain) == 0)) {
            *info = ofi_library.dupinfo(offer);
            return *info != NULL ? 0 : -FI_ENOMEM;
        }
    }
    return -FI_ENODATA;
}

static int ask_for_provider(struct fi_info **info, struct config_ofi config,
                            struct sockaddr_storage source, uint64_t completion)
{
    struct fi_info *hints = ofi_library.dupinfo(NULL);
    if (hints == NULL)
        return -FI_ENOMEM;
    state_needs(hints, completion);
    hints->addr_format = source.ss_family == AF_INET ? FI_SOCKADDR_IN : FI_SOCKADDR_IN6;
    hints->src_addr = &source;
    hints->src_addrlen = ofi_address_length(&source);
    hints->fabric_attr->prov_name = config.provider;
    hints->domain_attr->name = config.domain[0] != '\0' ? config.domain : NULL;
    struct fi_info *offers;
    int result = ofi_library.getinfo(OFI_API_VERSION, NULL, NULL, 0, hints, &offers);
    if (result == 0) {
        result = pick_domain(info, offers, config.domain);
        ofi_library.freeinfo(offers);
    }

    /* These were lent, and are not libfabric's to free. */
    hints->src_addr = NULL;
    hints->fabric_attr->prov_name = NULL;
    hints->domain_attr->name = NULL;
    ofi_library.freeinfo(hints);
    return result;
}

/*
 * The verbs provider promises only that a write was transmitted. On the reliable connections of
 * InfiniBand and RoCE that is the target device's acknowledgement, which is enough for point 1.
 */
static int check_acknowledges(const struct fi_info *info, struct error *error)
{
    if (info->ep_attr->protocol == FI_PROTO_RDMA_CM_IB_RC)
        return 0;
    return error_set(error,
                     "libfabric's provider \"%s\" on %s%s may report a write complete before it "
                     "has landed: under [ofi], choose `provider = tcp`",
                     info->fabric_attr->prov_name, info->domain_attr->name,
                     info->ep_attr->protocol == FI_PROTO_IWARP ? ", an iWARP device," : "");
}

static int choose(struct ofi_provider *provider, const struct config_ofi *config,
                  const struct sockaddr_storage *address, struct error *error)
{
    struct sockaddr_storage source = address_with_port(address, 0);
    provider->landed = FI_DELIVERY_COMPLETE;
    int result = ask_for_provider(&provider->info, *config, source, provider->landed);
    if (result == -FI_ENODATA) {
        provider->landed = FI_TRANSMIT_COMPLETE;
        result = ask_for_provider(&provider->info, *config, source, provider->landed);
        if (result == 0)
            return check_acknowledges(provider->info, error);
    }
    if (result != -FI_ENODATA)
        return ofi_check(result, "ask libfabric for a provider", error);

    char text[ADDRESS_TEXT_BYTES];
    address_format((const struct sockaddr *)&source, text, sizeof text);
    return error_set(error,
                     "libfabric has no provider \"%s\"%s%s at %s with connected endpoints and "
                     "ordered writes: under [ofi], choose from what "
                     "`fi_info -t FI_EP_MSG -c FI_RMA` lists",
                     config->provider, config->domain[0] != '\0' ? " with the domain " : "",
                     config->domain, text);
}

static int watch(struct fid *queue, int epoll_fd, struct error *error)
{
    int fd = -1;
    if (ofi_check(fi_control(queue, FI_GETWAIT, &fd), "get a queue's descriptor", error) != 0)
        return -1;
    if (epoll_ctl(epoll_fd, EPOLL_CTL_ADD, fd, &(struct epoll_event){.events = EPOLLIN}) != 0)
        return error_system(error, "cannot watch a queue's descriptor");
    return 0;
}

static int open_queues(struct ofi_provider *provider, int epoll_fd, struct error *error)
{
    struct fi_eq_attr events = {.wait_obj = FI_WAIT_FD};
    struct fi_cq_attr completions = {
        .size = (size_t)OFI_COMPLETIONS, .format = FI_CQ_FORMAT_MSG, .wait_obj = FI_WAIT_FD};
    if (ofi_check(fi_eq_open(provider->fabric, &events, &provider->events, NULL),
                  "open an event queue", error) != 0 ||
        ofi_check(fi_cq_open(provider->domain, &completions, &provider->completions, NULL),
                  "open a completion queue", error) != 0 ||
        watch(&provider->events->fid, epoll_fd, error) != 0)
        return -1;
    return watch(&provider->completions->fid, epoll_fd, error);
}

int ofi_provider_open(struct ofi_provider *provider, const struct config_ofi *config,
                      const struct sockaddr_storage *address, int epoll_fd, struct error *error)
{
    if (choose(provider, config, address, error) != 0 ||
        ofi_check(ofi_library.fabric(provider->info->fabric_attr, &provider->fabric, NULL),
                  "open the provider's fabric", error) != 0 ||
        ofi_check(fi_domain(provider->fabric, provider->info, &provider->domain, NULL),
                  "open the provider's domain", error) != 0)
        return -1;
    return open_queues(provider, epoll_fd, error);
}

void ofi_provider_close(struct ofi_provider *provider)
{
    if (provider->completions != NULL)
        fi_close(&provider->completions->fid);
    if (provider->events != NULL)
        fi_close(&provider->events->fid);
    if (provider->domain != NULL)
        fi_close(&provider->domain->fid);
    if (provider->fabric != NULL)
        fi_close(&provider->fabric->fid);
    if (provider->info != NULL)
        ofi_library.freeinfo(provider->info);
}

/* A device pins what it registers, and a low limit on that shows as a lack of memory. */
static int explain_refusal(int result, size_t length, struct error *error)
{
    struct rlimit limit;
    if (result != -FI_ENOMEM || getrlimit(RLIMIT_MEMLOCK, &limit) != 0 ||
        limit.rlim_cur == RLIM_INFINITY)
        return ofi_check(result, "register memory", error);
    return error_set(error,
                     "cannot register %zu more bytes, and the memlock limit is %ju bytes: raise it "
                     "to twice ring_size and 32 MiB more, with `ulimit -l` or LimitMEMLOCK",
                     length, (uintmax_t)limit.rlim_cur);
}

int ofi_memory_register(struct ofi_memory *memory, const struct ofi_provider *provider,
                        const void *bytes, size_t length, uint64_t access, struct error *error)
{
    const struct fi_domain_attr *domain = provider->info->domain_attr;
    uint64_t key = 0;
    struct fid_mr *registration;
    randombytes_buf(&key, min_u64(domain->mr_key_size, sizeof key));
    int result = fi_mr_reg(provider->domain, bytes, length, access, 0, key, 0, &registration, NULL);
    if (result != 0)
        return explain_refusal(result, length, error);
    *memory = (struct ofi_memory){
        .registration = registration,
        .bytes = bytes,
        .length = length,
        .descriptor = fi_mr_desc(registration),
        .target = {.address = (domain->mr_mode & FI_MR_VIRT_ADDR) != 0 ? (uintptr_t)bytes : 0,
                   .key = fi_mr_key(registration),
                   .bytes = length},
    };
    return 0;
}

void ofi_memory_release(struct ofi_memory *memory)
{
    if (memory->registration != NULL)
        fi_close(&memory->registration->fid);
    *memory = (struct ofi_memory){0};
}

static_assert(sizeof(void *) == sizeof(uint64_t), "a label fits an operation's context");

bool ofi_connection_check(struct ofi_connection *connection, long result)
{
    if (connection->failure == 0)
        connection->failure = (int)labs(result);
    return connection->failure == 0;
}

void ofi_connection_open(struct ofi_connection *connection, struct ofi_provider *provider,
                         struct fi_info *info)
{
    assert(connection->endpoint == NULL);
    *connection =
        (struct ofi_connection){.number = ++provider->connections_made, .landed = provider->landed};
    struct fid_ep *endpoint;
    if (!ofi_connection_check(connection, fi_endpoint(provider->domain, info, &endpoint, NULL)))
        return;
    connection->endpoint = endpoint;
    int result = fi_ep_bind(endpoint, &provider->events->fid, 0);
    if (result == 0)
        result = fi_ep_bind(endpoint, &provider->completions->fid, FI_TRANSMIT | FI_RECV);
    ofi_connection_check(connection, result == 0 ? fi_enable(endpoint) : result);
}

void ofi_connection_close(struct ofi_connection *connection)
{
    int result = connection->endpoint != NULL ? fi_close(&connection->endpoint->fid) : 0;
    if (result != 0) {
        (void)fprintf(stderr, "cannot close a libfabric endpoint, so its writes may go on: %s\n",
                      ofi_library.strerror(-result));
        abort();
    }
    *connection = (struct ofi_connection){0};
}

struct ofi_connection ofi_connection_take(struct ofi_connection *place)
{
    struct ofi_connection taken = *place;
    *place = (struct ofi_connection){0};
    return taken;
}

const char *ofi_connection_why(const struct ofi_connection *connection)
{
    /* What was posted is cancelled when the other end closes, whichever is reported first. */
    if (connection->failure == FI_ECANCELED || connection->failure == FI_ESHUTDOWN ||
        connection->failure == FI_ENOTCONN)
        return "the connection was closed";
    return ofi_library.strerror(connection->failure);
}
