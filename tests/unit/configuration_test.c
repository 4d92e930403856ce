/* Lists of members: their encoding, and what two members make of each other's. */
#include <stdlib.h>

#include "common/wire/configuration.h"
#include "tests/unit/core_support.h"

static struct configuration provisional(uint16_t members)
{
    struct configuration configuration = {.members = members, .voters = members};
    FOR_MEMBERS (member, members)
        configuration.seats[member] =
            (struct seat){.port = 7000, .address = {'h', (char)('a' + member)}};
    return configuration;
}

static struct configuration first_version(uint16_t members)
{
    struct configuration configuration = provisional(members);
    configuration_advance(&configuration, 0);
    return configuration;
}

/* From a copy of exactly that length, so that a sanitizer sees any read beyond it. */
static bool decode(struct configuration *configuration, const uint8_t *bytes, size_t length)
{
    uint8_t *copy = malloc(max_u64(length, 1));
    ck_assert_ptr_nonnull(copy);
    bool good = configuration_decode(configuration, memcpy(copy, bytes, length), length);
    free(copy);
    return good;
}

START_TEST(the_largest_list_comes_back_whole_and_no_part_of_it_decodes)
{
    struct configuration configuration = first_version(member_bit(MAX_MEMBERS) - 1);
    configuration.generation = UINT64_MAX;
    configuration.voters = 0x4001;
    FOR_MEMBERS (member, configuration.members)
        memset(configuration.seats[member].address, 'a' + member, SEAT_ADDRESS_BYTES - 1);
    uint8_t bytes[CONFIGURATION_MAX_BYTES] = {0};
    size_t length = configuration_encode(&configuration, bytes);
    struct configuration back;
    ck_assert(decode(&back, bytes, sizeof bytes));
    assert_same(back, configuration);
    ck_assert(decode(&back, bytes, length));
    while (length-- > 0)
        ck_assert(!decode(&back, bytes, length));
}
END_TEST

START_TEST(nonsense_is_refused)
{
    static const struct {
        size_t at;
        uint8_t value;
    } flaws[] = {
        {13, 0x80}, /* a sixteenth member */
        {14, 0x03}, /* a voter that is no member */
        {14, 0x00}, /* no voter */
        {23, 0},    /* an empty address */
        {23, 3},    /* an address that runs off the end */
        {24, ' '},  {24, '\0'}, {25, 0x80},
    };
    struct configuration configuration = first_version(0x1);
    uint8_t bytes[CONFIGURATION_MAX_BYTES];
    size_t length = configuration_encode(&configuration, bytes);
    ck_assert(length == 26 && decode(&configuration, bytes, length));
    bytes[flaws[_i].at] = flaws[_i].value;
    ck_assert(!decode(&configuration, bytes, length));
}
END_TEST

START_TEST(whatever_garbage_decodes_is_a_sane_list)
{
    struct configuration configuration = first_version(0x15);
    uint8_t good[CONFIGURATION_MAX_BYTES];
    size_t length = configuration_encode(&configuration, good);
    int taken = 0;
    for (uint64_t round = 0; round < 5000; round++) {
        uint8_t bytes[CONFIGURATION_MAX_BYTES];
        memcpy(bytes, good, length);
        for (uint64_t bits = checksum_of(&round, sizeof round, 0); bits != 0; bits >>= 22U)
            bytes[(bits >> 8U) % length] = (uint8_t)bits;
        if (!decode(&configuration, bytes, length))
            continue;
        taken++;
        ck_assert(configuration.members < member_bit(MAX_MEMBERS) &&
                  !(configuration.voters & ~configuration.members));
        struct configuration again;
        ck_assert(decode(&again, bytes, configuration_encode(&configuration, bytes)));
        assert_same(again, configuration);
    }
    ck_assert(taken > 100 && taken < 4900);
}
END_TEST

START_TEST(a_seat_keeps_the_version_that_added_it)
{
    struct configuration configuration = first_version(0x3);
    configuration.members |= 0x4;
    configuration.seats[2] = provisional(0x4).seats[2];
    configuration_advance(&configuration, 17);
    ck_assert(configuration.era == 17 && configuration.era_after == 1 &&
              configuration.version == 2);
    ck_assert(configuration.seats[1].since == 1 && configuration.seats[2].since == 2);
    configuration_advance(&configuration, 17);
    ck_assert(configuration.era_after == 1 && configuration.version == 3);

    struct configuration restored = first_version(0x7);
    restored.generation = 33;
    ck_assert(configuration_is_newer(&restored, &configuration) &&
              !configuration_is_newer(&configuration, &configuration));
}
END_TEST

START_TEST(an_address_is_found_in_any_case_but_only_at_its_port)
{
    struct configuration configuration = first_version(0x5);
    ck_assert_int_eq(
        configuration_find(&configuration, &(struct seat){.port = 7000, .address = "HC"}), 2);
    ck_assert_int_eq(
        configuration_find(&configuration, &(struct seat){.port = 7001, .address = "hc"}),
        NO_MEMBER);
}
END_TEST

START_TEST(a_later_holder_of_an_index_is_another_member)
{
    struct configuration old = first_version(0x3);
    struct configuration later = old;
    later.version = later.seats[1].since = 3;
    ck_assert(configuration_agrees_on(&old, &later, 0));
    ck_assert(!configuration_agrees_on(&old, &later, 1) &&
              !configuration_agrees_on(&old, &later, 2));
    struct configuration file = provisional(0x3);
    ck_assert(configuration_agrees_on(&file, &later, 1));
}
END_TEST

static void assert_verdict(struct configuration ours, struct configuration theirs, int peer,
                           enum handshake_verdict expected)
{
    ck_assert_int_eq(configuration_handshake(&ours, 0, &theirs, peer), expected);
    ck_assert_int_eq(configuration_handshake(&theirs, peer, &ours, 0), expected);
}

START_TEST(members_link_by_one_list_alone)
{
    assert_verdict(provisional(0x7), provisional(0x7), 1, HANDSHAKE_LINK);
    assert_verdict(provisional(0x7), provisional(0x3), 1, HANDSHAKE_MISMATCH);
    assert_verdict(provisional(0x7), first_version(0x3), 1, HANDSHAKE_BEHIND);
    assert_verdict(first_version(0x3), first_version(0x3), 0, HANDSHAKE_MISMATCH);
    assert_verdict(provisional(0x3), provisional(0x3), 2, HANDSHAKE_MISMATCH);

    struct configuration restored = first_version(0x7);
    restored.generation = 17;
    assert_verdict(restored, first_version(0x7), 1, HANDSHAKE_BEHIND);
}
END_TEST

START_TEST(a_member_that_knows_of_its_removal_is_no_stranger)
{
    assert_verdict(first_version(0x3), first_version(0x3), 2, HANDSHAKE_BEHIND);
    assert_verdict(first_version(0x6), first_version(0x6), 2, HANDSHAKE_BEHIND);
    assert_verdict(first_version(0x3), first_version(0x5), 2, HANDSHAKE_MISMATCH);
}
END_TEST

int main(void)
{
    TCase *cases = tcase_create("configuration");
    tcase_add_test(cases, the_largest_list_comes_back_whole_and_no_part_of_it_decodes);
    tcase_add_loop_test(cases, nonsense_is_refused, 0, 8);
    tcase_add_test(cases, whatever_garbage_decodes_is_a_sane_list);
    tcase_add_test(cases, a_seat_keeps_the_version_that_added_it);
    tcase_add_test(cases, an_address_is_found_in_any_case_but_only_at_its_port);
    tcase_add_test(cases, a_later_holder_of_an_index_is_another_member);
    tcase_add_test(cases, members_link_by_one_list_alone);
    tcase_add_test(cases, a_member_that_knows_of_its_removal_is_no_stranger);
    return run_cases("configuration", cases);
}
