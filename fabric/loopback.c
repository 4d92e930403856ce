#include "fabric/loopback.h"

#include <errno.h>
#include <netinet/in.h>
#include <poll.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

#define NAP_MS 1 /* some fabrics have work to do at times that no descriptor announces */

static int other(int side)
{
    return side == LOOPBACK_OWNER ? LOOPBACK_WRITER : LOOPBACK_OWNER;
}

static void send_setup(void *context, int peer, const void *bytes, size_t length)
{
    (void)peer;
    struct loopback_end *end = context;
    if (end->setups_sent - end->setups_delivered == LOOPBACK_SETUPS) {
        error_set(&end->link_failure, "too many set-up messages at once");
        return;
    }
    struct loopback_setup *setup = &end->setups[end->setups_sent++ % LOOPBACK_SETUPS];
    setup->length = length;
    memcpy(setup->bytes, bytes, length);
}

static void clear_port(struct sockaddr_storage *address)
{
    if (address->ss_family == AF_INET6)
        ((struct sockaddr_in6 *)address)->sin6_port = 0;
    else
        ((struct sockaddr_in *)address)->sin_port = 0;
}

static int make_memory(struct loopback_end *end, int side, const char *parent, struct error *error)
{
    char ring[PATH_MAX];
    if (config_node_path(ring, parent, side, "ring", error) != 0 ||
        config_node_path(end->folder, parent, side, NULL, error) != 0)
        return -1;
    if (mkdir(end->folder, S_IRWXU) != 0 && errno != EEXIST)
        return error_system(error, "cannot make the folder %s", end->folder);
    unlink(ring); /* a killed process may have left it */
    if (region_open(&end->region, ring, LOOPBACK_RING_BYTES, error) != 0) {
        unlink(ring);
        return -1;
    }
    void *feed =
        mmap(NULL, LOOPBACK_RING_BYTES, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    if (feed == MAP_FAILED)
        return error_system(error, "cannot map a scratch buffer");
    end->feed = feed;
    return 0;
}

static int open_end(struct loopback_end *end, int side, fabric_opener *open,
                    const struct fabric_options *like, struct error *error)
{
    if (make_memory(end, side, like->folder, error) != 0)
        return -1;
    struct fabric_options options = *like;
    clear_port(&options.address);
    options.self = side;
    options.folder = end->folder;
    options.region = &end->region;
    options.feed = end->feed;
    options.feed_bytes = LOOPBACK_RING_BYTES;
    options.send_setup = send_setup;
    options.context = end;
    end->fabric = open(&options, error);
    return end->fabric != NULL ? 0 : -1;
}

struct loopback *loopback_open(fabric_opener *open, const struct fabric_options *like,
                               struct error *error)
{
    struct loopback *loopback = calloc(1, sizeof *loopback);
    if (loopback == NULL) {
        error_system(error, "cannot allocate two scratch ends");
        return NULL;
    }
    for (int side = 0; side < LOOPBACK_SIDES; side++) {
        if (open_end(&loopback->ends[side], side, open, like, error) != 0) {
            loopback_close(loopback);
            return NULL;
        }
    }
    for (int side = 0; side < LOOPBACK_SIDES; side++)
        loopback->ends[side].fabric->ops->connect(loopback->ends[side].fabric, other(side));
    return loopback;
}

static void note(struct loopback_end *end, const struct fabric_event *event)
{
    const char *why = event->why != NULL ? event->why : "no reason given";
    if (event->kind == FABRIC_LINK_UP) {
        end->linked = true;
    } else if (event->kind == FABRIC_LINK_DOWN) {
        error_set(&end->link_failure, "the link broke: %s", why);
    } else if (event->kind == FABRIC_MESSAGE) {
        end->has_message = true;
    } else if (event->kind == FABRIC_WRITTEN) {
        end->written = event->token;
    } else if (event->kind == FABRIC_WRITE_FAILED) {
        end->write_failed = true;
        error_set(&end->write_failure, "%s", why);
    }
}

/* Gives whether there was anything to do. */
static bool serve(struct loopback *loopback, int side)
{
    struct loopback_end *end = &loopback->ends[side];
    struct loopback_end *peer = &loopback->ends[other(side)];
    struct fabric *fabric = end->fabric;
    bool worked = peer->setups_delivered != peer->setups_sent;
    for (; peer->setups_delivered != peer->setups_sent; peer->setups_delivered++) {
        const struct loopback_setup *setup =
            &peer->setups[peer->setups_delivered % LOOPBACK_SETUPS];
        fabric->ops->setup(fabric, other(side), setup->bytes, setup->length);
    }
    struct fabric_event event;
    if (!fabric->ops->next(fabric, &event))
        return worked || end->setups_delivered != end->setups_sent;
    note(end, &event);
    return true;
}

static void nap(struct loopback *loopback)
{
    struct pollfd watched[LOOPBACK_SIDES];
    bool idle = true;
    for (int side = 0; side < LOOPBACK_SIDES; side++) {
        struct fabric *fabric = loopback->ends[side].fabric;
        watched[side] = (struct pollfd){.fd = fabric->fd, .events = POLLIN};
        idle = fabric->ops->rest(fabric) && idle;
    }
    if (idle)
        (void)poll(watched, LOOPBACK_SIDES, NAP_MS);
    for (int side = 0; side < LOOPBACK_SIDES; side++)
        loopback->ends[side].fabric->ops->wake(loopback->ends[side].fabric);
}

int loopback_turn(struct loopback *loopback, struct error *error)
{
    bool worked = false;
    for (int side = 0; side < LOOPBACK_SIDES; side++) {
        worked = serve(loopback, side) || worked;
        if (loopback->ends[side].link_failure.text[0] != '\0')
            return error_set(error, "%s", loopback->ends[side].link_failure.text);
    }
    if (!worked)
        nap(loopback);
    return 0;
}

static void remove_memory(struct loopback_end *end)
{
    if (end->feed != NULL)
        munmap(end->feed, LOOPBACK_RING_BYTES);
    if (end->region.keep != NULL)
        unlink(end->region.path);
    region_close(&end->region);
    if (end->folder[0] != '\0')
        rmdir(end->folder);
}

void loopback_close(struct loopback *loopback)
{
    for (int side = 0; side < LOOPBACK_SIDES; side++)
        if (loopback->ends[side].fabric != NULL)
            loopback->ends[side].fabric->ops->close(loopback->ends[side].fabric);
    for (int side = 0; side < LOOPBACK_SIDES; side++)
        remove_memory(&loopback->ends[side]);
    free(loopback);
}
