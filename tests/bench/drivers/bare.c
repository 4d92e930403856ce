/*
 * What this machine can do with no log in the way, one operation at a time. kind= is one of:
 *
 *   shm      a round trip between two spinning processes
 *   tcp      a round trip on loopback; with spin=1 neither end sleeps
 *   sync     a write into a file that has its blocks already, and fdatasync, in folder=PATH
 *   log      a write at the end of a file, and fdatasync, in folder=PATH
 *   copies   the copies that three members on shm make of an entry, with files in folder=PATH
 */
#include <fcntl.h>
#include <netinet/in.h>
#include <netinet/tcp.h>
#include <stdatomic.h>
#include <stdio.h>
#include <sys/mman.h>
#include <sys/socket.h>
#include <unistd.h>

#include "tests/bench/drivers/wire.h"

#define MEMBERS 3
#define RING_BYTES (16 * 1024 * 1024)
#define QUEUE_BYTES (2 * 1024 * 1024)
#define SYNCED_BYTES (4 * 1024 * 1024)

struct lines {
    _Alignas(128) atomic_uint_fast64_t asked;
    _Alignas(128) atomic_uint_fast64_t answered;
};

struct bare {
    _Alignas(128) uint64_t done;
    struct lines *lines;
    uint8_t *queue;
    uint8_t *rings[MEMBERS];
    struct wire wire;
    int files[MEMBERS];
    bool spins;
};

static void *map_shared(size_t size)
{
    void *memory =
        mmap(NULL, size, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS | MAP_POPULATE, -1, 0);
    need(memory != MAP_FAILED, "map memory");
    return memory;
}

static int open_file(void)
{
    int file = open(driver_text("folder", NULL), O_TMPFILE | O_RDWR, 0600);
    need(file >= 0, "make a file");
    return file;
}

static void write_at(int file, const void *data, size_t size, uint64_t offset)
{
    need(pwrite(file, data, size, (off_t)offset) == (ssize_t)size, "write");
}

static uint64_t place_in(const struct bare *bare, size_t room, size_t size)
{
    return bare->done % (room / size) * size;
}

static void open_shm(struct bare *bare, size_t size)
{
    (void)size;
    struct lines *lines = bare->lines = map_shared(sizeof *lines);
    if (driver_fork() != 0)
        return;
    for (uint64_t next = 1;; next++) {
        while (atomic_load_explicit(&lines->asked, memory_order_acquire) != next)
            cpu_relax();
        atomic_store_explicit(&lines->answered, next, memory_order_release);
    }
}

static enum workload_answer do_shm(void *context, const void *entry, size_t size)
{
    (void)entry, (void)size;
    struct bare *bare = context;
    atomic_store_explicit(&bare->lines->asked, ++bare->done, memory_order_release);
    while (atomic_load_explicit(&bare->lines->answered, memory_order_acquire) != bare->done)
        cpu_relax();
    return WORKLOAD_TAKEN;
}

static const char *await_bytes(struct bare *bare, size_t size)
{
    while (!wire_ready(&bare->wire, bare->spins ? 0 : WORKLOAD_FOREVER))
        cpu_relax();
    return wire_take(&bare->wire, size);
}

static void open_tcp(struct bare *bare, size_t size)
{
    struct sockaddr_in address = {.sin_family = AF_INET, .sin_addr.s_addr = htonl(INADDR_LOOPBACK)};
    socklen_t length = sizeof address;
    int listener = socket(AF_INET, SOCK_STREAM, 0);
    need(listener >= 0 && bind(listener, (struct sockaddr *)&address, length) == 0 &&
             setsockopt(listener, IPPROTO_TCP, TCP_NODELAY, &(int){1}, sizeof(int)) == 0 &&
             listen(listener, 1) == 0 &&
             getsockname(listener, (struct sockaddr *)&address, &length) == 0,
         "listen");
    wire_open(&bare->wire, ntohs(address.sin_port));
    if (driver_fork() != 0)
        return;
    bare->wire.fd = accept(listener, NULL, NULL);
    for (;;) {
        bytes_add(&bare->wire.out, await_bytes(bare, size), size);
        wire_flush(&bare->wire);
    }
}

static enum workload_answer do_tcp(void *context, const void *entry, size_t size)
{
    struct bare *bare = context;
    bytes_add(&bare->wire.out, entry, size);
    wire_flush(&bare->wire);
    await_bytes(bare, size);
    return WORKLOAD_TAKEN;
}

/* Page by page, since a file system may cache a large write in large units, and write them whole.
 */
static void open_sync(struct bare *bare, size_t size)
{
    (void)size;
    static const char page[4096];
    bare->files[0] = open_file();
    for (size_t offset = 0; offset < SYNCED_BYTES; offset += sizeof page)
        write_at(bare->files[0], page, sizeof page, offset);
    need(fsync(bare->files[0]) == 0, "sync");
}

static enum workload_answer do_sync(void *context, const void *entry, size_t size)
{
    struct bare *bare = context;
    write_at(bare->files[0], entry, size, place_in(bare, SYNCED_BYTES, size));
    need(fdatasync(bare->files[0]) == 0, "sync");
    bare->done++;
    return WORKLOAD_TAKEN;
}

static void open_log(struct bare *bare, size_t size)
{
    (void)size;
    bare->files[0] = open_file();
}

static enum workload_answer do_log(void *context, const void *entry, size_t size)
{
    struct bare *bare = context;
    write_at(bare->files[0], entry, size, bare->done++ * size);
    need(fdatasync(bare->files[0]) == 0, "sync");
    return WORKLOAD_TAKEN;
}

static void open_copies(struct bare *bare, size_t size)
{
    (void)size;
    bare->queue = map_shared(QUEUE_BYTES);
    for (int i = 0; i < MEMBERS; i++) {
        bare->rings[i] = map_shared(RING_BYTES);
        bare->files[i] = open_file();
    }
}

/* Into the client's queue, the leader's ring and both followers', and from each ring to a file. */
static enum workload_answer do_copies(void *context, const void *entry, size_t size)
{
    struct bare *bare = context;
    uint64_t place = place_in(bare, RING_BYTES, size);
    const void *queued = memcpy(bare->queue + place_in(bare, QUEUE_BYTES, size), entry, size);
    const void *led = memcpy(bare->rings[0] + place, queued, size);
    for (int i = 1; i < MEMBERS; i++)
        memcpy(bare->rings[i] + place, led, size);
    for (int i = 0; i < MEMBERS; i++)
        write_at(bare->files[i], bare->rings[i] + place, size, bare->done * size);
    bare->done++;
    return WORKLOAD_TAKEN;
}

static void flush(void *context)
{
    (void)context;
}

static int collect(void *context, uint64_t wait_ns, uint64_t in_flight)
{
    (void)context, (void)wait_ns;
    return (int)in_flight;
}

static const struct kind {
    const char *name;
    void (*open)(struct bare *bare, size_t size);
    struct workload_ops ops;
} kinds[] = {
    {"shm", open_shm, {do_shm, flush, collect}},
    {"tcp", open_tcp, {do_tcp, flush, collect}},
    {"sync", open_sync, {do_sync, flush, collect}},
    {"log", open_log, {do_log, flush, collect}},
    {"copies", open_copies, {do_copies, flush, collect}},
};

int main(int count, char **arguments)
{
    (void)count;
    static struct bare bares[WORKLOAD_MAX_CLIENTS];
    void *contexts[WORKLOAD_MAX_CLIENTS];
    struct workload *workload = driver_start(arguments);
    workload->stamped = false;
    if (workload->size > QUEUE_BYTES)
        fail("size is out of range");
    const struct kind *kind = kinds;
    while (strcmp(kind->name, driver_text("kind", NULL)) != 0) {
        if (++kind == kinds + sizeof kinds / sizeof *kinds)
            fail("there is no such kind");
    }
    for (size_t i = 0; i < workload->clients; i++) {
        contexts[i] = &bares[i];
        bares[i].spins = workload->spins;
        kind->open(&bares[i], workload->size);
    }
    driver_run(workload, &kind->ops, contexts);
    return driver_finish(workload);
}
