/* Scoring heartbeats: when a peer counts as dead, and when as alive again. */
#include "election/liveness.h"
#include "tests/unit/core_support.h"

#define PEER 1
#define HEARTBEAT (5 * MILLISECOND)
#define TICKS_PER_TIMEOUT 10

static struct liveness view;
static uint64_t now_ns;
static uint64_t counter;

static void start(uint64_t timeout_ns)
{
    liveness_init(&view, 0, 07, HEARTBEAT, timeout_ns);
    now_ns = SECOND;
    counter = 0;
}

static void setup(void)
{
    start(TICKS_PER_TIMEOUT * HEARTBEAT);
}

static void show(uint64_t value)
{
    liveness_observe(&view, PEER, &(struct beat){.counter = value, .promise = value});
}

static void pass(int ticks)
{
    for (int i = 0; i < ticks; i++) {
        now_ns += HEARTBEAT;
        ck_assert(liveness_tick(&view, now_ns));
    }
}

static void beat(int times)
{
    for (int i = 0; i < times; i++) {
        show(++counter);
        pass(1);
    }
}

static bool is_alive(void)
{
    return has_member(view.view.alive, PEER);
}

START_TEST(a_peer_is_alive_after_two_changes)
{
    beat(2);
    ck_assert_uint_eq(view.view.alive, 01);
    ck_assert_uint_eq(view.view.heard, 01);
    beat(1);
    ck_assert_uint_eq(view.view.alive, 03);
    ck_assert_uint_eq(view.view.heard, 03);
    ck_assert_uint_eq(view_live_peers(&view.view), 02);
}
END_TEST

START_TEST(a_frozen_counter_is_no_sign_of_life)
{
    for (int i = 0; i < 3 * TICKS_PER_TIMEOUT; i++) {
        show(77);
        pass(1);
        ck_assert(!is_alive());
    }
}
END_TEST

static const struct {
    uint64_t timeout_ns;
    int ticks;
} timeouts[] = {{10 * HEARTBEAT, 10}, {3 * HEARTBEAT, 3}, {HEARTBEAT, 2}, {200 * HEARTBEAT, 200}};

START_TEST(a_silent_peer_is_dead_after_the_timeout)
{
    start(timeouts[_i].timeout_ns);
    beat(50);
    pass(timeouts[_i].ticks - 1);
    ck_assert(is_alive());
    pass(1);
    ck_assert_uint_eq(view.view.alive, 01);
    ck_assert_uint_eq(view.view.heard, 03);
}
END_TEST

START_TEST(a_peer_that_barely_runs_does_not_flap)
{
    beat(3);
    pass(TICKS_PER_TIMEOUT);
    for (int i = 0; i < 5; i++) {
        show(++counter);
        ck_assert(!is_alive());
        pass(TICKS_PER_TIMEOUT);
    }
    beat(2);
    ck_assert(is_alive());
}
END_TEST

START_TEST(jitter_does_not_eat_into_the_timeout)
{
    beat(3);
    for (int i = 0; i < 100; i++) {
        pass(2);
        beat(1);
    }
    pass(TICKS_PER_TIMEOUT - 1);
    ck_assert(is_alive());
}
END_TEST

START_TEST(an_older_reading_is_ignored)
{
    beat(5);
    show(3);
    ck_assert_uint_eq(view.view.beats[PEER].promise, 5);
}
END_TEST

START_TEST(a_lost_peer_is_dead_at_once_and_may_count_from_one_again)
{
    beat(20);
    liveness_lose(&view, PEER);
    ck_assert(!is_alive());
    counter = 0;
    beat(2);
    ck_assert(!is_alive());
    beat(1);
    ck_assert(is_alive());
}
END_TEST

START_TEST(its_own_pause_costs_the_others_one_tick)
{
    beat(3);
    now_ns += 60 * SECOND;
    ck_assert(liveness_tick(&view, now_ns));
    ck_assert(!liveness_tick(&view, now_ns + HEARTBEAT - 1));
    pass(TICKS_PER_TIMEOUT - 2);
    ck_assert(is_alive());
}
END_TEST

START_TEST(a_slightly_late_tick_does_not_delay_the_next)
{
    pass(1);
    ck_assert(liveness_tick(&view, now_ns + HEARTBEAT + HEARTBEAT / 4));
    ck_assert(!liveness_tick(&view, now_ns + 2 * HEARTBEAT - 1));
    ck_assert(liveness_tick(&view, now_ns + 2 * HEARTBEAT));
}
END_TEST

/* The peer answers each read while it `runs`. Gives how many there were. */
static int read_under(int quiet_leader, int ticks, bool runs)
{
    int reads = 0;
    for (int i = 0; i < ticks; i++) {
        pass(1);
        bool is_read = has_member(liveness_choose_reads(&view, quiet_leader), PEER);
        reads += is_read;
        if (is_read && runs)
            show(++counter);
    }
    return reads;
}

/* The peer leads, this member does, and a third. */
static const struct {
    int leader;
    int period;
} quiets[] = {{NO_MEMBER, 1}, {PEER, 5}, {0, 10}, {2, 41}};

START_TEST(in_a_quiet_cluster_a_peer_is_read_seldom_and_missed_that_much_later)
{
    int leader = quiets[_i].leader;
    int period = quiets[_i].period;
    read_under(NO_MEMBER, 4, true);
    ck_assert_int_eq(read_under(leader, 20 * period, true), 20);
    read_under(leader, period + TICKS_PER_TIMEOUT - 1, false);
    ck_assert(is_alive());
    read_under(leader, 1, false);
    ck_assert(!is_alive());
}
END_TEST

START_TEST(the_end_of_the_quiet_ends_every_rest)
{
    read_under(NO_MEMBER, 4, true);
    ck_assert_int_eq(read_under(2, 5, true), 0);
    ck_assert_int_eq(read_under(NO_MEMBER, 5, true), 5);
}
END_TEST

int main(void)
{
    TCase *cases = tcase_create("liveness");
    tcase_add_checked_fixture(cases, setup, NULL);
    tcase_add_test(cases, a_peer_is_alive_after_two_changes);
    tcase_add_test(cases, a_frozen_counter_is_no_sign_of_life);
    tcase_add_loop_test(cases, a_silent_peer_is_dead_after_the_timeout, 0, COUNT(timeouts));
    tcase_add_test(cases, a_peer_that_barely_runs_does_not_flap);
    tcase_add_test(cases, jitter_does_not_eat_into_the_timeout);
    tcase_add_test(cases, an_older_reading_is_ignored);
    tcase_add_test(cases, a_lost_peer_is_dead_at_once_and_may_count_from_one_again);
    tcase_add_test(cases, its_own_pause_costs_the_others_one_tick);
    tcase_add_test(cases, a_slightly_late_tick_does_not_delay_the_next);
    tcase_add_loop_test(cases, in_a_quiet_cluster_a_peer_is_read_seldom_and_missed_that_much_later,
                        0, COUNT(quiets));
    tcase_add_test(cases, the_end_of_the_quiet_ends_every_rest);
    return run_cases("liveness", cases);
}
