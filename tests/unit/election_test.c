/* Election advice. Each test sets up the members' beats, and asks what each of them would do. */
#include "election/election.h"
#include "tests/unit/core_support.h"

#define TIMEOUT (50 * MILLISECOND)
#define OLD_EPOCH 0x22
#define CEILING 0xfffff

static struct beat beats[MAX_MEMBERS];
static struct election elections[MAX_MEMBERS];
static uint16_t members;

/* All are sound, hear each other, hold the same log, and have no leader. */
static void start(int count)
{
    members = (uint16_t)(member_bit(count) - 1);
    FOR_MEMBERS (member, members) {
        election_init(&elections[member], member, members, TIMEOUT / 10, TIMEOUT);
        beats[member] = (struct beat){.promise = OLD_EPOCH,
                                      .ceiling = CEILING,
                                      .last_epoch = OLD_EPOCH,
                                      .tail = 1000,
                                      .hears = members,
                                      .standing = STANDING_SOUND,
                                      .writer = NO_MEMBER};
    }
}

static void setup(void)
{
    start(3);
}

static void start_empty(enum standing standing)
{
    FOR_MEMBERS (member, members) {
        beats[member].promise = beats[member].last_epoch = beats[member].tail = 0;
        beats[member].standing = standing;
    }
}

static void cut_link(int a, int b)
{
    beats[a].hears = without_member(beats[a].hears, b);
    beats[b].hears = without_member(beats[b].hears, a);
}

static void isolate(int member)
{
    FOR_MEMBERS (peer, without_member(members, member))
        cut_link(member, peer);
}

static struct election *view_of(int member)
{
    struct cluster_view *view = &elections[member].liveness.view;
    memcpy(view->beats, beats, sizeof beats);
    view->alive = view->heard = beats[member].hears;
    return &elections[member];
}

/* Every member first works out whom it backs, as its next beat would show. */
static enum advice advice_at(int member, uint64_t after_ns)
{
    FOR_MEMBERS (each, members)
        beats[each].backs = election_backs(view_of(each));
    return election_advise(view_of(member), SECOND + after_ns);
}

static uint16_t campaigners_at(uint64_t after_ns)
{
    uint16_t set = 0;
    FOR_MEMBERS (member, members) {
        if (advice_at(member, after_ns) == ADVICE_CAMPAIGN)
            set |= member_bit(member);
    }
    return set;
}

static void assert_nobody_campaigns(void)
{
    ck_assert_uint_eq(campaigners_at(0), 0);
    ck_assert_uint_eq(campaigners_at(100 * TIMEOUT), 0);
}

START_TEST(the_lowest_index_campaigns_at_once)
{
    start(_i + 1);
    ck_assert_uint_eq(campaigners_at(0), 01);
}
END_TEST

START_TEST(the_next_in_turn_follows_a_timeout_later)
{
    ck_assert_uint_eq(campaigners_at(0), 01);
    ck_assert_uint_eq(campaigners_at(TIMEOUT - 1), 01);
    ck_assert_uint_eq(campaigners_at(TIMEOUT), 03);
    ck_assert_uint_eq(campaigners_at(2 * TIMEOUT), 05); /* member 1 now waits for its next turn */
}
END_TEST

START_TEST(a_member_that_cannot_win_is_not_waited_for)
{
    switch (_i) {
    case 0:
        beats[0].tail--;
        break;
    case 1:
        beats[0].last_epoch = 0x10;
        beats[0].tail = 5000;
        break;
    case 2:
        beats[0].standing = STANDING_RECOVERING;
        break;
    case 3:
        beats[0].flags = BEAT_LEAVING;
        break;
    case 4:
        beats[0].hears = 01; /* the others still hear it */
        break;
    case 5:
        beats[0].ceiling = OLD_EPOCH;
        break;
    default:
        isolate(0);
    }
    ck_assert_uint_eq(campaigners_at(0), 02);
    ck_assert_int_eq(advice_at(0, 100 * TIMEOUT), ADVICE_STAY);
}
END_TEST

START_TEST(a_log_need_only_be_good_enough)
{
    beats[2].tail++;
    ck_assert_uint_eq(campaigners_at(0), 01);
}
END_TEST

START_TEST(an_unfit_member_goes_last)
{
    beats[0].flags = BEAT_UNFIT;
    ck_assert_uint_eq(campaigners_at(0), 02);
    ck_assert_int_eq(advice_at(0, 5 * TIMEOUT - 1), ADVICE_STAY);
    ck_assert_int_eq(advice_at(0, 5 * TIMEOUT), ADVICE_CAMPAIGN);
}
END_TEST

START_TEST(of_two_unfit_members_the_one_that_has_just_failed_goes_last)
{
    beats[0].flags = beats[1].flags = BEAT_UNFIT;
    beats[2].tail--;
    elections[0].has_failed = true;
    if (_i == 1)
        cut_link(0, 1);
    ck_assert_uint_eq(campaigners_at(0), 0);
    ck_assert_uint_eq(campaigners_at(4 * TIMEOUT), 02);
}
END_TEST

START_TEST(nobody_campaigns_without_a_sound_majority)
{
    beats[1].standing = STANDING_RECOVERING;
    beats[2].standing = STANDING_BLANK;
    assert_nobody_campaigns();
}
END_TEST

START_TEST(a_candidate_is_given_its_turn)
{
    beats[2].role = ROLE_CANDIDATE;
    beats[2].promise = 0x32;
    ck_assert_uint_eq(campaigners_at(0), 0);
    ck_assert_uint_eq(campaigners_at(TIMEOUT), 01);
}
END_TEST

START_TEST(a_voter_backs_its_candidate_until_that_gives_up)
{
    beats[0].promise = 0x31;
    ck_assert_uint_eq(election_backs(view_of(0)), 0x31); /* the request outran the beat */
    beats[1].promise = 0x31;
    beats[1].role = ROLE_CANDIDATE;
    ck_assert_uint_eq(election_backs(view_of(0)), 0x31);
    beats[1].role = ROLE_FOLLOWER;
    ck_assert_uint_eq(election_backs(view_of(0)), 0);
}
END_TEST

START_TEST(a_live_leader_stays_though_a_lower_index_returns)
{
    beats[2].role = ROLE_LEADER;
    beats[0].promise = 0x10;
    assert_nobody_campaigns();
    ck_assert_int_eq(advice_at(2, 0), ADVICE_STAY);
    ck_assert_uint_eq(beats[0].backs, OLD_EPOCH);
}
END_TEST

START_TEST(a_member_cut_off_from_the_leader_disturbs_nobody)
{
    beats[2].role = ROLE_LEADER;
    cut_link(0, 2);
    assert_nobody_campaigns();
    ck_assert_int_eq(advice_at(2, 0), ADVICE_STAY);
}
END_TEST

START_TEST(an_isolated_leader_steps_down_and_is_replaced)
{
    beats[2].role = ROLE_LEADER;
    isolate(2);
    ck_assert_int_eq(advice_at(2, 0), ADVICE_STEP_DOWN);
    ck_assert_uint_eq(campaigners_at(0), 01);
}
END_TEST

START_TEST(a_leader_yields_to_one_of_a_higher_epoch)
{
    beats[1].role = beats[2].role = ROLE_LEADER;
    beats[1].promise = 0x31;
    ck_assert_int_eq(advice_at(2, 0), ADVICE_STEP_DOWN);
    ck_assert_uint_eq(beats[0].backs, 0x31);
}
END_TEST

START_TEST(a_leader_campaigns_above_a_promise_that_jumped_once_it_can_win)
{
    beats[2].role = ROLE_LEADER;
    beats[0].promise = CEILING;
    beats[0].ceiling = 2 * CEILING;
    beats[0].standing = STANDING_RECOVERING;
    ck_assert_uint_eq(view_highest_promise(&view_of(2)->liveness.view), CEILING);
    ck_assert_int_eq(advice_at(2, 0), ADVICE_STAY);
    beats[2].ceiling = 2 * CEILING;
    ck_assert_int_eq(advice_at(2, 0), ADVICE_STAY);
    beats[1].ceiling = 2 * CEILING;
    ck_assert_uint_eq(campaigners_at(0), 04);
}
END_TEST

START_TEST(a_leader_does_not_outbid_a_candidate)
{
    beats[2].role = ROLE_LEADER;
    beats[0].role = ROLE_CANDIDATE;
    beats[0].promise = 0x30;
    ck_assert_int_eq(advice_at(2, 0), ADVICE_STAY);
    beats[1].promise = 0x30;
    ck_assert_int_eq(advice_at(2, 0), ADVICE_STEP_DOWN);
}
END_TEST

START_TEST(the_successor_is_the_first_fit_and_willing_peer)
{
    start(4);
    beats[3].role = ROLE_LEADER;
    ck_assert_int_eq(election_successor(view_of(3), true), 0);
    beats[0].flags = BEAT_UNFIT;
    ck_assert_int_eq(election_successor(view_of(3), false), 1);
    beats[1].flags = BEAT_LEAVING;
    ck_assert_int_eq(election_successor(view_of(3), true), 2);
    beats[2].hears = 014;
    ck_assert_int_eq(election_successor(view_of(3), true), NO_MEMBER);
    ck_assert_int_eq(election_successor(view_of(3), false), 0);
    beats[0].standing = STANDING_RECOVERING;
    ck_assert_int_eq(election_successor(view_of(3), false), NO_MEMBER);
}
END_TEST

START_TEST(the_first_election_gives_live_blank_members_a_turn)
{
    start_empty(STANDING_SOUND);
    beats[2].standing = STANDING_BLANK;
    ck_assert_uint_eq(campaigners_at(0), 0);
    ck_assert_uint_eq(campaigners_at(TIMEOUT - 1), 0);
    ck_assert_uint_eq(campaigners_at(TIMEOUT), 01);
    isolate(2);
    ck_assert_uint_eq(campaigners_at(TIMEOUT), 03); /* member 1's turn has come as well */
}
END_TEST

int main(void)
{
    TCase *cases = tcase_create("election");
    tcase_add_checked_fixture(cases, setup, NULL);
    tcase_add_loop_test(cases, the_lowest_index_campaigns_at_once, 0, 7);
    tcase_add_test(cases, the_next_in_turn_follows_a_timeout_later);
    tcase_add_loop_test(cases, a_member_that_cannot_win_is_not_waited_for, 0, 7);
    tcase_add_test(cases, a_log_need_only_be_good_enough);
    tcase_add_test(cases, an_unfit_member_goes_last);
    tcase_add_loop_test(cases, of_two_unfit_members_the_one_that_has_just_failed_goes_last, 0, 2);
    tcase_add_test(cases, nobody_campaigns_without_a_sound_majority);
    tcase_add_test(cases, a_candidate_is_given_its_turn);
    tcase_add_test(cases, a_voter_backs_its_candidate_until_that_gives_up);
    tcase_add_test(cases, a_live_leader_stays_though_a_lower_index_returns);
    tcase_add_test(cases, a_member_cut_off_from_the_leader_disturbs_nobody);
    tcase_add_test(cases, an_isolated_leader_steps_down_and_is_replaced);
    tcase_add_test(cases, a_leader_yields_to_one_of_a_higher_epoch);
    tcase_add_test(cases, a_leader_campaigns_above_a_promise_that_jumped_once_it_can_win);
    tcase_add_test(cases, a_leader_does_not_outbid_a_candidate);
    tcase_add_test(cases, the_successor_is_the_first_fit_and_willing_peer);
    tcase_add_test(cases, the_first_election_gives_live_blank_members_a_turn);
    return run_cases("election", cases);
}
