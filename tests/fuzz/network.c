/*
 * The frames of a session over TCP. However the input is cut up, it must parse the same, and its
 * data must stay inside a queue. An input's first byte picks the size of the cuts.
 *
 * Sources: common/wire/network.c
 */
#include "common/wire/network.h"
#include "tests/fuzz/support/fuzz.h"

#define QUEUE_BYTES 256

struct outcome {
    uint64_t digest;
    bool garbled;
};

static void note(struct outcome *outcome, const void *bytes, size_t length)
{
    for (size_t i = 0; i < length; i++)
        outcome->digest = outcome->digest * 31 + ((const uint8_t *)bytes)[i];
}

static void take_data(const struct network_header *header, struct stream_piece piece,
                      struct queue *queue)
{
    fuzz_require(piece.length > 0 && piece.position >= header->position &&
                 piece.position + piece.length <= header->position + header->length);
    uint64_t before = queue->position;
    bool taken = stream_take(queue, piece) == STREAM_TAKEN;
    fuzz_require(queue->position ==
                 (taken ? max_u64(before, piece.position + piece.length) : before));
    queue_release(queue);
}

static struct outcome parse(const uint8_t *data, size_t size, size_t cut)
{
    struct outcome outcome = {0};
    struct network_parser parser = {0};
    struct queue_counters counters = {0};
    uint8_t bytes[QUEUE_BYTES];
    struct queue queue = queue_end(&counters, bytes, sizeof bytes);
    for (size_t done = 0; done < size; done += cut) {
        struct network_input input = {data + done, min_u64(cut, size - done)};
        struct stream_piece piece;
        enum network_event event;
        while ((event = network_parse(&parser, &input, &piece)) != NETWORK_NEEDS_MORE) {
            if (event == NETWORK_IS_GARBLED) {
                fuzz_require(network_parse(&parser, &input, &piece) == NETWORK_IS_GARBLED);
                outcome.garbled = true;
                return outcome;
            }
            if (event == NETWORK_HAS_DATA) {
                note(&outcome, piece.bytes, piece.length);
                take_data(&parser.header, piece, &queue);
                continue;
            }
            note(&outcome, &parser.header, sizeof parser.header);
            if (event == NETWORK_HAS_MESSAGE) {
                fuzz_require(parser.header.length <= sizeof parser.message);
                note(&outcome, &parser.message, parser.header.length);
            }
        }
        fuzz_require(input.length == 0);
    }
    return outcome;
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    if (size == 0)
        return 0;
    struct outcome whole = parse(data + 1, size - 1, size);
    struct outcome cut = parse(data + 1, size - 1, (size_t)data[0] + 1);
    fuzz_require(whole.digest == cut.digest && whole.garbled == cut.garbled);
    return 0;
}

void fuzz_seeds(void)
{
    for (int kind = NETWORK_ENTRY; kind <= NETWORK_OFFER; kind++) {
        const struct network_header first = {.kind = (uint16_t)kind, .length = 128};
        const struct network_header second = {.kind = NETWORK_DATA, .length = 200, .position = 64};
        uint8_t seed[1 + 2 * sizeof first + 128 + 200] = {(uint8_t)kind};
        memcpy(seed + 1, &first, sizeof first);
        memcpy(seed + 1 + sizeof first + first.length, &second, sizeof second);
        fuzz_seed(seed, sizeof seed);
    }
}
