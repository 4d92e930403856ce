/*
 * What a peer may send before it is trusted, through a real socket: frames, challenges, proofs and
 * hellos. An input's first byte picks our part, whether there is a secret, and the size of writes.
 *
 * Sources: daemon/peers/handshake.c daemon/peers/hello.c daemon/peers/connection.c
 * Sources: net/connection.c net/handshake.c net/socket.c common/config/address.c
 * Sources: common/base/text.c
 * Sources: common/base/error.c common/base/secret.c common/wire/configuration.c
 * Sources: consensus/identity.c
 * Libraries: libsodium libuv
 */
#include <sodium.h>
#include <stdlib.h>
#include <unistd.h>

#include "daemon/peers/handshake.h"
#include "daemon/peers/hello.h"
#include "tests/fuzz/support/fuzz.h"

#define WE_CALL 1
#define WITH_SECRET 2
#define MODES 4
#define FRAME_HEADER_BYTES 8

struct side {
    struct peer_handshake handshake;
    struct peer_connection *connection; /* NULL once closed */
    uint8_t said[2 * HELLO_MAX_BYTES];
    size_t said_length;
    unsigned said_kinds; /* a bit for each */
    enum handshake_result result;
};

static struct place places[MODES];
static struct side honest[MODES]; /* each part of a handshake that went well */
static uv_loop_t loop;
static int nonce_byte;

/* Stands in for libsodium's, so that an input can repeat an honest peer's proofs. */
void randombytes_buf(void *const buf, const size_t size)
{
    memset(buf, nonce_byte, size);
}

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
    memcpy(side->said + side->said_length + sizeof header, bytes, length);
    side->said_length += sizeof header + length;
    side->said_kinds |= 1U << kind;
    if (side->connection != NULL)
        peer_connection_send(side->connection, kind, bytes, length);
}

static int check_caller(void *context, struct error *error)
{
    (void)error;
    const struct side *side = context;
    fuzz_require(side->handshake.peer >= 0 && side->handshake.peer < MAX_MEMBERS);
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
        .check_caller = check_caller,
    };
    nonce_byte = mode;
    peer_handshake_start(&side->handshake);
}

/* Gives `to` what `from` has said past `heard`. */
static void hear(struct side *to, const struct side *from, size_t *heard)
{
    while (*heard < from->said_length) {
        uint32_t header[2];
        struct error error;
        memcpy(header, from->said + *heard, sizeof header);
        nonce_byte = (int)(to - honest);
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
        places[mode].secret = (struct secret){{(mode & WITH_SECRET) != 0}};
        begin(&honest[mode], mode);
    }
    size_t heard[MODES] = {0};
    for (int turn = 0; turn < 4 * MODES; turn++)
        hear(&honest[turn % MODES], &honest[(turn % MODES) ^ WE_CALL], &heard[turn % MODES]);
    for (int mode = 0; mode < MODES; mode++)
        fuzz_require(honest[mode].result == HANDSHAKE_DONE);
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
    fuzz_require(side->result != HANDSHAKE_REFUSED || error.text[0] != '\0');
    if (side->result == HANDSHAKE_DONE && side->handshake.verdict != HANDSHAKE_BEHIND)
        fuzz_require(configuration_agrees_on(side->handshake.configuration,
                                             &side->handshake.theirs.configuration,
                                             side->handshake.peer));
    if (side->result != HANDSHAKE_GOES_ON)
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

/* A fuzzer cannot make proofs, so it gets only as far as it repeats the honest peer's words. */
static void check_nothing_is_forged(const struct side *side, const struct side *reference,
                                    const uint8_t *data, size_t size)
{
    const struct transcript *seen = &side->handshake.proofs.transcript;
    const struct transcript *real = &reference->handshake.proofs.transcript;
    const struct side *peer = &honest[(reference - honest) ^ WE_CALL];
    const uint8_t *proof = peer->said + 2 * (size_t)FRAME_HEADER_BYTES + sizeof(struct challenge);
    if (side->handshake.proofs.proven) {
        fuzz_require(memcmp(seen->challenges, real->challenges, sizeof seen->challenges) == 0);
        fuzz_require(memmem(data, size, proof, SECRET_PROOF_BYTES) != NULL);
    } else {
        unsigned harmless = 1U << FRAME_CHALLENGE | 1U << FRAME_REFUSAL;
        if (side->handshake.dialed)
            harmless |= 1U << FRAME_PROOF;
        fuzz_require((side->said_kinds & ~harmless) == 0 && side->result != HANDSHAKE_DONE);
    }
    if (side->result == HANDSHAKE_DONE)
        fuzz_require(memcmp(seen, real, sizeof *seen) == 0);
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
    begin(&side, mode);
    feed(&side, ends[1], data + 1, size - 1, size / (1 + data[0] / MODES) + 1);
    close(ends[1]);
    fuzz_require(side.connection == NULL);
    if ((mode & WITH_SECRET) != 0)
        check_nothing_is_forged(&side, &honest[mode], data, size);
    return 0;
}

/* Every honest speech for every part, which covers reflection and a secret on one side only. */
void fuzz_seeds(void)
{
    prepare();
    for (int mode = 0; mode < MODES; mode++) {
        uint8_t seed[1 + sizeof honest->said] = {(uint8_t)(mode + 2 * MODES)};
        for (int speaker = 0; speaker < MODES; speaker++) {
            memcpy(seed + 1, honest[speaker].said, honest[speaker].said_length);
            fuzz_seed(seed, 1 + honest[speaker].said_length);
        }
        const uint8_t refusal[] = {(uint8_t)mode, 1, 0, 0, 0, FRAME_REFUSAL, 0, 0, 0, 1};
        fuzz_seed(refusal, sizeof refusal);
    }
}
