#include "fabric/verbs/local.h"

#include "fabric/verbs/pair.h"

int verbs_local_locate(struct verbs_local *local, bool *moved, struct error *error)
{
    const struct fabric_options *options = &local->options;
    uint8_t port = local->route.port;
    if (verbs_route_find(&local->route, &options->address, &options->verbs, local->adapter.context,
                         error) != 0)
        return -1;
    *moved = !verbs_adapter_is(&local->adapter, local->route.device) || local->route.port != port;
    return 0;
}

static int open_adapter(struct verbs_local *local, struct error *error)
{
    const struct config_verbs *settings = &local->options.verbs;
    if (verbs_adapter_open(&local->adapter, local->route.device, &local->memory, settings,
                           local->epoll_fd, error) != 0)
        return -1;
    if (verbs_pair_find_inline_size(&local->adapter, settings->inline_bytes, error) == 0)
        return 0;
    verbs_adapter_close(&local->adapter, local->epoll_fd);
    return -1;
}

static int open_manager(struct verbs_local *local, struct error *error)
{
    const struct fabric_options *options = &local->options;
    if (options->verbs.connect == CONNECT_TCP)
        return error_set(error, "it has `connect = tcp`");
    if (options->verbs.gid_index >= 0)
        return error_set(error, "gid_index is set, and rdma_cm chooses the GID itself");
    if (local->manager.channel != NULL)
        return 0;
    return verbs_manager_open(&local->manager, &options->address, &local->route, local->epoll_fd,
                              error);
}

int verbs_local_open(struct verbs_local *local, struct error *error)
{
    const struct config_verbs *settings = &local->options.verbs;
    if (local->adapter.context == NULL && open_adapter(local, error) != 0)
        return -1;
    local->no_manager.text[0] = '\0';
    if (open_manager(local, &local->no_manager) != 0 && settings->connect == CONNECT_RDMA_CM)
        return error_set(error, "`connect = rdma_cm` under [verbs] cannot be used: %s",
                         local->no_manager.text);
    return 0;
}

void verbs_local_close(struct verbs_local *local)
{
    verbs_manager_close(&local->manager, local->epoll_fd);
    verbs_adapter_close(&local->adapter, local->epoll_fd);
}

uint32_t verbs_local_methods(const struct verbs_local *local)
{
    return (local->manager.channel != NULL ? VERBS_BY_MANAGER : 0U) |
           (local->options.verbs.connect != CONNECT_RDMA_CM ? VERBS_BY_TCP : 0U);
}
