/* Both senders and both receivers of a session, on a model network that mistreats datagrams. */

#include <stdlib.h>

#include "client/remote/request_sender.h"
#include "common/wire/session.h"
#include "ports/native/reply_sender.h"
#include "tests/unit/core_support.h"

#define STREAM_BYTES (512 * KIB)
#define PIECE_BYTES 992
#define CREDITS 8
#define STEP_NS (100 * MICROSECOND)
#define MAX_STEPS 400000
#define MAX_TRAVELLING 4096
#define SEEDS 20

/* A frame or a datagram on its way. */
struct packet {
    struct stream_span span;
    struct datagram_header header;
    uint64_t arrives_ns;
};

/* One direction: what its sender has to say, what is travelling, and what has arrived. */
struct lane {
    struct queue_counters counters;
    uint8_t source[STREAM_BYTES];
    uint64_t produced;
    struct packet travelling[MAX_TRAVELLING];
    size_t count;
    uint64_t tcp_clear_ns; /* TCP keeps its order */
    uint8_t copy[STREAM_BYTES];
    struct queue arrived;
    uint64_t bytes_by[CARRIER_DATAGRAM + 1];
};

static struct world {
    struct lane up;
    struct lane down;
    struct ring requests;
    struct request_sender request_sender;
    struct reply_sender reply_sender;
    unsigned seed;
    unsigned mishap_percent; /* for each of losing, doubling and delaying */
    uint64_t largest_piece;  /* longer ones are always lost */
    uint64_t now_ns;
    uint64_t large_bytes;
    uint64_t early;
    uint64_t repeated;
} world;

static uint64_t draw(uint64_t below)
{
    return (uint64_t)rand_r(&world.seed) % below;
}

static void setup(void)
{
    memset(&world, 0, sizeof world);
    world.requests = (struct ring){world.up.source, STREAM_BYTES};
    world.request_sender =
        (struct request_sender){.requests = &world.requests, .piece_bytes = PIECE_BYTES};
    world.reply_sender.piece_bytes = world.largest_piece = PIECE_BYTES;
    world.up.arrived = queue_end(&world.up.counters, world.up.copy, STREAM_BYTES);
    world.down.arrived = queue_end(&world.down.counters, world.down.copy, STREAM_BYTES);
    world.now_ns = SECOND;
}

static void produce(struct lane *lane, uint64_t length)
{
    while (length-- > 0)
        lane->source[lane->produced++] = (uint8_t)draw(256);
}

static void add_request(uint32_t length)
{
    uint64_t start = world.up.produced;
    uint64_t size = sizeof(struct request) + align8(length);
    produce(&world.up, size);
    memcpy(world.up.source + start, &length, sizeof length);
    world.large_bytes += size > PIECE_BYTES ? size : 0;
}

static void post(struct lane *lane, struct stream_span span, struct datagram_header header)
{
    struct packet packet = {span, header, world.now_ns + STEP_NS};
    lane->bytes_by[span.carrier] += span.length;
    int copies = 1;
    if (span.carrier == CARRIER_TCP) {
        lane->tcp_clear_ns = max_u64(lane->tcp_clear_ns, world.now_ns) + (1 + draw(4)) * STEP_NS;
        packet.arrives_ns = lane->tcp_clear_ns;
    } else {
        bool padded = lane == &world.up && (header.flags & DATAGRAM_PROBE) != 0;
        if ((padded ? PIECE_BYTES : span.length) > world.largest_piece ||
            draw(100) < world.mishap_percent)
            return;
        copies += draw(100) < world.mishap_percent;
    }
    for (; copies > 0; copies--) {
        if (span.carrier == CARRIER_DATAGRAM && draw(100) < world.mishap_percent)
            packet.arrives_ns += draw(100) * STEP_NS;
        if (lane->count == MAX_TRAVELLING)
            ck_abort_msg("a sender floods the network");
        lane->travelling[lane->count++] = packet;
    }
}

static struct datagram_header report(const struct lane *incoming, uint8_t flags)
{
    return (struct datagram_header){
        .flags = flags, .credits = CREDITS, .received = incoming->arrived.position};
}

/* Gives the flag with which to report it. */
static uint8_t take(struct lane *lane, struct stream_span span)
{
    if (span.length == 0)
        return 0;
    world.repeated += span.position < lane->arrived.position;
    struct stream_piece piece = {span.position, lane->source + span.position, span.length};
    if (stream_take(&lane->arrived, piece) == STREAM_TAKEN)
        return 0;
    ck_assert_msg(span.carrier != CARRIER_TCP, "TCP left a gap, which ends a session");
    world.early++;
    return DATAGRAM_GAP;
}

static void reach_member(const struct packet *packet)
{
    uint8_t flags = take(&world.up, packet->span) | (packet->header.flags & DATAGRAM_PROBE);
    if (packet->span.carrier == CARRIER_DATAGRAM)
        reply_sender_hear(&world.reply_sender, &packet->header, world.now_ns);
    if (packet->span.length > 0 || flags != 0)
        post(&world.down, (struct stream_span){packet->span.carrier, 0, 0},
             report(&world.up, flags));
}

static void reach_client(const struct packet *packet)
{
    if (packet->span.carrier == CARRIER_DATAGRAM)
        request_sender_hear(&world.request_sender, &packet->header, world.now_ns);
    else
        request_sender_acknowledge(&world.request_sender, packet->header.received, world.now_ns);
    if (take(&world.down, packet->span) != 0)
        post(&world.up, (struct stream_span){CARRIER_DATAGRAM, 0, 0},
             report(&world.down, DATAGRAM_GAP));
}

static void deliver(struct lane *lane, void (*reach)(const struct packet *))
{
    size_t kept = 0;
    for (size_t i = 0; i < lane->count; i++) {
        if (lane->travelling[i].arrives_ns <= world.now_ns)
            reach(&lane->travelling[i]);
        else
            lane->travelling[kept++] = lane->travelling[i];
    }
    lane->count = kept;
}

static void step(void)
{
    world.now_ns += STEP_NS;
    deliver(&world.up, reach_member);
    deliver(&world.down, reach_client);
    struct stream_span span;
    while ((span = request_sender_next(&world.request_sender, world.up.produced, world.now_ns))
               .carrier != 0) {
        post(&world.up, span, report(&world.down, span.length == 0 ? DATAGRAM_PROBE : 0));
        request_sender_sent(&world.request_sender, span, world.now_ns);
        if (world.request_sender.flights.count > CREDITS)
            ck_abort_msg("the client sends without credit");
    }
    while ((span = reply_sender_next(&world.reply_sender, world.down.produced, world.now_ns))
               .carrier) {
        post(&world.down, span, report(&world.up, 0));
        reply_sender_sent(&world.reply_sender, span, world.now_ns);
    }
}

static void drain(void)
{
    for (int i = 0; i < MAX_STEPS && (world.request_sender.acknowledged < world.up.produced ||
                                      world.down.arrived.position < world.down.produced);
         i++)
        step();
    ck_assert_uint_eq(world.up.arrived.position, world.up.produced);
    ck_assert_uint_eq(world.down.arrived.position, world.down.produced);
    ck_assert(memcmp(world.up.copy, world.up.source, STREAM_BYTES) == 0);
    ck_assert(memcmp(world.down.copy, world.down.source, STREAM_BYTES) == 0);
}

static void converse(int rounds)
{
    for (int i = 0; i < rounds; i++) {
        add_request((uint32_t)(draw(20) == 0 ? 900 + draw(2000) : draw(200)));
        produce(&world.down, draw(50) == 0 ? 4000 : sizeof(struct reply));
        for (uint64_t pause = draw(4); pause > 0; pause--)
            step();
    }
    drain();
}

static void warm_up(void)
{
    for (int i = 0; i < 100 && !world.request_sender.answered; i++)
        converse(1);
    ck_assert(world.request_sender.answered);
    memset(world.up.bytes_by, 0, sizeof world.up.bytes_by);
    world.large_bytes = 0;
}

START_TEST(on_a_good_network_each_request_goes_once_and_only_large_ones_by_tcp)
{
    warm_up();
    uint64_t start = world.up.produced;
    converse(1000);
    ck_assert_uint_gt(world.large_bytes, 0);
    ck_assert_uint_eq(world.up.bytes_by[CARRIER_TCP], world.large_bytes);
    ck_assert_uint_eq(world.up.bytes_by[CARRIER_DATAGRAM],
                      world.up.produced - start - world.large_bytes);
    ck_assert_uint_gt(world.down.bytes_by[CARRIER_DATAGRAM], 0);
}
END_TEST

START_TEST(streams_survive_loss_repeats_and_reordering)
{
    world.seed = (unsigned)_i;
    warm_up();
    world.mishap_percent = 5 + 2 * (unsigned)_i;
    converse(1000);
    ck_assert_uint_gt(world.early, 0);
    ck_assert_uint_gt(world.repeated, 0);
}
END_TEST

START_TEST(tcp_takes_over_while_full_packets_are_lost)
{
    warm_up();
    world.largest_piece = 200;
    add_request(800);
    drain();
    uint64_t before = world.up.bytes_by[CARRIER_DATAGRAM];
    world.now_ns += 2 * SECOND;
    converse(300);
    ck_assert_uint_eq(world.up.bytes_by[CARRIER_DATAGRAM], before);

    world.largest_piece = PIECE_BYTES;
    world.now_ns += 2 * SECOND;
    warm_up();
}
END_TEST

START_TEST(a_gap_is_mended_without_waiting_for_the_timeout)
{
    warm_up();
    world.largest_piece = 0;
    add_request(800);
    step();
    world.largest_piece = PIECE_BYTES;
    add_request(800);
    for (int i = 0; i < 5; i++)
        step();
    ck_assert_uint_eq(world.up.arrived.position, world.up.produced);
}
END_TEST

START_TEST(a_reply_waits_for_the_send_queue_only_so_long)
{
    warm_up();
    world.now_ns += SECOND;
    step();
    produce(&world.down, sizeof(struct reply));
    uint64_t produced = world.down.produced;
    uint64_t due_ns = world.now_ns + REPLY_SENDER_PATIENCE_NS;
    for (; world.now_ns < due_ns; world.now_ns += STEP_NS) {
        ck_assert(reply_sender_next(&world.reply_sender, produced, world.now_ns).carrier ==
                  CARRIER_DATAGRAM);
        reply_sender_hold(&world.reply_sender, world.now_ns);
    }
    ck_assert(reply_sender_next(&world.reply_sender, produced, world.now_ns).carrier ==
              CARRIER_TCP);
    drain();
}
END_TEST

START_TEST(word_of_what_was_never_sent_is_ignored)
{
    warm_up();
    struct datagram_header boast = {.credits = UINT16_MAX, .received = STREAM_BYTES};
    request_sender_hear(&world.request_sender, &boast, world.now_ns);
    reply_sender_hear(&world.reply_sender, &boast, world.now_ns);
    ck_assert_uint_eq(request_sender_settled(&world.request_sender), world.up.produced);
    ck_assert_uint_le(world.reply_sender.settled, world.down.produced);
    ck_assert_uint_eq(world.request_sender.credits, DATAGRAM_MAX_CREDITS);
    ck_assert_uint_eq(world.reply_sender.credits, DATAGRAM_MAX_CREDITS);
}
END_TEST

static bool opens(const uint8_t *packet, size_t length, struct datagram_key *key, bool from_member)
{
    uint8_t plain[DATAGRAM_MAX_BYTES];
    struct stream_piece piece;
    bool is_taken = datagram_open(packet, length, key, from_member, plain, &piece);
    ck_assert(!is_taken || (piece.length == 5 && memcmp(piece.bytes, "piece", 5) == 0));
    return is_taken;
}

START_TEST(a_datagram_passes_only_whole_under_its_key_and_in_its_direction)
{
    struct datagram_key key = {{"one session"}};
    struct datagram_key other = {{"another"}};
    uint8_t packet[64];
    size_t length =
        datagram_seal(packet, (struct datagram_header){.session = 7}, slice_of("piece", 5), &key);
    ck_assert_ptr_null(memmem(packet, length, "piece", 5));
    ck_assert(!opens(packet, length, &key, true));
    ck_assert(!opens(packet, length, &other, false));
    ck_assert(!opens(packet, length - 1, &key, false));
    for (size_t i = 0; i < length; i++) {
        packet[i] ^= 4;
        ck_assert(!opens(packet, length, &key, false));
        packet[i] ^= 4;
    }
    ck_assert(opens(packet, length, &key, false));
}
END_TEST

START_TEST(a_datagram_passes_only_once_and_never_behind_a_later_one)
{
    struct datagram_key key = {{"one session"}};
    uint8_t packets[3][64];
    size_t length = 0;
    for (size_t i = 0; i < 3; i++)
        length = datagram_seal(packets[i], (struct datagram_header){0}, slice_of("piece", 5), &key);
    ck_assert_mem_ne(packets[0] + length - 5, packets[1] + length - 5, 5);
    ck_assert(opens(packets[0], length, &key, false));
    ck_assert(!opens(packets[0], length, &key, false));
    ck_assert(opens(packets[2], length, &key, false));
    ck_assert(!opens(packets[1], length, &key, false));
}
END_TEST

int main(void)
{
    TCase *cases = tcase_create("datagram");
    tcase_add_checked_fixture(cases, setup, NULL);
    tcase_add_test(cases, on_a_good_network_each_request_goes_once_and_only_large_ones_by_tcp);
    tcase_add_loop_test(cases, streams_survive_loss_repeats_and_reordering, 0, SEEDS);
    tcase_add_test(cases, tcp_takes_over_while_full_packets_are_lost);
    tcase_add_test(cases, a_gap_is_mended_without_waiting_for_the_timeout);
    tcase_add_test(cases, a_reply_waits_for_the_send_queue_only_so_long);
    tcase_add_test(cases, word_of_what_was_never_sent_is_ignored);
    tcase_add_test(cases, a_datagram_passes_only_whole_under_its_key_and_in_its_direction);
    tcase_add_test(cases, a_datagram_passes_only_once_and_never_behind_a_later_one);
    return run_cases("datagram", cases);
}
