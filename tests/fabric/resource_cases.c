/* What a real fabric asks of the system: sleeping, system calls, descriptors, threads and files. */
#include "tests/fabric/child.h"
#include "tests/fabric/cluster.h"
#include "tests/fabric/real.h"
#include "tests/fabric/scratch.h"

/* The others are in this process too, so they must be run for the sleeper to get its answer. */
static void serve_sleeper(int index)
{
    members[index].away = true;
    AWAIT(turns_readable(index, 0));
    members[index].away = false;
}

/* Sleeps as the daemon does, unless there is something to do already, then takes the events. */
static void sleep_and_step(int index)
{
    if (CALL0(index, rest)) {
        if (target_takes_part())
            serve_sleeper(index);
        ck_assert_msg(turns_readable(index, PATIENCE_NS), "slept through an event");
    }
    CALL0(index, wake);
    cluster_step();
}

static bool rests_undisturbed(int index)
{
    CALL0(index, wake);
    if (CALL0(index, rest) && !turns_readable(index, 10 * MILLISECOND))
        return true;
    CALL0(index, wake);
    return false;
}

START_TEST(a_message_wakes_a_sleeper_and_waking_clears_the_descriptor)
{
    start_all_linked();
    for (unsigned round = 1; round <= 3; round++) {
        AWAIT(rests_undisturbed(1));
        ck_assert(send_message(round % 2 ? 0 : 2, 1));
        ck_assert(turns_readable(1, PATIENCE_NS));
        CALL0(1, wake);
        AWAIT(heard[1][0].messages + heard[1][2].messages == round);
    }
    AWAIT(rests_undisturbed(1));
    CALL0(1, wake);
}
END_TEST

START_TEST(nobody_rests_with_an_event_waiting)
{
    start_all_linked();
    members[1].away = true;
    ck_assert(send_message(0, 1));
    cluster_settle();
    members[1].away = false;
    while (heard[1][0].messages == 0)
        sleep_and_step(1);
}
END_TEST

START_TEST(beats_completions_and_failures_end_a_sleep)
{
    start_all_linked();
    obtain_grant(0, 1);
    CALL(0, read_beat, 1);
    while (heard[0][1].beats == 0)
        sleep_and_step(0);

    struct piece piece = filled_piece(0, 0, 100000, 0xaa);
    ck_assert(post(0, 1, &piece, 1));
    while (heard[0][1].written == 0)
        sleep_and_step(0);

    CALL0(1, revoke);
    post(0, 1, &piece, 1);
    while (heard[0][1].failures == 0)
        sleep_and_step(0);
}
END_TEST

START_TEST(no_wake_up_is_lost_between_two_sleepers)
{
    const unsigned rounds = real_fabric_is_shm() ? 3000 : 300;
    spawn(1);
    start(0);
    link_up(0, 1);
    begin_echo(1, 0, rounds);
    for (unsigned round = 1; round <= rounds; round++) {
        ck_assert(send_message(0, 1));
        while (heard[0][1].messages < round)
            sleep_and_step(0);
    }
    finish_task(1);
}
END_TEST

START_TEST(a_target_that_takes_part_is_woken_for_reads_and_writes)
{
    start_all_linked();
    obtain_grant(0, 1);
    AWAIT(rests_undisturbed(1));
    CALL(0, read_beat, 1);
    ck_assert(turns_readable(1, PATIENCE_NS));
    CALL0(1, wake);
    AWAIT(heard[0][1].beats == 1);

    /* More than the sockets hold, so the writer too must be woken to go on. */
    AWAIT(rests_undisturbed(1));
    struct piece piece = filled_piece(0, 0, RING_BYTES, 0xaa);
    for (int i = 0; i < MAX_WRITES_IN_FLIGHT; i++)
        ck_assert(post(0, 1, &piece, 1));
    ck_assert(turns_readable(1, PATIENCE_NS));
    CALL0(1, wake);
    while (heard[0][1].written < MAX_WRITES_IN_FLIGHT)
        sleep_and_step(0);
}
END_TEST

START_TEST(looking_for_events_makes_no_system_call)
{
    spawn(0);
    start_all_linked();
    obtain_grant(0, 1);
    cluster_settle();
    ck_assert(runs_without_system_calls(0, NO_MEMBER));
}
END_TEST

struct holdings {
    int descriptors;
    int threads;
    int shared_mappings;
    int files;
};

static struct holdings measure_holdings(void)
{
    struct holdings now = {
        .descriptors = count_entries("/proc/self/fd"),
        .threads = count_entries("/proc/self/task"),
        .shared_mappings = count_mappings("-s ", ""),
    };
    for (int index = 0; index < MEMBERS; index++) {
        char folder[PATH_MAX];
        member_path(folder, index, NULL);
        now.files += count_entries(folder);
    }
    return now;
}

static bool holds_no_more_than(struct holdings limit)
{
    struct holdings now = measure_holdings();
    return now.descriptors <= limit.descriptors && now.threads <= limit.threads &&
           now.shared_mappings <= limit.shared_mappings && now.files <= limit.files;
}

static void use_and_break_link(void)
{
    obtain_grant(0, 1);
    write_succeeds(0, 1, 0, 100, 0xaa);
    CALL0(1, revoke);
    write_fails(0, 1, 0, 100, 0xbb);
    obtain_grant(1, 0);
    ck_assert(send_message(0, 1));
    link_down(0, 1);

    CALL(0, connect, 1);
    link_down(0, 1);
    link_up(0, 1);
}

START_TEST(reconnecting_leaks_nothing)
{
    start_all_linked();
    use_and_break_link();
    cluster_settle();
    struct holdings before = measure_holdings();
    for (int round = 0; round < 20; round++)
        use_and_break_link();
    AWAIT(holds_no_more_than(before));
}
END_TEST

START_TEST(closing_leaves_only_the_ring)
{
    /* Once beforehand, since a library may keep something from its first use. */
    start_all_linked();
    cluster_end();
    struct holdings before = measure_holdings();
    ck_assert_int_eq(before.files, 2 * MEMBERS); /* each member's ring, and the test's feed */
    ck_assert_int_eq(count_mappings(scratch_folder(), ""), 0);

    cluster_begin(real_harness());
    start_all_linked();
    use_and_break_link();
    obtain_grant(0, 1);
    link_down(1, 2);
    CALL(1, connect, 2);
    cluster_end();
    AWAIT(holds_no_more_than(before));
}
END_TEST

START_TEST(a_restart_clears_away_a_killed_runs_files)
{
    spawn(0);
    start(1);
    link_up(0, 1);
    CALL(0, connect, 2);
    kill_child(0);
    start(0);
    stop(0);
    char folder[PATH_MAX];
    member_path(folder, 0, NULL);
    ck_assert_int_eq(count_entries(folder), 2);
}
END_TEST

TCase *resource_cases(void)
{
    TCase *cases = tcase_create("resources");
    tcase_add_test(cases, a_message_wakes_a_sleeper_and_waking_clears_the_descriptor);
    tcase_add_test(cases, nobody_rests_with_an_event_waiting);
    tcase_add_test(cases, beats_completions_and_failures_end_a_sleep);
    tcase_add_test(cases, no_wake_up_is_lost_between_two_sleepers);
    if (real_harness()->target_takes_part)
        tcase_add_test(cases, a_target_that_takes_part_is_woken_for_reads_and_writes);
    else if (!SANITIZED && !real_fabric_is_ofi()) /* whose event queue is a descriptor */
        tcase_add_test(cases, looking_for_events_makes_no_system_call);
    tcase_add_test(cases, reconnecting_leaks_nothing);
    tcase_add_test(cases, closing_leaves_only_the_ring);
    tcase_add_test(cases, a_restart_clears_away_a_killed_runs_files);
    return cases;
}
