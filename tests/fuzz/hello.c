/*
 * What a peer may send before it is welcome, through a real socket: frames and hellos. An input's
 * first byte picks our part, and the size of writes.
 *
 * Sources: daemon/peers/handshake.c daemon/peers/hello.c daemon/peers/connection.c
 * Sources: net/connection.c net/socket.c net/tls.c common/config/address.c common/base/text.c
 * Sources: common/base/error.c common/base/secret.c common/wire/configuration.c
 * Sources: consensus/identity.c
 * Libraries: libsodium libssl libcrypto libuv
 */
#include <stdlib.h>
#include <unistd.h>

#include "daemon/peers/handshake.h"
#include "daemon/peers/hello.h"
#include "tests/fuzz/support/fuzz.h"

#define WE_CALL 1
#define MODES 2
#define FRAME_HEADER_BYTES 8

struct side {
    struct peer_handshake handshake;
    struct peer_connection *connection; /* NULL once closed */
    uint8_t said[2 * HELLO_MAX_BYTES];
    size_t said_length;
    enum meeting_result result;
};

static struct place places[MODES];
static struct side honest[MODES]; /* each part of a handshake that went well */
static uv_loop_t loop;

/* These two stand in for the reader of hosts files, which would double the time to build. */
const char *config_fabric_name(enum config_fabric fabric)
{
    (void)fabric;
    return "shm";
}

const char *config_durability_name(enum config_durability durability)
{
    (void)durability;
    return "memory";
}

static void record_frame(void *context, enum frame_kind kind, const void *bytes, size_t length)
{
    struct side *side = context;
    fuzz_require(side->said_length + FRAME_HEADER_BYTES + length <= sizeof side->said);
    const uint32_t header[] = {(uint32_t)length, kind};
    memcpy(side->said + side->said_length, header, sizeof header);
    if (length > 0)
        memcpy(side->said + side->said_length + sizeof header, bytes, length);
    side->said_length += sizeof header + length;
    if (side->connection != NULL)
        peer_connection_send(side->connection, kind, bytes, length);
}

static int welcome_caller(void *context, struct error *error)
{
    (void)error;
    struct side *side = context;
    fuzz_require(side->handshake.peer >= 0 && side->handshake.peer < MAX_MEMBERS);
    record_frame(side, FRAME_WELCOME, "", 0);
    return 0;
}

static void begin(struct side *side, int mode)
{
    static const struct identity identity = {0xabc, 1};
    static const struct configuration configuration = {
        .generation = 1,
        .version = 2,
        .members = 3,
        .voters = 1,
        .seats = {{.since = 1, .port = 1, .address = "a"}, {.since = 2, .address = "::1"}},
    };
    side->handshake = (struct peer_handshake){
        .place = &places[mode],
        .identity = &identity,
        .configuration = &configuration,
        .dialed = (mode & WE_CALL) != 0,
        .peer = (mode & WE_CALL) != 0 ? 0 : NO_MEMBER,
        .context = side,
        .send = record_frame,
        .welcome_caller = welcome_caller,
    };
    peer_handshake_start(&side->handshake);
}

/* Gives `to` what `from` has said past `heard`. */
static void hear(struct side *to, const struct side *from, size_t *heard)
{
    while (*heard < from->said_length) {
        uint32_t header[2];
        struct error error;
        memcpy(header, from->said + *heard, sizeof header);
        to->result = peer_handshake_receive(&to->handshake, (uint16_t)header[1],
                                            from->said + *heard + sizeof header, header[0], &error);
        *heard += sizeof header + header[0];
    }
}

static void prepare(void)
{
    if (loop.data != NULL)
        return;
    fuzz_require(uv_loop_init(&loop) == 0);
    loop.data = &loop;
    for (int mode = 0; mode < MODES; mode++) {
        places[mode].config = (struct config){
            .name = "log",
            .heartbeat_ns = 1,
            .timeout_ns = 9,
        };
        places[mode].self = mode & WE_CALL;
        begin(&honest[mode], mode);
    }
    size_t heard[MODES] = {0};
    for (int turn = 0; turn < 4 * MODES; turn++)
        hear(&honest[turn % MODES], &honest[(turn % MODES) ^ WE_CALL], &heard[turn % MODES]);
    for (int mode = 0; mode < MODES; mode++)
        fuzz_require(honest[mode].result == MEETING_DONE);
}

static void hang_up(void *owner, const char *why)
{
    (void)why;
    struct side *side = owner;
    peer_connection_close(side->connection);
    side->connection = NULL;
}

static void on_frame(void *owner, uint16_t kind, const void *bytes, size_t length)
{
    struct side *side = owner;
    struct error error = {""};
    /* A copy of the exact size, since a read past a frame would stay inside the connection's
     * buffer. */
    void *copy = malloc(length);
    memcpy(copy, bytes, length);
    side->result = peer_handshake_receive(&side->handshake, kind, copy, length, &error);
    free(copy);
    fuzz_require(side->result != MEETING_REFUSED || error.text[0] != '\0');
    if (side->result == MEETING_DONE && side->handshake.verdict != HANDSHAKE_BEHIND)
        fuzz_require(configuration_agrees_on(side->handshake.configuration,
                                             &side->handshake.theirs.configuration,
                                             side->handshake.peer));
    if (side->result != MEETING_GOES_ON)
        hang_up(side, NULL);
}

static void feed(struct side *side, int fd, const uint8_t *data, size_t size, size_t step)
{
    for (size_t done = 0; done < size && side->connection != NULL; done += step) {
        (void)send(fd, data + done, min_u64(step, size - done), MSG_NOSIGNAL | MSG_DONTWAIT);
        uv_run(&loop, UV_RUN_NOWAIT);
    }
    shutdown(fd, SHUT_WR);
    uv_run(&loop, UV_RUN_DEFAULT);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    static const struct peer_handlers handlers = {.frame = on_frame, .broken = hang_up};
    prepare();
    if (size == 0)
        return 0;
    int mode = data[0] % MODES;
    int ends[2];
    fuzz_require(socketpair(AF_UNIX, SOCK_STREAM | SOCK_NONBLOCK, 0, ends) == 0);
    struct side side = {.connection = peer_connection_adopt(&loop, ends[0], &handlers, &side)};
    peer_connection_begin_frames(side.connection);
    begin(&side, mode);
    feed(&side, ends[1], data + 1, size - 1, size / (1 + data[0] / MODES) + 1);
    close(ends[1]);
    fuzz_require(side.connection == NULL);
    return 0;
}

/* Every honest speech for every part, which covers reflection. */
void fuzz_seeds(void)
{
    prepare();
    for (int mode = 0; mode < MODES; mode++) {
        uint8_t seed[1 + sizeof honest->said] = {(uint8_t)(mode + 2 * MODES)};
        for (int speaker = 0; speaker < MODES; speaker++) {
            memcpy(seed + 1, honest[speaker].said, honest[speaker].said_length);
            fuzz_seed(seed, 1 + honest[speaker].said_length);
        }
    }
}
