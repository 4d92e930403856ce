#include "fabric/shm/link.h"

#include <fcntl.h>
#include <stdio.h>
#include <sys/mman.h>
#include <unistd.h>

#include "common/base/invariant.h"

static_assert(sizeof(struct hello) <= FABRIC_SETUP_BYTES, "a hello fits the set-up channel");

void shm_link_init(struct link *link, int peer)
{
    *link = (struct link){.peer = peer, .bell = -1};
}

static void send_setup(const struct link *link, const struct shm_local *local, const void *bytes,
                       size_t length)
{
    local->options.send_setup(local->options.context, link->peer, bytes, length);
}

static void remove_inbox_name(const struct link *link, const struct shm_local *local)
{
    char path[PATH_MAX];
    inbox_path(path, local->folder, link->peer);
    unlink(path);
}

static int open_peer_files(struct link *link, int self)
{
    const struct hello *hello = &link->hello;
    char path[PATH_MAX];

    beacon_path(path, hello->folder);
    link->beacon = peer_file_map(path, O_RDONLY, BEACON_FILE_BYTES, &link->error);
    if (!link->beacon)
        return -1;
    bell_path(path, hello->folder);
    link->bell = bell_open(path, &link->error);
    if (link->bell < 0 || target_map(&link->target, hello->ring_path, &link->error) < 0)
        return -1;

    /*
     * Last, as proof of the rest: a restarted peer removes its old inboxes before it makes a new
     * beacon, so with the right inbox we also have the crash mark of the run that sent the hello.
     */
    inbox_path(path, hello->folder, self);
    return inbox_attach(&link->outbox, path, hello->inbox_id, &link->error);
}

static int attach(struct link *link, const struct shm_local *local)
{
    if (open_peer_files(link, local->options.self) < 0)
        return error_set(&link->error, "%s; on the shm fabric all members share a host and a user",
                         link->error.text);
    if (watcher_start(&link->watcher, link->beacon, local->bell, &link->error) < 0)
        return -1;

    link->state = LINK_ATTACHED;
    struct setup_header ready = {SHM_VERSION, SETUP_READY};
    send_setup(link, local, &ready, sizeof ready);
    return 0;
}

static int greet(struct link *link, const struct shm_local *local, uint64_t id)
{
    char path[PATH_MAX];
    inbox_path(path, local->folder, link->peer);
    if (inbox_create(&link->inbox, path, id, &link->error) < 0)
        return -1;

    struct hello hello = {.header = {SHM_VERSION, SETUP_HELLO}, .inbox_id = id};
    (void)snprintf(hello.folder, sizeof hello.folder, "%s", local->folder);
    (void)snprintf(hello.ring_path, sizeof hello.ring_path, "%s", local->options.region->path);
    link->state = LINK_GREETING;
    send_setup(link, local, &hello, sizeof hello);
    return link->greeted ? attach(link, local) : 0;
}

void shm_link_connect(struct link *link, struct shm_local *local)
{
    if (link->state == LINK_IDLE && greet(link, local, shm_local_fresh_id(local)) < 0)
        link->state = LINK_BROKEN;
}

static bool is_absolute_path(const char *text, size_t size)
{
    return text[0] == '/' && memchr(text, '\0', size) != NULL;
}

static int take_hello(struct link *link, const struct shm_local *local, const void *bytes)
{
    struct hello *hello = &link->hello;
    memcpy(hello, bytes, sizeof *hello);
    if (!is_absolute_path(hello->folder, sizeof hello->folder) ||
        !is_absolute_path(hello->ring_path, sizeof hello->ring_path))
        return error_set(&link->error, "the peer's hello has a malformed path");
    link->greeted = true;
    return link->state == LINK_GREETING ? attach(link, local) : 0;
}

static int take_setup(struct link *link, const struct shm_local *local, const void *bytes,
                      size_t length)
{
    struct setup_header header;
    if (length < sizeof header)
        return error_set(&link->error, "the peer's set-up message is too short");
    memcpy(&header, bytes, sizeof header);
    if (header.version != SHM_VERSION)
        return error_set(&link->error, "the peer speaks version %u of the shm fabric, and we %d",
                         header.version, SHM_VERSION);

    if (header.kind == SETUP_HELLO && length == sizeof(struct hello) && !link->greeted)
        return take_hello(link, local, bytes);
    if (header.kind != SETUP_READY || link->state != LINK_ATTACHED)
        return error_set(&link->error, "the peer's set-up message is malformed or out of turn");
    remove_inbox_name(link, local);
    link->state = LINK_UP;
    return 0;
}

void shm_link_setup(struct link *link, const struct shm_local *local, const void *bytes,
                    size_t length)
{
    if (link->state != LINK_BROKEN && take_setup(link, local, bytes, length) < 0)
        link->state = LINK_BROKEN;
}

void shm_link_announce_move(struct link *link)
{
    if (link->inbox.file)
        atomic_fetch_add_explicit(&link->inbox.file->ring_moves, 1, memory_order_release);
}

void shm_link_follow_move(struct link *link)
{
    uint32_t moves = atomic_load_explicit(&link->outbox.file->ring_moves, memory_order_acquire);
    if (moves == link->ring_moves)
        return;
    link->ring_moves = moves;
    if (target_map(&link->target, link->hello.ring_path, &link->error) < 0)
        link->state = LINK_BROKEN;
}

void shm_link_close(struct link *link, const struct shm_local *local)
{
    watcher_stop(&link->watcher);
    inbox_close(&link->outbox);
    target_unmap(&link->target);
    if (link->bell >= 0)
        close(link->bell);
    if (link->beacon)
        munmap((void *)link->beacon, BEACON_FILE_BYTES);
    if (link->inbox.file)
        remove_inbox_name(link, local);
    inbox_close(&link->inbox);
    shm_link_init(link, link->peer);
}
