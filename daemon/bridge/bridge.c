#include "daemon/bridge/bridge.h"

#include <stdlib.h>
#include <unistd.h>

struct bridge {
    uv_loop_t *loop;
    const struct place *place;
    struct greeter *greeter;
};

struct bridge *bridge_open(uv_loop_t *loop, const struct place *place, struct greeter *greeter,
                           struct error *error)
{
    struct bridge *bridge = calloc(1, sizeof *bridge);
    if (bridge == NULL) {
        error_system(error, "cannot serve clients on other hosts");
        return NULL;
    }
    *bridge = (struct bridge){.loop = loop, .place = place, .greeter = greeter};
    return bridge;
}

void bridge_close(struct bridge *bridge)
{
    free(bridge);
}

void bridge_adopt(struct bridge *bridge, int fd)
{
    (void)bridge;
    close(fd);
}
