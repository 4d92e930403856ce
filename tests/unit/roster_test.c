/* Lists of members: their encoding, and what two members make of each other's. */
#include <stdlib.h>

#include "common/roster.h"
#include "tests/unit/core_support.h"

static struct roster provisional(uint16_t members)
{
    struct roster roster = {.members = members, .voters = members};
    FOR_MEMBERS (member, members)
        roster.seats[member] = (struct seat){.port = 7000, .address = {'h', (char)('a' + member)}};
    return roster;
}

static struct roster first_version(uint16_t members)
{
    struct roster roster = provisional(members);
    roster_advance(&roster, 0);
    return roster;
}

/* From a copy of exactly that length, so that a sanitizer sees any read beyond it. */
static bool decode(struct roster *roster, const uint8_t *bytes, size_t length)
{
    uint8_t *copy = malloc(max_u64(length, 1));
    ck_assert_ptr_nonnull(copy);
    bool good = roster_decode(roster, memcpy(copy, bytes, length), length);
    free(copy);
    return good;
}

START_TEST(the_largest_list_comes_back_whole_and_no_part_of_it_decodes)
{
    struct roster roster = first_version(member_bit(MAX_MEMBERS) - 1);
    roster.generation = UINT64_MAX;
    roster.voters = 0x4001;
    FOR_MEMBERS (member, roster.members)
        memset(roster.seats[member].address, 'a' + member, SEAT_ADDRESS_BYTES - 1);
    uint8_t bytes[ROSTER_MAX_BYTES] = {0};
    size_t length = roster_encode(&roster, bytes);
    struct roster back;
    ck_assert(decode(&back, bytes, sizeof bytes));
    assert_same(back, roster);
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
    struct roster roster = first_version(0x1);
    uint8_t bytes[ROSTER_MAX_BYTES];
    size_t length = roster_encode(&roster, bytes);
    ck_assert(length == 26 && decode(&roster, bytes, length));
    bytes[flaws[_i].at] = flaws[_i].value;
    ck_assert(!decode(&roster, bytes, length));
}
END_TEST

START_TEST(whatever_garbage_decodes_is_a_sane_list)
{
    struct roster roster = first_version(0x15);
    uint8_t good[ROSTER_MAX_BYTES];
    size_t length = roster_encode(&roster, good);
    int taken = 0;
    for (uint64_t round = 0; round < 5000; round++) {
        uint8_t bytes[ROSTER_MAX_BYTES];
        memcpy(bytes, good, length);
        for (uint64_t bits = checksum_of(&round, sizeof round, 0); bits != 0; bits >>= 22U)
            bytes[(bits >> 8U) % length] = (uint8_t)bits;
        if (!decode(&roster, bytes, length))
            continue;
        taken++;
        ck_assert(roster.members < member_bit(MAX_MEMBERS) && !(roster.voters & ~roster.members));
        struct roster again;
        ck_assert(decode(&again, bytes, roster_encode(&roster, bytes)));
        assert_same(again, roster);
    }
    ck_assert(taken > 100 && taken < 4900);
}
END_TEST

START_TEST(a_seat_keeps_the_version_that_added_it)
{
    struct roster roster = first_version(0x3);
    roster.members |= 0x4;
    roster.seats[2] = provisional(0x4).seats[2];
    roster_advance(&roster, 17);
    ck_assert(roster.era == 17 && roster.era_after == 1 && roster.version == 2);
    ck_assert(roster.seats[1].since == 1 && roster.seats[2].since == 2);
    roster_advance(&roster, 17);
    ck_assert(roster.era_after == 1 && roster.version == 3);

    struct roster restored = first_version(0x7);
    restored.generation = 33;
    ck_assert(roster_is_newer(&restored, &roster) && !roster_is_newer(&roster, &roster));
}
END_TEST

START_TEST(an_address_is_found_in_any_case_but_only_at_its_port)
{
    struct roster roster = first_version(0x5);
    ck_assert_int_eq(roster_find(&roster, &(struct seat){.port = 7000, .address = "HC"}), 2);
    ck_assert_int_eq(roster_find(&roster, &(struct seat){.port = 7001, .address = "hc"}),
                     NO_MEMBER);
}
END_TEST

START_TEST(a_later_holder_of_an_index_is_another_member)
{
    struct roster old = first_version(0x3);
    struct roster later = old;
    later.version = later.seats[1].since = 3;
    ck_assert(roster_agrees_on(&old, &later, 0));
    ck_assert(!roster_agrees_on(&old, &later, 1) && !roster_agrees_on(&old, &later, 2));
    struct roster file = provisional(0x3);
    ck_assert(roster_agrees_on(&file, &later, 1));
}
END_TEST

static void assert_meeting(struct roster ours, struct roster theirs, int peer,
                           enum roster_verdict expected)
{
    ck_assert_int_eq(roster_meet(&ours, 0, &theirs, peer), expected);
    ck_assert_int_eq(roster_meet(&theirs, peer, &ours, 0), expected);
}

START_TEST(members_link_by_one_list_alone)
{
    assert_meeting(provisional(0x7), provisional(0x7), 1, MEETING_LINK);
    assert_meeting(provisional(0x7), provisional(0x3), 1, MEETING_STRANGERS);
    assert_meeting(provisional(0x7), first_version(0x3), 1, MEETING_BEHIND);
    assert_meeting(first_version(0x3), first_version(0x3), 0, MEETING_STRANGERS);
    assert_meeting(provisional(0x3), provisional(0x3), 2, MEETING_STRANGERS);

    struct roster restored = first_version(0x7);
    restored.generation = 17;
    assert_meeting(restored, first_version(0x7), 1, MEETING_BEHIND);
}
END_TEST

START_TEST(a_member_that_knows_of_its_removal_is_no_stranger)
{
    assert_meeting(first_version(0x3), first_version(0x3), 2, MEETING_BEHIND);
    assert_meeting(first_version(0x6), first_version(0x6), 2, MEETING_BEHIND);
    assert_meeting(first_version(0x3), first_version(0x5), 2, MEETING_STRANGERS);
}
END_TEST

int main(void)
{
    TCase *cases = tcase_create("roster");
    tcase_add_test(cases, the_largest_list_comes_back_whole_and_no_part_of_it_decodes);
    tcase_add_loop_test(cases, nonsense_is_refused, 0, 8);
    tcase_add_test(cases, whatever_garbage_decodes_is_a_sane_list);
    tcase_add_test(cases, a_seat_keeps_the_version_that_added_it);
    tcase_add_test(cases, an_address_is_found_in_any_case_but_only_at_its_port);
    tcase_add_test(cases, a_later_holder_of_an_index_is_another_member);
    tcase_add_test(cases, members_link_by_one_list_alone);
    tcase_add_test(cases, a_member_that_knows_of_its_removal_is_no_stranger);
    return run_cases("roster", cases);
}
