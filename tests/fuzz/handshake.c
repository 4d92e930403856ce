/*
 * What a stranger may send before a connection is secure, through a real socket: an offer or its
 * answer, and then TLS. It has no key, so it must never get through. An input's first byte picks
 * our part, and the size of writes.
 *
 * Sources: net/handshake.c net/socket.c net/tls.c common/config/address.c common/base/text.c
 * Sources: common/base/error.c common/base/secret.c common/wire/users.c common/wire/machine.c
 * Sources: common/wire/record.c
 * Libraries: libsodium libssl libcrypto
 * Runs: 4000
 */
#include <unistd.h>

#include "common/base/text.h"
#include "net/handshake.h"
#include "tests/fuzz/support/fuzz.h"

#define WE_CALL 1

static const struct secret key = {"fuzz"};

struct side {
    struct handshake handshake;
    struct net_socket socket;
    int far_end;
};

static void begin(struct side *side, bool calls)
{
    int ends[2];
    fuzz_require(socketpair(AF_UNIX, SOCK_STREAM | SOCK_NONBLOCK, 0, ends) == 0);
    side->socket = (struct net_socket){.fd = ends[0]};
    side->far_end = ends[1];
    if (!calls) {
        handshake_listen(&side->handshake, CLIENT_OPENING);
        return;
    }
    handshake_call(&side->handshake, CLIENT_OPENING, 0, 1);
    handshake_add_key(&side->handshake, &key);
}

static void advance(struct side *side)
{
    struct handshake *handshake = &side->handshake;
    if (handshake_advance(handshake, &side->socket) != HANDSHAKE_OFFERED)
        return;
    fuzz_require(strnlen(handshake->offer.user, USER_NAME_BYTES) < USER_NAME_BYTES &&
                 handshake->offer.sender < MAX_MEMBERS);
    if (handshake_offers(handshake, &key))
        handshake_accept(handshake, &side->socket, &key);
    else
        handshake->stage = HANDSHAKE_DENIED;
}

static void end(struct side *side)
{
    socket_close(&side->socket);
    close(side->far_end);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    if (size == 0)
        return 0;
    struct side side;
    begin(&side, (data[0] & WE_CALL) != 0);
    size_t step = data[0] / 2 == 0 ? 4 : size / (data[0] / 2) + 1;
    for (size_t done = 1; done < size && side.handshake.stage < HANDSHAKE_SECURE; done += step) {
        (void)send(side.far_end, data + done, min_u64(step, size - done), MSG_NOSIGNAL);
        advance(&side);
    }
    shutdown(side.far_end, SHUT_WR);
    for (int i = 0; i < 8 && side.handshake.stage < HANDSHAKE_SECURE; i++)
        advance(&side);
    fuzz_require(side.handshake.stage != HANDSHAKE_SECURE);
    fuzz_require(side.handshake.stage < HANDSHAKE_SECURE ||
                 text_is_printable_utf8(side.handshake.why));
    end(&side);
    return 0;
}

/* What each side says in a handshake that goes well, which is of no use a second time. */
void fuzz_seeds(void)
{
    static uint8_t said[2][4096];
    size_t lengths[2] = {1, 1};
    struct side sides[2];
    begin(&sides[0], false);
    begin(&sides[1], true);
    for (int turn = 1; turn < 10; turn++) {
        int speaker = turn % 2;
        advance(&sides[speaker]);
        uint8_t *next = said[speaker] + lengths[speaker];
        ssize_t length = recv(sides[speaker].far_end, next, 1024, 0);
        if (length > 0)
            lengths[speaker] += (size_t)send(sides[!speaker].far_end, next, (size_t)length, 0);
    }
    for (int speaker = 0; speaker < 2; speaker++) {
        fuzz_require(sides[speaker].handshake.stage == HANDSHAKE_SECURE);
        said[speaker][0] = (uint8_t)!speaker;
        fuzz_seed(said[speaker], lengths[speaker]);
        end(&sides[speaker]);
    }
    static const char *const answers[] = {"\3-DENIED no\r\n", "\3-ERR full\r\n"};
    for (size_t i = 0; i < 2; i++)
        fuzz_seed(answers[i], strlen(answers[i]));
}
