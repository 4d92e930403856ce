/* Rule 11: which list a log goes by, and when a leader may change it. */
#include "tests/unit/replica_support.h"

static struct replica *const leader = &rigs[0].replica;

static struct configuration configuration_of(uint32_t version, uint16_t members, uint16_t voters)
{
    struct configuration configuration = {.version = version, .members = members, .voters = voters};
    FOR_MEMBERS (member, members)
        configuration.seats[member] = (struct seat){1, 7000, 0, {(char)('a' + member)}};
    return configuration;
}

static struct membership starting_at(uint32_t version)
{
    struct membership membership;
    struct configuration configuration = configuration_of(version, 0x7, 0x7);
    membership_reset(&membership, &configuration);
    return membership;
}

/* The payload comes in two parts, as where it wraps around the ring. */
static void apply(struct membership *membership, uint32_t version, uint64_t end)
{
    struct configuration configuration = configuration_of(version, 0xf, 0x7);
    uint8_t bytes[CONFIGURATION_MAX_BYTES];
    size_t length = configuration_encode(&configuration, bytes);
    membership_apply(membership, (struct slice){{bytes, bytes + 20}, {20, length - 20}}, end);
}

#define assert_versions(membership, of_settled, of_latest)           \
    do {                                                             \
        ck_assert_uint_eq((membership).settled.version, of_settled); \
        ck_assert_uint_eq((membership).latest.version, of_latest);   \
    } while (0)

START_TEST(a_change_is_in_doubt_until_its_whole_record_commits)
{
    struct membership membership = starting_at(1);
    apply(&membership, 2, 500);
    membership_settle(&membership, 499);
    assert_versions(membership, 1, 2);
    membership_settle(&membership, 500);
    assert_versions(membership, 2, 2);
}
END_TEST

START_TEST(a_second_change_proves_the_first_and_a_cut_drops_only_the_second)
{
    struct membership membership = starting_at(1);
    apply(&membership, 2, 500);
    apply(&membership, 3, 600);
    membership_cut(&membership, 600);
    assert_versions(membership, 2, 3);
    membership_cut(&membership, 599);
    assert_versions(membership, 2, 2);
    membership_cut(&membership, 0);
    assert_versions(membership, 2, 2);
}
END_TEST

START_TEST(old_lists_and_garbage_change_nothing)
{
    static uint8_t garbage[2 * CONFIGURATION_MAX_BYTES];
    memset(garbage, 0xff, sizeof garbage);
    struct membership membership = starting_at(5);
    struct membership before = membership;
    apply(&membership, 4, 500);
    apply(&membership, 5, 600);
    membership_apply(&membership, slice_of(garbage, sizeof garbage), 700);
    membership_apply(&membership, slice_of(garbage, 3), 800);
    assert_same(membership, before);
}
END_TEST

START_TEST(a_provisional_list_outlasts_the_records_of_a_restored_log)
{
    struct membership membership = starting_at(0);
    apply(&membership, 2, 500);
    assert_versions(membership, 0, 0);
}
END_TEST

static struct membership *lists_of(int rig)
{
    return &rigs[rig].replica.log.history.membership;
}

static void start(uint16_t voters)
{
    start_rigs(3);
    struct configuration configuration = configuration_of(1, 0x7, voters);
    for (int i = 0; i < COUNT(rigs); i++)
        membership_reset(lists_of(i), &configuration);
}

static void propose(uint16_t members, uint16_t voters)
{
    struct configuration configuration =
        configuration_of(lists_of(0)->latest.version, members, voters);
    ck_assert(replica_may_change_members(leader));
    ck_assert(replica_append_members(leader, &configuration));
}

START_TEST(a_leader_changes_nothing_until_its_epoch_start_commits)
{
    start(0x7);
    ck_assert(!replica_may_change_members(leader));
    elect(&rigs[0], 0);
    ck_assert_uint_eq(exchange_grant(&rigs[0], &rigs[1]), GRANT_GIVEN);
    ck_assert(!replica_may_change_members(leader));
    replicate(&rigs[0], &rigs[1]);
    ck_assert(replica_may_change_members(leader));
}
END_TEST

START_TEST(a_change_commits_and_the_next_may_follow_once_a_majority_has_synced_it)
{
    start(0x7);
    establish();
    propose(0xf, 0x7);
    ck_assert(!replica_may_change_members(leader));
    replicate(&rigs[0], &rigs[1]);
    membership_settle(lists_of(0), leader->log.commit.position);
    assert_versions(*lists_of(0), 1, 2);
    store(&rigs[0], true);
    ck_assert(!replica_may_change_members(leader));
    store_and_report(&rigs[1], &rigs[0], true);
    membership_settle(lists_of(0), leader->log.commit.position);
    assert_versions(*lists_of(0), 2, 2);
    ck_assert(replica_may_change_members(leader));
    ck_assert_uint_eq(lists_of(1)->latest.members, 0xf);
}
END_TEST

/* Member 2 is a learner in the first run, and in the second a voter whose removal is in doubt. */
START_TEST(only_the_voters_of_the_latest_list_commit)
{
    start(_i == 0 ? 0x3 : 0x7);
    establish();
    if (_i == 1)
        propose(0x3, 0x3);
    append_entries(&rigs[0], 1);
    uint64_t before = leader->log.commit.position;
    store(&rigs[0], true);
    replicate(&rigs[0], &rigs[2]);
    store_and_report(&rigs[2], &rigs[0], true);
    ck_assert_uint_eq(leader->log.commit.position, before);
    replicate(&rigs[0], &rigs[1]);
    store_and_report(&rigs[1], &rigs[0], true);
    ck_assert_uint_eq(leader->log.commit.position, leader->log.tail.position);
}
END_TEST

START_TEST(a_learner_does_not_campaign)
{
    start(0x6);
    replica_campaign(leader, 0, false);
    ck_assert_int_eq(leader->role, ROLE_FOLLOWER);
}
END_TEST

/* A blank or forked log can keep a dropped promotion, and the learner would not hand over. */
START_TEST(a_learner_campaigns_only_if_a_sound_peer_has_its_promotion)
{
    static const enum standing standings[] = {STANDING_SOUND, STANDING_BLANK, STANDING_RECOVERING,
                                              STANDING_FORKED};
    start(0x6);
    rigs[0].view.beats[1].voters = 0x7;
    rigs[0].view.beats[1].standing = (uint8_t)standings[_i];
    replica_campaign(leader, 0, false);
    ck_assert_int_eq(leader->role, _i == 0 ? ROLE_CANDIDATE : ROLE_FOLLOWER);
}
END_TEST

START_TEST(a_leader_that_hears_of_a_later_list_steps_down_and_drops_its_own)
{
    start(0x7);
    establish();
    propose(0xf, 0x7);
    struct configuration committed = configuration_of(2, 0x3, 0x3);
    replica_learn_members(leader, &committed, CLUSTER_ID);
    ck_assert_int_eq(leader->role, ROLE_FOLLOWER);
    assert_same(lists_of(0)->latest, committed);
    assert_same(lists_of(0)->settled, committed);
}
END_TEST

int main(void)
{
    TCase *cases = tcase_create("membership");
    tcase_add_test(cases, a_change_is_in_doubt_until_its_whole_record_commits);
    tcase_add_test(cases, a_second_change_proves_the_first_and_a_cut_drops_only_the_second);
    tcase_add_test(cases, old_lists_and_garbage_change_nothing);
    tcase_add_test(cases, a_provisional_list_outlasts_the_records_of_a_restored_log);
    tcase_add_test(cases, a_leader_changes_nothing_until_its_epoch_start_commits);
    tcase_add_test(cases, a_change_commits_and_the_next_may_follow_once_a_majority_has_synced_it);
    tcase_add_loop_test(cases, only_the_voters_of_the_latest_list_commit, 0, 2);
    tcase_add_test(cases, a_learner_does_not_campaign);
    tcase_add_loop_test(cases, a_learner_campaigns_only_if_a_sound_peer_has_its_promotion, 0, 4);
    tcase_add_test(cases, a_leader_that_hears_of_a_later_list_steps_down_and_drops_its_own);
    return run_cases("membership", cases);
}
