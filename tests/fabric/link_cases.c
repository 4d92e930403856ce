/* Links, heartbeats and messages. */
#include <string.h>

#include "tests/fabric/cluster.h"

/* More than any fabric may queue for a peer that takes nothing: about 40 MiB. */
#define FLOOD_MESSAGES 20000

START_TEST(a_link_comes_up_however_late_one_end_connects)
{
    int early = _i;
    int late = 1 - _i;
    start(0);
    start(1);
    CALL(early, connect, late);
    cluster_settle();
    ck_assert(!heard[early][late].up && !heard[late][early].up);
    CALL(late, connect, early);
    AWAIT(heard[0][1].up && heard[1][0].up);
}
END_TEST

START_TEST(nothing_works_without_a_link)
{
    start(0);
    struct ticket request = {0};
    struct ticket answer = {0};
    struct piece piece = filled_piece(0, 0, 8, 1);
    CALL(0, disconnect, 1);
    CALL(0, read_beat, 1);
    CALL(0, abandon, 1);
    CALL0(0, revoke);
    ck_assert(!send_message(0, 1));
    ck_assert(!CALL(0, ask, 1, &request));
    ck_assert(!CALL(0, grant, 1, &request, &answer));
    ck_assert(!accept_grant(0, 1, &answer));
    ck_assert(!post(0, 1, &piece, 1));
    cluster_settle();
    ck_assert(!heard[0][1].up && !heard[0][1].down && !heard[0][1].crashed);
}
END_TEST

START_TEST(a_link_can_be_dropped_at_any_step_of_its_set_up)
{
    start(0);
    start(1);
    for (int steps = 0; steps < 4; steps++) {
        CALL(0, connect, 1);
        CALL(1, connect, 0);
        for (int i = 0; i < steps; i++)
            cluster_step();
        link_down(0, 1);
    }
    cluster_settle();
    ck_assert(!heard[0][1].up && !heard[0][1].down && !heard[1][0].up && !heard[1][0].down);
    link_up(0, 1);
    ck_assert(send_message(0, 1));
    AWAIT(heard[1][0].messages == 1);
}
END_TEST

START_TEST(garbage_in_the_set_up_breaks_only_that_link)
{
    static const size_t lengths[] = {1, 8, 100, 4096};
    start(0);
    start(1);
    start(2);
    link_up(0, 2);
    uint8_t garbage[4096];
    memset(garbage, 0xee, sizeof garbage);
    CALL(0, connect, 1);
    CALL(0, setup, 1, garbage, lengths[_i]);
    AWAIT(heard[0][1].down);

    ck_assert(send_message(2, 0));
    AWAIT(heard[0][2].messages == 1);
    link_down(0, 1);
    link_up(0, 1);
}
END_TEST

START_TEST(a_read_gives_the_latest_beat_with_no_help_unless_declared)
{
    start_all_linked();
    for (unsigned round = 1; round <= 3; round++) {
        uint8_t beat[FABRIC_BEAT_BYTES];
        for (size_t i = 0; i < sizeof beat; i++)
            beat[i] = (uint8_t)(round * 7 + i);
        CALL(0, publish, beat);
        members[0].away = !target_takes_part();
        CALL(1, read_beat, 0);
        CALL(2, read_beat, 0);
        AWAIT(heard[1][0].beats == round && heard[2][0].beats == round);
        ck_assert_mem_eq(heard[1][0].beat, beat, sizeof beat);
        ck_assert_mem_eq(heard[2][0].beat, beat, sizeof beat);
        members[0].away = false;
    }
    ck_assert(!heard[1][0].crashed && !heard[2][0].crashed);
}
END_TEST

START_TEST(only_one_read_is_outstanding)
{
    start_all_linked();
    for (int i = 0; i < 100; i++)
        CALL(0, read_beat, 1);
    AWAIT(heard[0][1].beats > 0);
    cluster_settle();
    ck_assert_uint_eq(heard[0][1].beats, 1);
}
END_TEST

START_TEST(messages_arrive_whole_in_order_and_once)
{
    const unsigned count = 500;
    start_all_linked();
    for (unsigned i = 0; i < count; i++) {
        AWAIT(send_message(0, 1));
        AWAIT(send_message(1, 0));
        AWAIT(send_message(2, 1));
    }
    AWAIT(heard[1][0].messages >= count && heard[0][1].messages >= count &&
          heard[1][2].messages >= count);
    cluster_settle();
    ck_assert_uint_eq(heard[1][0].messages, count);
    ck_assert_uint_eq(heard[0][1].messages, count);
    ck_assert_uint_eq(heard[1][2].messages, count);
    ck_assert_uint_eq(heard[2][0].messages, 0);
}
END_TEST

START_TEST(a_message_waits_for_the_receivers_link)
{
    start(0);
    start(1);
    CALL(0, connect, 1);
    CALL(1, connect, 0);
    for (int turn = 0; !heard[0][1].up && !heard[1][0].up; turn++) {
        ck_assert(!heard[0][1].down && !heard[1][0].down);
        members[turn % 2].away = true;
        cluster_step();
        members[turn % 2].away = false;
    }
    int first = heard[0][1].up ? 0 : 1;
    ck_assert(send_message(first, 1 - first));
    AWAIT(heard[1 - first][first].messages == 1);
}
END_TEST

START_TEST(a_full_queue_refuses_and_loses_nothing)
{
    start_all_linked();
    members[1].away = true;
    unsigned sent = 0;
    for (int round = 0; round < 2; round++) {
        while (sent < FLOOD_MESSAGES && send_message(0, 1))
            sent++;
        cluster_settle();
    }
    ck_assert_uint_gt(sent, 0);
    ck_assert_uint_lt(sent, FLOOD_MESSAGES);

    ck_assert(send_message(0, 2));
    CALL(0, read_beat, 2);
    AWAIT(heard[2][0].messages == 1 && heard[0][2].beats == 1);

    members[1].away = false;
    AWAIT(send_message(0, 1));
    AWAIT(heard[1][0].messages == sent + 1);
    ck_assert(!heard[0][1].down && !heard[1][0].down);
}
END_TEST

START_TEST(pending_events_die_with_the_link)
{
    start_all_linked();
    obtain_grant(1, 0);
    struct piece piece = filled_piece(1, 0, 8, 1);
    members[1].away = true;
    ck_assert(send_message(0, 1) && send_message(0, 1));
    ck_assert(post(1, 0, &piece, 1));
    CALL(1, read_beat, 0);
    cluster_settle();
    members[1].away = false;

    link_down(0, 1);
    link_up(0, 1);
    cluster_settle();
    ck_assert_uint_eq(heard[1][0].messages + heard[1][0].beats + heard[1][0].written, 0);
    ck_assert(send_message(0, 1));
    AWAIT(heard[1][0].messages == 1);
}
END_TEST

START_TEST(a_member_that_closes_is_seen_gone_and_can_return)
{
    start_all_linked();
    stop(2);
    AWAIT(sees_gone(0, 2));
    AWAIT(sees_gone(1, 2));
    ck_assert(!heard[0][1].crashed && !heard[0][1].down);

    link_down(0, 2);
    link_down(1, 2);
    start(2);
    link_up(0, 2);
    CALL(0, read_beat, 2);
    AWAIT(heard[0][2].beats == 1);
    ck_assert(!heard[0][2].crashed);
}
END_TEST

TCase *link_cases(void)
{
    TCase *cases = tcase_create("links");
    tcase_add_loop_test(cases, a_link_comes_up_however_late_one_end_connects, 0, 2);
    tcase_add_test(cases, nothing_works_without_a_link);
    tcase_add_test(cases, a_link_can_be_dropped_at_any_step_of_its_set_up);
    tcase_add_loop_test(cases, garbage_in_the_set_up_breaks_only_that_link, 0, 4);
    tcase_add_test(cases, a_read_gives_the_latest_beat_with_no_help_unless_declared);
    tcase_add_test(cases, only_one_read_is_outstanding);
    tcase_add_test(cases, messages_arrive_whole_in_order_and_once);
    tcase_add_test(cases, a_message_waits_for_the_receivers_link);
    tcase_add_test(cases, a_full_queue_refuses_and_loses_nothing);
    tcase_add_test(cases, pending_events_die_with_the_link);
    tcase_add_test(cases, a_member_that_closes_is_seen_gone_and_can_return);
    return cases;
}
