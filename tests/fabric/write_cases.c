/* Grants and writes. Member 0 is the first writer, 1 the target and 2 the rival. */
#include <string.h>

#include "tests/fabric/cluster.h"

#define LARGE ((uint32_t)MIB)

static void start_with_grant(void)
{
    start_all_linked();
    obtain_grant(0, 1);
}

START_TEST(a_completed_write_is_there_after_the_revoke)
{
    static const uint32_t lengths[] = {1, COPIED_PIECE_BYTES, COPIED_PIECE_BYTES + 1, 4097, LARGE};
    start_with_grant();
    write_succeeds(0, 1, 4093, lengths[_i], 0xaa);
    CALL0(1, revoke);
    ck_assert(holds(1, 4093, lengths[_i], 0xaa));
    ck_assert_uint_eq(count_bytes(1, 0, GRANTED_BYTES, 0), GRANTED_BYTES - lengths[_i]);
}
END_TEST

START_TEST(pieces_come_from_any_allowed_source_and_reach_both_ends_of_the_region)
{
    start_with_grant();
    uint8_t small[COPIED_PIECE_BYTES];
    memset(small, 1, sizeof small);
    memset(members[0].granted + GRANTED_BYTES - 5000, 2, 5000);
    memset(members[0].feed + FEED_BYTES - 300, 3, 300);
    struct piece pieces[MAX_WRITE_PIECES] = {
        {small, 0, sizeof small},
        {members[0].granted + GRANTED_BYTES - 5000, GRANTED_RING_OFFSET, 5000},
        {members[0].feed + FEED_BYTES - 300, GRANTED_BYTES - 300, 300},
        {small, 100000, 3},
    };
    uint64_t token = post(0, 1, pieces, MAX_WRITE_PIECES);
    ck_assert(token);
    memset(small, 0xff, sizeof small);
    AWAIT(heard[0][1].written == token);

    CALL0(1, revoke);
    ck_assert(holds(1, 0, sizeof small, 1));
    ck_assert(holds(1, GRANTED_RING_OFFSET, 5000, 2));
    ck_assert(holds(1, GRANTED_BYTES - 300, 300, 3));
    ck_assert(holds(1, 100000, 3, 1));
}
END_TEST

START_TEST(completions_come_in_order_and_cover_every_earlier_write)
{
    const uint32_t length = 1000;
    start_with_grant();
    for (uint64_t i = 0; i < 300; i++) {
        struct piece piece = filled_piece(0, i * length, length, 0xaa);
        if (i < MAX_WRITES_IN_FLIGHT)
            ck_assert_msg(post(0, 1, &piece, 1), "too few writes fit in flight");
        else
            AWAIT(post(0, 1, &piece, 1));
    }
    AWAIT(heard[0][1].written >= 200);
    uint64_t written = heard[0][1].written;
    CALL0(1, revoke);
    ck_assert(holds(1, 0, written * length, 0xaa));
}
END_TEST

START_TEST(writes_without_a_token_land_silently_and_never_clog_the_queue)
{
    const uint64_t count = 2000;
    start_with_grant();
    for (uint64_t i = 0; i < count; i++) {
        struct piece piece = filled_piece(0, i * 8, 8, 0xaa);
        AWAIT(CALL(0, write, 1, &piece, 1, 0));
    }
    cluster_settle();
    struct piece last = filled_piece(0, count * 8, 8, 0xaa);
    AWAIT(post(0, 1, &last, 1));
    AWAIT(heard[0][1].written == 1);
    CALL0(1, revoke);
    ck_assert(holds(1, 0, (count + 1) * 8, 0xaa));
}
END_TEST

START_TEST(one_writer_holds_grants_on_several_rings_while_granting_its_own)
{
    start_with_grant();
    obtain_grant(0, 2);
    obtain_grant(1, 0);
    write_succeeds(1, 0, 0, 100, 1);
    CALL0(1, revoke);
    write_fails(0, 1, 0, 100, 2);
    write_succeeds(0, 2, 0, 100, 3);
    write_succeeds(1, 0, 100, 100, 1);
    CALL0(0, revoke);
    CALL0(2, revoke);
    ck_assert(holds(0, 0, 200, 1) && holds(1, 0, 100, 0) && holds(2, 0, 100, 3));
}
END_TEST

START_TEST(a_link_alone_gives_no_right_to_write)
{
    start_with_grant();
    struct piece piece = filled_piece(2, 0, 100, 0xbb);
    ck_assert(!post(2, 1, &piece, 1));
    struct ticket request = ask(2, 1);
    ck_assert(!post(2, 1, &piece, 1));
    grant(1, 2, &request);
    ck_assert(!post(2, 1, &piece, 1));
    cluster_settle();
    ck_assert(holds(1, 0, GRANTED_BYTES, 0));
}
END_TEST

START_TEST(a_revoked_writer_fails_once_and_until_its_next_grant)
{
    start_with_grant();
    write_succeeds(0, 1, 0, 100, 0xaa);
    CALL0(1, revoke);
    take_snapshot(1);

    struct piece piece = filled_piece(0, 0, 100, 0xbb);
    for (int i = 0; i < 5; i++)
        post(0, 1, &piece, 1);
    AWAIT(heard[0][1].failures == 1);
    ck_assert(!post(0, 1, &piece, 1));
    cluster_settle();
    ck_assert_uint_eq(heard[0][1].written, 1);
    ck_assert(matches_snapshot(1));

    /* The failure leaves heartbeats and messages alone. */
    ck_assert(send_message(0, 1) && send_message(1, 0));
    CALL(0, read_beat, 1);
    AWAIT(heard[1][0].messages == 1 && heard[0][1].messages == 1 && heard[0][1].beats == 1);

    obtain_grant(0, 1);
    write_succeeds(0, 1, 0, 100, 0xcc);
    CALL0(1, revoke);
    ck_assert(holds(1, 0, 100, 0xcc));
}
END_TEST

START_TEST(a_refused_write_without_a_token_is_reported_too)
{
    start_with_grant();
    CALL0(1, revoke);
    struct piece piece = filled_piece(0, 0, 8, 0xaa);
    CALL(0, write, 1, &piece, 1, 0);
    AWAIT(heard[0][1].failures == 1);
}
END_TEST

START_TEST(a_new_grant_deposes_the_old_writer)
{
    start_with_grant();
    for (uint8_t round = 1; round <= 6; round++) {
        int old = round % 2 ? 0 : 2;
        obtain_grant(2 - old, 1);
        write_succeeds(2 - old, 1, 0, 5000, round);
        write_fails(old, 1, 0, 5000, 0xee);
        ck_assert_uint_eq(heard[old][1].failures, 1);
        write_succeeds(2 - old, 1, 5000, 8, round);
        ck_assert(holds(1, 0, 5008, round));
    }
}
END_TEST

START_TEST(an_old_grant_does_not_revive_when_the_same_member_is_granted_again)
{
    start_all_linked();
    struct ticket request = ask(0, 1);
    struct ticket answer = grant(1, 0, &request);
    ck_assert(accept_grant(0, 1, &answer));
    write_succeeds(0, 1, 0, 100, 0xaa);

    /* The request arrives a second time, and the writer never hears the new answer. */
    grant(1, 0, &request);
    write_fails(0, 1, 0, 100, 0xbb);
    ck_assert(holds(1, 0, 100, 0xaa));
}
END_TEST

START_TEST(only_the_answer_to_the_latest_ask_is_accepted)
{
    start_with_grant();
    struct ticket request = ask(0, 1);
    struct piece piece = filled_piece(0, 0, 8, 0xaa);
    ck_assert_msg(!post(0, 1, &piece, 1), "asking did not abandon the earlier grant");
    struct ticket stale = grant(1, 0, &request);

    request = ask(0, 1);
    ck_assert(!accept_grant(0, 1, &stale));
    ck_assert(!post(0, 1, &piece, 1));
    obtain_grant(0, 1);
    write_succeeds(0, 1, 0, 8, 0xaa);
}
END_TEST

START_TEST(nothing_lands_after_a_revoke_with_writes_in_flight)
{
    const uint32_t length = 128 * KIB;
    start_with_grant();
    for (uint64_t i = 0; i < 8; i++) {
        struct piece piece = filled_piece(0, i * length, length, 0xaa);
        ck_assert(post(0, 1, &piece, 1));
    }
    for (int steps = 0; steps < _i; steps++)
        cluster_step();
    if (_i % 2)
        obtain_grant(2, 1);
    else
        CALL0(1, revoke);
    take_snapshot(1);

    AWAIT(heard[0][1].written == 8 || heard[0][1].failures == 1);
    cluster_settle();
    ck_assert(matches_snapshot(1));
    ck_assert(heard[0][1].written == 0 || holds(1, 0, heard[0][1].written * length, 0xaa));
}
END_TEST

START_TEST(after_abandoning_no_source_is_read_and_no_event_follows)
{
    start_with_grant();
    struct piece piece = filled_piece(0, 0, LARGE, 0xaa);
    ck_assert(post(0, 1, &piece, 1));
    abandon(0, 1);
    piece = filled_piece(0, 0, LARGE, 0xbb);
    ck_assert(!post(0, 1, &piece, 1));
    cluster_settle();
    CALL0(1, revoke);
    ck_assert_uint_eq(count_bytes(1, 0, LARGE, 0xbb), 0);

    obtain_grant(0, 1);
    write_succeeds(0, 1, 0, 8, 0xcc);
}
END_TEST

START_TEST(a_write_past_the_region_is_refused)
{
    static const uint64_t offsets[] = {GRANTED_BYTES - 7, GRANTED_BYTES, UINT64_MAX - 7};
    start_with_grant();
    struct piece piece = {members[0].feed, offsets[_i], 8};
    memset(members[0].feed, 0xaa, 8);
    ck_assert(post(0, 1, &piece, 1));
    AWAIT(heard[0][1].failures == 1);
    ck_assert_uint_eq(heard[0][1].written, 0);
    ck_assert(holds(1, 0, GRANTED_BYTES, 0));
}
END_TEST

START_TEST(disconnecting_revokes_that_peer_and_no_other)
{
    start_with_grant();
    link_down(1, 2);
    write_succeeds(0, 1, 0, 100, 0xaa);
    CALL(1, disconnect, 0);
    write_fails(0, 1, 0, 100, 0xbb);
    ck_assert(holds(1, 0, 100, 0xaa));

    link_down(0, 1);
    link_up(0, 1);
    struct piece piece = filled_piece(0, 0, 100, 0xbb);
    ck_assert_msg(!post(0, 1, &piece, 1), "a grant outlived its link");
}
END_TEST

START_TEST(a_grant_does_not_survive_its_givers_restart)
{
    start_with_grant();
    write_succeeds(0, 1, 0, 100, 0xaa);
    stop(1);
    link_down(1, 2);
    start(1);
    link_up(1, 2);
    obtain_grant(2, 1);
    write_fails(0, 1, 0, 100, 0xbb);
    ck_assert(holds(1, 0, 100, 0xaa));
}
END_TEST

TCase *write_cases(void)
{
    TCase *cases = tcase_create("writes");
    tcase_add_loop_test(cases, a_completed_write_is_there_after_the_revoke, 0, 5);
    tcase_add_test(cases, pieces_come_from_any_allowed_source_and_reach_both_ends_of_the_region);
    tcase_add_test(cases, completions_come_in_order_and_cover_every_earlier_write);
    tcase_add_test(cases, writes_without_a_token_land_silently_and_never_clog_the_queue);
    tcase_add_test(cases, one_writer_holds_grants_on_several_rings_while_granting_its_own);
    tcase_add_test(cases, a_link_alone_gives_no_right_to_write);
    tcase_add_test(cases, a_revoked_writer_fails_once_and_until_its_next_grant);
    tcase_add_test(cases, a_refused_write_without_a_token_is_reported_too);
    tcase_add_test(cases, a_new_grant_deposes_the_old_writer);
    tcase_add_test(cases, an_old_grant_does_not_revive_when_the_same_member_is_granted_again);
    tcase_add_test(cases, only_the_answer_to_the_latest_ask_is_accepted);
    tcase_add_loop_test(cases, nothing_lands_after_a_revoke_with_writes_in_flight, 0, 4);
    tcase_add_test(cases, after_abandoning_no_source_is_read_and_no_event_follows);
    tcase_add_loop_test(cases, a_write_past_the_region_is_refused, 0, 3);
    tcase_add_test(cases, disconnecting_revokes_that_peer_and_no_other);
    tcase_add_test(cases, a_grant_does_not_survive_its_givers_restart);
    return cases;
}
