/* The record format: what passes as a record, and all that must not. */
#include <xxhash.h>

#include "tests/unit/core_support.h"

static uint8_t bytes[2048];
static const struct ring ring = {bytes, 1024};
static const struct log_point origin = {.chain = CLUSTER_ID};
static uint8_t payload[600];

static void setup(void)
{
    memset(bytes, 0xee, sizeof bytes);
    for (size_t i = 0; i < sizeof payload; i++)
        payload[i] = (uint8_t)(i * 7 + 1);
}

static struct record write_entry(const struct ring *target, struct log_point at, size_t length)
{
    struct record record = {.kind = RECORD_ENTRY, .epoch = 0x21, .producer = 5, .sequence = 6};
    record_write(target, at, &record, slice_of(payload, length));
    return record;
}

static bool is_record(const struct ring *target, struct log_point at)
{
    struct record record;
    return record_check(target, at, target->size, &record);
}

/* Logs on disk depend on these bytes. The checksum is held to the xxHash library's own answer. */
START_TEST(the_encoding_is_fixed)
{
    static const char covered[] = "\x05\0\0\0"
                                  "\x01\0"
                                  "\0\0"
                                  "\x21\0\0\0\0\0\0\0"
                                  "\x0a\0\0\0\0\0\0\0"
                                  "\x08\x07\x06\x05\x04\x03\x02\x01"
                                  "\x03\0\0\0\0\0\0\0"
                                  "baton\0\0\0";
    struct record record = {
        .kind = RECORD_ENTRY, .epoch = 0x21, .producer = 0x0102030405060708, .sequence = 3};
    record_write(&ring, (struct log_point){0, 9, CLUSTER_ID}, &record, slice_of("baton", 5));
    ck_assert_mem_eq(bytes + 8, covered, 48);
    ck_assert_uint_eq(bytes[56], 0xee);
    ck_assert_uint_eq(record.checksum, XXH3_64bits_withSeed(covered, 48, CLUSTER_ID));
    ck_assert_mem_eq(bytes, "\xa7\x41\xc9\x4a\xa4\x67\xfc\x37", 8);
}
END_TEST

START_TEST(the_user_follows_the_kind)
{
    struct record record = {.kind = RECORD_ENTRY, .user = 0xfe, .flags = 0x0100};
    record_write(&ring, (struct log_point){0, 9, CLUSTER_ID}, &record, slice_of("baton", 5));
    ck_assert_mem_eq(bytes + 12, "\x01\xfe\x00\x01", 4);
}
END_TEST

START_TEST(only_entries_take_an_index)
{
    struct log_point at = {0, 41, CLUSTER_ID};
    static const uint8_t kinds[] = {RECORD_ENTRY, RECORD_EPOCH_START, RECORD_TRIM, 99};
    for (int i = 0; i < COUNT(kinds); i++) {
        struct record record = {.kind = kinds[i]};
        record_write(&ring, at, &record, slice_of(NULL, 0));
        ck_assert(is_record(&ring, at));
        at = point_after(at, &record);
        ck_assert_uint_eq(at.index, 42);
    }
    ck_assert_uint_eq(at.position, 4 * sizeof(struct record));
}
END_TEST

/* XXH3 changes its method at 128 and 240 bytes, and a split record takes its streaming form. */
static const size_t lengths[] = {0, 1, 7, 8, 9, 88, 89, 200, 201, 216, 217, 600};

START_TEST(a_record_is_the_same_wherever_the_ring_ends)
{
    size_t length = lengths[_i];
    uint64_t size = record_size(length);
    struct record flat = write_entry(&ring, origin, length);
    static const uint64_t sizes[] = {1024, 1000};
    for (int i = 0; i < COUNT(sizes); i++) {
        struct ring target = {bytes, sizes[i]};
        for (uint64_t before_end = 0; before_end <= size; before_end += 8) {
            struct log_point at = {3 * target.size - before_end, 0, CLUSTER_ID};
            memset(bytes, 0xee, sizeof bytes);
            write_entry(&target, at, length);
            struct record found;
            uint8_t copy[sizeof payload];
            ck_assert(record_check(&target, at, size, &found));
            assert_same(found, flat);
            ring_read(&target, at.position + sizeof found, copy, length);
            ck_assert(memcmp(copy, payload, length) == 0 && bytes[target.size] == 0xee);
        }
    }
}
END_TEST

START_TEST(a_payload_may_come_in_two_parts)
{
    struct record whole = write_entry(&ring, origin, 30);
    struct record split = whole;
    setup();
    record_write(&ring, origin, &split, (struct slice){{payload, payload + 11}, {11, 19}});
    assert_same(split, whole);
}
END_TEST

/* Once in the middle of the ring, and once across its end. */
START_TEST(any_wrong_bit_fails)
{
    struct log_point at = {_i == 0 ? 64 : ring.size - 24, 0, CLUSTER_ID};
    write_entry(&ring, at, 21);
    for (uint64_t bit = 0; bit < 8 * record_size(21); bit++) {
        uint8_t *byte = &bytes[ring_offset(&ring, at.position + bit / 8)];
        *byte ^= 1U << bit % 8;
        ck_assert_msg(!is_record(&ring, at), "bit %ju", (uintmax_t)bit);
        *byte ^= 1U << bit % 8;
    }
    ck_assert(is_record(&ring, at));
}
END_TEST

/* A write's bytes land in any order, so any run of them may still be missing. */
START_TEST(a_torn_record_fails)
{
    uint8_t whole[72];
    write_entry(&ring, origin, 21);
    memcpy(whole, bytes, sizeof whole);
    int wrong = 0;
    for (size_t from = 0; from < sizeof whole; from++) {
        for (size_t to = from + 1; to <= sizeof whole; to++) {
            memcpy(bytes, whole, sizeof whole);
            memset(bytes + from, _i == 0 ? 0 : 0xee, to - from);
            wrong += is_record(&ring, origin) != (memcmp(bytes, whole, sizeof whole) == 0);
        }
    }
    ck_assert_int_eq(wrong, 0);
}
END_TEST

/* These records take no index and are all alike, so only the chain tells the laps apart. */
START_TEST(the_last_lap_fails)
{
    struct log_point at = origin;
    while (at.position < 3 * ring.size) {
        ck_assert(!is_record(&ring, at));
        struct record record = {.kind = RECORD_TRIM};
        record_write(&ring, at, &record, slice_of(payload, 16));
        ck_assert(is_record(&ring, at));
        at = point_after(at, &record);
    }
}
END_TEST

START_TEST(a_record_belongs_to_one_history)
{
    write_entry(&ring, origin, 8);
    ck_assert(!is_record(&ring, (struct log_point){0, 0, CLUSTER_ID + 1}));
    ck_assert(!is_record(&ring, (struct log_point){0, 1, CLUSTER_ID}));
}
END_TEST

/* A client knows the log so far. It plants a record where the tail will be after a shorter one. */
START_TEST(a_payload_that_imitates_a_record_fails)
{
    uint8_t imitation[64];
    struct ring workshop = {imitation, sizeof imitation};
    struct log_point guess = {0, 1, CLUSTER_ID};
    write_entry(&workshop, guess, 16);
    struct record carrier = {.kind = RECORD_ENTRY};
    record_write(&ring, origin, &carrier, slice_of(imitation, sizeof imitation));

    struct record shorter = write_entry(&ring, origin, 0);
    struct log_point tail = point_after(origin, &shorter);
    guess.position = tail.position;
    ck_assert(is_record(&ring, guess));
    ck_assert(!is_record(&ring, tail));
}
END_TEST

START_TEST(a_record_must_fit_its_room)
{
    struct record record = write_entry(&ring, origin, 21);
    uint64_t size = record_size(21);
    for (size_t room = 0; room <= size; room++) {
        /* The buffer ends where the array does, so that the sanitizer sees any step beyond. */
        uint8_t *flat = bytes + sizeof bytes - room;
        memcpy(flat, bytes, room);
        struct log_point at = {777, 0, CLUSTER_ID};
        struct cursor cursor = cursor_in_bytes(flat, room, at);
        ck_assert(cursor_check(&cursor) == (room == size));
        ck_assert(record_check(&ring, origin, room, &record) == (room == size));
    }
}
END_TEST

START_TEST(the_largest_entry_is_the_limit)
{
    static uint8_t large[MAX_RECORD_BYTES + 8];
    static uint8_t entry[MAX_ENTRY_BYTES + 1];
    struct ring target = {large, sizeof large};
    struct record record = {.kind = RECORD_ENTRY};
    record_write(&target, origin, &record, slice_of(entry, MAX_ENTRY_BYTES));
    ck_assert(is_record(&target, origin));
    record_write(&target, origin, &record, slice_of(entry, MAX_ENTRY_BYTES + 1));
    ck_assert(!is_record(&target, origin));
}
END_TEST

START_TEST(kind_zero_is_no_record)
{
    struct record record = {0};
    record_write(&ring, origin, &record, slice_of(NULL, 0));
    ck_assert(!is_record(&ring, origin));
}
END_TEST

int main(void)
{
    TCase *cases = tcase_create("record");
    tcase_add_checked_fixture(cases, setup, NULL);
    tcase_add_test(cases, the_encoding_is_fixed);
    tcase_add_test(cases, the_user_follows_the_kind);
    tcase_add_test(cases, only_entries_take_an_index);
    tcase_add_loop_test(cases, a_record_is_the_same_wherever_the_ring_ends, 0, COUNT(lengths));
    tcase_add_test(cases, a_payload_may_come_in_two_parts);
    tcase_add_loop_test(cases, any_wrong_bit_fails, 0, 2);
    tcase_add_loop_test(cases, a_torn_record_fails, 0, 2);
    tcase_add_test(cases, the_last_lap_fails);
    tcase_add_test(cases, a_record_belongs_to_one_history);
    tcase_add_test(cases, a_payload_that_imitates_a_record_fails);
    tcase_add_test(cases, a_record_must_fit_its_room);
    tcase_add_test(cases, the_largest_entry_is_the_limit);
    tcase_add_test(cases, kind_zero_is_no_record);
    return run_cases("record", cases);
}
