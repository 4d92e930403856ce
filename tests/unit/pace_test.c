/* Whom appends wait for, and for how long. */
#include "member/pace.h"
#include "tests/unit/replica_support.h"

#define SLOW 2
#define STEP_NS (100 * MICROSECOND)
#define TIMEOUT_NS (10 * MILLISECOND)
#define STEPS_PER_TIMEOUT 100
#define LAG 1000000

static struct replica *const replica = &rigs[0].replica;
static struct context context;
static struct pace pace;
static unsigned notes;
static uint64_t longest_hold;

static void note(void *host, const char *line)
{
    (void)host, (void)line;
    notes++;
}

static void append(uint64_t bytes)
{
    replica->log.tail.position += bytes;
    replica->log.commit = replica->followers[1].next = replica->log.tail;
}

static uint64_t lag(void)
{
    return replica->log.commit.position - replica->followers[SLOW].next.position;
}

/* In each step, writers add so many bytes if they may, and the follower takes so many. */
static uint64_t count_holds(uint64_t steps, uint64_t written, uint64_t taken)
{
    uint64_t holds = 0;
    for (uint64_t run = 0; steps > 0; steps--) {
        context.now_ns += STEP_NS;
        pace_tend(&pace);
        append(pace.is_holding ? 0 : written);
        replica->followers[SLOW].next.position += min_u64(taken, lag());
        holds += pace.is_holding;
        run = pace.is_holding ? run + 1 : 0;
        longest_hold = max_u64(longest_hold, run);
    }
    return holds;
}

static void setup(void)
{
    start_rigs(3);
    establish();
    context = (struct context){.now_ns = SECOND,
                               .replica = replica,
                               .log = &replica->log,
                               .view = &rigs[0].view,
                               .settings.timeout_ns = TIMEOUT_NS,
                               .host.log = note};
    pace = (struct pace){.context = &context};
    notes = 0;
    longest_hold = 0;
    append(LAG);
}

START_TEST(a_follower_as_fast_as_the_writers_catches_up_within_the_bound)
{
    uint64_t holds = count_holds(10000, 100, 100);
    ck_assert(holds > 4000 && holds <= 5000);
    ck_assert_uint_eq(longest_hold * STEP_NS, MILLISECOND);
    count_holds(12000, 100, 100);
    ck_assert_uint_eq(lag(), 0);
    ck_assert_uint_eq(count_holds(1000, 100, 100), 0);
}
END_TEST

START_TEST(writers_that_leave_it_room_never_wait)
{
    ck_assert_uint_eq(count_holds(5000, 40, 100), 0);
}
END_TEST

START_TEST(nobody_waits_for_a_frozen_or_dead_one)
{
    if (_i == 1)
        rigs[0].view.alive = without_member(rigs[0].view.alive, SLOW);
    ck_assert_uint_eq(count_holds(5000, 100, _i == 1 ? 10 : 0), 0);
}
END_TEST

START_TEST(one_that_freezes_on_the_way_is_left_after_a_timeout)
{
    ck_assert_uint_gt(count_holds(1000, 100, 100), 0);
    count_holds(STEPS_PER_TIMEOUT + 20, 100, 0);
    ck_assert_uint_eq(count_holds(1000, 100, 0), 0);
}
END_TEST

START_TEST(one_that_cannot_gain_is_left_alone_for_a_while)
{
    ck_assert_uint_gt(count_holds(201 * STEPS_PER_TIMEOUT, 100, 10), 0);
    ck_assert_uint_eq(notes, 1);
    ck_assert_uint_eq(count_holds(1190 * STEPS_PER_TIMEOUT, 100, 10), 0);
    ck_assert_uint_gt(count_holds(20 * STEPS_PER_TIMEOUT, 100, 10), 0);
}
END_TEST

int main(void)
{
    TCase *cases = tcase_create("pace");
    tcase_add_checked_fixture(cases, setup, NULL);
    tcase_add_test(cases, a_follower_as_fast_as_the_writers_catches_up_within_the_bound);
    tcase_add_test(cases, writers_that_leave_it_room_never_wait);
    tcase_add_loop_test(cases, nobody_waits_for_a_frozen_or_dead_one, 0, 2);
    tcase_add_test(cases, one_that_freezes_on_the_way_is_left_after_a_timeout);
    tcase_add_test(cases, one_that_cannot_gain_is_left_alone_for_a_while);
    return run_cases("pace", cases);
}
