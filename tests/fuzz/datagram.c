/*
 * Datagrams, each led by a byte with its length. None has the key, so none may pass. Each is then
 * sealed and believed, as from a peer that has the key and breaks every other rule, by a receiver
 * and both senders.
 *
 * Sources: common/wire/datagram.c client/remote/request_sender.c ports/native/reply_sender.c
 * Libraries: libsodium
 */
#include <stdlib.h>

#include "client/remote/request_sender.h"
#include "ports/native/reply_sender.h"
#include "tests/fuzz/support/fuzz.h"

#define QUEUE_BYTES 1024
#define PIECE_BYTES 224
#define PRODUCED_A_TURN 128

static const struct datagram_key fresh_key = {{"fuzz"}};

struct ends {
    struct queue queue;
    struct request_sender request_sender;
    struct reply_sender reply_sender;
    uint64_t produced;
    uint64_t now_ns;
};

static void check_span(const struct ends *ends, struct stream_span span, uint64_t settled)
{
    fuzz_require(span.position + span.length <= ends->produced);
    if (span.carrier == CARRIER_TCP)
        fuzz_require(span.length > 0 && span.position == settled);
    else
        fuzz_require(span.length <= PIECE_BYTES);
}

static void send_more(struct ends *ends)
{
    ends->produced += PRODUCED_A_TURN;
    ends->now_ns += MILLISECOND;
    struct stream_span span =
        request_sender_next(&ends->request_sender, ends->produced, ends->now_ns);
    if (span.carrier != CARRIER_NONE) {
        check_span(ends, span, request_sender_settled(&ends->request_sender));
        request_sender_sent(&ends->request_sender, span, ends->now_ns);
    }
    span = reply_sender_next(&ends->reply_sender, ends->produced, ends->now_ns);
    if (span.carrier != CARRIER_NONE) {
        check_span(ends, span, ends->reply_sender.settled);
        reply_sender_sent(&ends->reply_sender, span, ends->now_ns);
    }
    fuzz_require(ends->request_sender.flights.count <= DATAGRAM_MAX_CREDITS &&
                 ends->reply_sender.flights.count <= DATAGRAM_MAX_CREDITS);
}

static void take(struct ends *ends, const uint8_t *packet, size_t length)
{
    struct datagram_header header;
    struct stream_piece piece;
    if (!datagram_parse(packet, length, &header))
        return;
    bool from_member = (header.flags & DATAGRAM_FROM_MEMBER) != 0;
    uint8_t sealed[DATAGRAM_MAX_BYTES];
    uint8_t plain[DATAGRAM_MAX_BYTES];
    struct datagram_key key = fresh_key;
    fuzz_require(!datagram_open(packet, length, &key, from_member, plain, &piece));
    struct slice rest = slice_of(packet + sizeof header, length - sizeof header);
    fuzz_require(datagram_seal(sealed, header, rest, &key) == length);
    fuzz_require(datagram_open(sealed, length, &key, from_member, plain, &piece));
    fuzz_require(memcmp(piece.bytes, packet + sizeof header, piece.length) == 0);

    (void)stream_take(&ends->queue, piece);
    fuzz_require(ends->queue.position <= QUEUE_BYTES);
    request_sender_hear(&ends->request_sender, &header, ends->now_ns);
    reply_sender_hear(&ends->reply_sender, &header, ends->now_ns);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    static uint8_t empty_requests[QUEUE_BYTES];
    static uint8_t arrived[QUEUE_BYTES];
    struct queue_counters counters = {0};
    const struct ring requests = {empty_requests, sizeof empty_requests};
    struct ends ends = {
        .queue = queue_end(&counters, arrived, sizeof arrived),
        .request_sender = {.requests = &requests, .piece_bytes = PIECE_BYTES},
        .reply_sender = {.piece_bytes = PIECE_BYTES},
    };
    for (size_t done = 0; done < size;) {
        size_t length = min_u64(data[done], size - done - 1);
        /* A copy of the exact size, since a read past its end would stay inside the input. */
        uint8_t *packet = malloc(max_u64(length, 1));
        memcpy(packet, data + done + 1, length);
        send_more(&ends);
        take(&ends, packet, length);
        free(packet);
        done += 1 + length;
    }
    return 0;
}

void fuzz_seeds(void)
{
    struct datagram_key key = {{"another"}};
    for (uint8_t flags = 0; flags < 8; flags++) {
        uint8_t seed[8 * 64];
        size_t length = 0;
        for (uint64_t i = 0; i < 8; i++) {
            struct datagram_header header = {
                .flags = flags, .credits = 4, .position = 8 * i, .received = 64 * i};
            seed[length] =
                (uint8_t)datagram_seal(seed + length + 1, header, slice_of("a piece!", 8), &key);
            length += 1 + (size_t)seed[length];
        }
        fuzz_seed(seed, length);
    }
}
