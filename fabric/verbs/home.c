#include "fabric/verbs/home.h"

int verbs_home_locate(struct verbs_home *home, bool *moved, struct error *error)
{
    const struct fabric_options *options = &home->options;
    uint8_t port = home->route.port;
    if (verbs_route_find(&home->route, &options->address, &options->verbs, home->adapter.context,
                         error) != 0)
        return -1;
    *moved = !verbs_adapter_is(&home->adapter, home->route.device) || home->route.port != port;
    return 0;
}

static int open_manager(struct verbs_home *home, struct error *error)
{
    const struct fabric_options *options = &home->options;
    if (options->verbs.connect == CONNECT_TCP)
        return error_set(error, "it has `connect = tcp`");
    if (options->verbs.gid_index >= 0)
        return error_set(error, "gid_index is set, and rdma_cm chooses the GID itself");
    if (home->manager.channel != NULL)
        return 0;
    return verbs_manager_open(&home->manager, &options->address, &home->route, home->epoll_fd,
                              error);
}

int verbs_home_open(struct verbs_home *home, struct error *error)
{
    const struct config_verbs *settings = &home->options.verbs;
    if (home->adapter.context == NULL &&
        verbs_adapter_open(&home->adapter, home->route.device, &home->memory, settings,
                           home->epoll_fd, error) != 0)
        return -1;
    home->no_manager.text[0] = '\0';
    if (open_manager(home, &home->no_manager) != 0 && settings->connect == CONNECT_RDMA_CM)
        return error_set(error, "`connect = rdma_cm` under [verbs] cannot be used: %s",
                         home->no_manager.text);
    return 0;
}

void verbs_home_close(struct verbs_home *home)
{
    verbs_manager_close(&home->manager, home->epoll_fd);
    verbs_adapter_close(&home->adapter, home->epoll_fd);
}

uint32_t verbs_home_methods(const struct verbs_home *home)
{
    return (home->manager.channel != NULL ? VERBS_BY_MANAGER : 0U) |
           (home->options.verbs.connect != CONNECT_RDMA_CM ? VERBS_BY_TCP : 0U);
}
