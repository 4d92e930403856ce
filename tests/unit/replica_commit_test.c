/* Rules 5 and 6: what counts towards a commit, how followers learn of it, and read rounds. */
#include "tests/unit/replica_support.h"

static struct rig *const leader = &rigs[0];
static struct rig *const follower = &rigs[1];
static struct replica *const replica = &rigs[0].replica;
static struct log *const leader_log = &rigs[0].replica.log;
static struct log *const follower_log = &rigs[1].replica.log;

static void setup(void)
{
    start_rigs(3);
}

static void establish_durably(void)
{
    for (int i = 0; i < COUNT(rigs); i++)
        rigs[i].replica.durable = true;
    establish();
}

static void regrant(struct rig *rig)
{
    replica_write_failed(replica, rig->replica.self);
    replica->now_ns += HEARTBEAT;
    replica_tend(replica);
    ck_assert_uint_eq(exchange_grant(leader, rig), GRANT_GIVEN);
}

START_TEST(one_completed_write_commits_with_no_step_by_the_follower)
{
    establish();
    append_entries(leader, 2);
    replica_flush(replica);
    replica_tend(replica);
    ck_assert_uint_eq(leader_log->commit.index, 0);
    complete_writes(leader, follower);
    assert_same(leader_log->commit, leader_log->tail);
    ck_assert_uint_eq(follower_log->tail.index, 0);
}
END_TEST

START_TEST(an_older_epoch_commits_only_behind_a_record_of_the_leaders_own)
{
    give_epoch(leader, 0x12, 3);
    give_epoch(follower, 0x12, 3);
    elect(leader, 0);
    exchange_grant(leader, follower);
    ck_assert_uint_eq(replica->followers[1].match, replica->epoch_start.position);
    replica_tend(replica);
    ck_assert_uint_eq(leader_log->commit.position, 0);
    ck_assert(!replica_established(replica));
    replicate(leader, follower);
    assert_same(leader_log->commit, leader_log->tail);
    ck_assert(replica_established(replica));
}
END_TEST

START_TEST(on_disk_only_syncs_count_the_leaders_own_included)
{
    establish_durably();
    append_entries(leader, 1);
    replicate(leader, follower);
    store_and_report(follower, leader, false);
    replicate(leader, &rigs[2]);
    store_and_report(&rigs[2], leader, true);
    ck_assert_uint_eq(leader_log->commit.index, 0);
    if (_i == 0) {
        store(leader, true);
        replica_tend(replica);
    } else {
        store_and_report(follower, leader, true);
    }
    ck_assert_uint_eq(leader_log->commit.index, 1);
}
END_TEST

START_TEST(a_follower_is_nudged_once_for_a_sync_after_its_write_completes)
{
    establish_durably();
    append_entries(leader, 1);
    replica_flush(replica);
    assert_calls(leader, "write:1 write:2");
    complete_writes(leader, follower);
    replica_flush(replica);
    replica_flush(replica);
    assert_calls(leader, "send:1");

    receive(follower, 2, &leader->letters[1]);
    ck_assert_uint_eq(follower_log->tail.index, 0);
    deliver(leader, follower);
    ck_assert_uint_eq(follower_log->tail.index, 1);
    ck_assert_uint_eq(follower_log->sync_wanted, leader_log->tail.position);
}
END_TEST

START_TEST(a_report_counts_only_under_its_own_grant_and_within_what_was_sent)
{
    establish_durably();
    append_entries(leader, 1);
    store(leader, true);
    struct letter early = follower->letters[0];
    early.message.report.stored = early.message.report.synced = leader_log->tail.position;
    regrant(follower);
    replicate(leader, follower);
    store(follower, true);
    replica_tend(&follower->replica);

    struct letter wrong = _i == 0 ? early : follower->letters[0];
    struct report *report = &wrong.message.report;
    report->head.epoch += _i == 1 ? 0x10 : 0;
    report->stored += _i == 2 ? ENTRY_BYTES : 0;
    report->synced += _i == 3 ? ENTRY_BYTES : 0;
    receive(leader, _i == 4 ? 2 : 1, &wrong);
    ck_assert_uint_eq(leader_log->commit.index, 0);
    deliver(follower, leader);
    ck_assert_uint_eq(leader_log->commit.index, 1);
}
END_TEST

START_TEST(a_report_is_sent_again_until_it_leaves_and_then_no_more)
{
    establish();
    append_entries(leader, 1);
    replicate(leader, follower);
    store(follower, true);
    follower->failing = "send";
    replica_tend(&follower->replica);
    follower->failing = NULL;
    replica_tend(&follower->replica);
    replica_tend(&follower->replica);
    assert_calls(follower, "send:0 send:0");
}
END_TEST

START_TEST(a_completion_from_before_a_drop_counts_for_nothing)
{
    establish();
    append_entries(leader, 1);
    replica_flush(replica);
    uint64_t token = last_post(leader, 1)->token;
    replica_write_failed(replica, 1);
    replica_written(replica, 1, token);
    regrant(follower);
    replica_flush(replica);
    replica_written(replica, 1, token);
    ck_assert_uint_eq(leader_log->commit.index, 0);
    complete_writes(leader, follower);
    ck_assert_uint_eq(leader_log->commit.index, 1);
}
END_TEST

START_TEST(followers_learn_of_a_commit_without_another_entry)
{
    establish();
    append_entries(leader, 1);
    replicate(leader, follower);
    uint64_t due_ns = replica_flush_due_ns(replica);
    ck_assert_uint_le(due_ns, replica->now_ns + HEARTBEAT);
    replica->now_ns = due_ns;
    replicate(leader, follower);
    ck_assert_uint_eq(last_post(leader, 1)->token, 0);
    ck_assert(replica_follow(&follower->replica));
    assert_same(follower_log->commit, leader_log->tail);
    ck_assert_uint_eq(replica_flush_due_ns(replica), due_ns + TIMEOUT);
}
END_TEST

static bool believes(uint64_t epoch, struct log_point commit, uint64_t damage)
{
    struct commit_slot *slot = &follower->memory.slot;
    *slot = (struct commit_slot){.epoch = epoch, .commit = commit};
    slot->checksum = commit_slot_checksum(slot) ^ damage;
    return replica_follow(&follower->replica);
}

START_TEST(a_slot_is_believed_only_whole_of_this_epoch_and_up_to_the_tail)
{
    establish();
    append_entries(leader, 1);
    replicate(leader, follower);
    replica_follow(&follower->replica);
    append_entries(leader, 1);
    ck_assert(!believes(0x10, leader_log->tail, 1));
    ck_assert(!believes(0x22, leader_log->tail, 0));
    ck_assert(believes(0x10, leader_log->tail, 0));
    ck_assert(!believes(0x10, leader_log->first, 0));
    assert_same(follower_log->commit, follower_log->tail);
    ck_assert_uint_eq(follower_log->commit.index, 1);
}
END_TEST

START_TEST(a_read_is_confirmed_only_by_a_write_posted_after_it_began)
{
    establish();
    append_entries(leader, 1);
    replica_flush(replica);
    uint64_t round = replica_begin_round(replica);
    complete_writes(leader, follower);
    ck_assert(!replica_round_confirmed(replica, round));

    replica_flush(replica);
    const struct post *post = last_post(leader, 1);
    ck_assert(post->has_slot && post->token != 0 && post->record_bytes == 0);
    uint64_t later = replica_begin_round(replica);
    ck_assert(!replica_round_confirmed(replica, round));
    complete_writes(leader, follower);
    ck_assert(replica_round_confirmed(replica, round));
    ck_assert(!replica_round_confirmed(replica, later));
}
END_TEST

START_TEST(reads_and_entries_share_one_write)
{
    establish();
    replica_begin_round(replica);
    uint64_t round = replica_begin_round(replica);
    append_entries(leader, 2);
    replicate(leader, follower);
    assert_calls(leader, "write:1 write:2");
    ck_assert(replica_round_confirmed(replica, round));
}
END_TEST

START_TEST(a_member_that_no_longer_leads_confirms_no_read)
{
    start_rigs(1);
    elect(leader, 0);
    uint64_t round = replica_begin_round(replica);
    ck_assert(replica_round_confirmed(replica, round));
    replica_withdraw(replica, "a test");
    ck_assert(!replica_round_confirmed(replica, round));
}
END_TEST

START_TEST(one_trim_at_most_is_in_doubt)
{
    give_epoch(leader, 0x12, 3);
    elect(leader, 0);
    ck_assert(!trim_append(replica, 1, log_latest_registry(&replica->log)));
    exchange_grant(leader, follower);
    replicate(leader, follower);
    ck_assert(trim_append(replica, 2, log_latest_registry(&replica->log)));
    ck_assert(!trim_append(replica, 3, log_latest_registry(&replica->log)));
    ck_assert_uint_eq(log_oldest_index(leader_log), 1);
    replicate(leader, follower);
    ck_assert_uint_eq(log_oldest_index(leader_log), 2);
    ck_assert(trim_append(replica, 3, log_latest_registry(&replica->log)));
}
END_TEST

/* Plays a follower with an empty log. */
static void grant_by_script(int peer)
{
    const struct grant_request *request = &sent_to(leader, peer)->grant_request;
    struct grant_reply reply = {
        .head = {.kind = MESSAGE_GRANT_REPLY, .epoch = request->head.epoch},
        .id = request->id,
        .verdict = GRANT_GIVEN,
        .tail = leader_log->first,
        .ring_bytes = RING_BYTES,
        .ring_counts = true,
        .ticket = {{'A'}},
    };
    replica_receive(replica, peer, &reply, sizeof reply);
}

/* The most that over half of the members have, found by trying each amount. */
static uint64_t naive_majority(const uint64_t *amounts, int members)
{
    uint64_t best = 0;
    for (int i = 0; i < members; i++) {
        int holders = 0;
        for (int j = 0; j < members; j++)
            holders += amounts[j] >= amounts[i];
        if (holders > members - holders)
            best = max_u64(best, amounts[i]);
    }
    return best;
}

#define STEPS 4

/* Write number n to each follower carries entry n and read round n. They complete at random. */
static void run_quorum_trial(int members, uint64_t seed)
{
    start_rigs(members);
    elect(leader, 0);
    for (int peer = 1; peer < members; peer++)
        grant_by_script(peer);
    for (int step = 0; step < STEPS; step++) {
        append_entries(leader, 1);
        replica_begin_round(replica);
        replica_flush(replica);
    }
    uint64_t completed[MAX_MEMBERS] = {STEPS};
    for (int event = 0; event < 3 * members; event++) {
        uint64_t draw = checksum_of(&event, sizeof event, seed);
        int peer = (int)(draw % (uint64_t)members);
        if (completed[peer] < STEPS) {
            completed[peer] = min_u64(completed[peer] + 1 + (draw >> 63), STEPS);
            replica_written(replica, peer, completed[peer]);
        }
        uint64_t expected = naive_majority(completed, members);
        ck_assert_uint_eq(leader_log->commit.index, expected);
        ck_assert(expected == 0 || replica_round_confirmed(replica, expected));
        ck_assert(expected == STEPS || !replica_round_confirmed(replica, expected + 1));
    }
}

START_TEST(quorums_agree_with_a_naive_count)
{
    for (uint64_t seed = 0; seed < 8; seed++)
        run_quorum_trial(_i + 1, seed);
}
END_TEST

START_TEST(an_election_takes_over_half_of_the_votes)
{
    int members = _i + 1;
    start_rigs(members);
    replica_campaign(replica, 0, false);
    struct message_head vote = {.kind = MESSAGE_VOTE_REPLY, .flags = VOTE_GIVEN, .epoch = 0x10};
    for (int votes = 1; votes <= members; votes++) {
        ck_assert((replica->role == ROLE_LEADER) == (votes > members - votes));
        replica_receive(replica, members - votes, &vote, sizeof vote);
    }
}
END_TEST

START_TEST(a_write_that_landed_without_a_completion_commits_at_the_next_grant)
{
    establish();
    append_entries(leader, 1);
    replica_flush(replica);
    land_entry(follower_log, follower_log->tail, 0x10);
    regrant(follower);
    assert_same(leader_log->commit, leader_log->tail);
}
END_TEST

int main(void)
{
    TCase *cases = tcase_create("commit");
    tcase_add_checked_fixture(cases, setup, NULL);
    tcase_add_test(cases, one_completed_write_commits_with_no_step_by_the_follower);
    tcase_add_test(cases, an_older_epoch_commits_only_behind_a_record_of_the_leaders_own);
    tcase_add_loop_test(cases, on_disk_only_syncs_count_the_leaders_own_included, 0, 2);
    tcase_add_test(cases, a_follower_is_nudged_once_for_a_sync_after_its_write_completes);
    tcase_add_loop_test(cases, a_report_counts_only_under_its_own_grant_and_within_what_was_sent, 0,
                        5);
    tcase_add_test(cases, a_report_is_sent_again_until_it_leaves_and_then_no_more);
    tcase_add_test(cases, a_completion_from_before_a_drop_counts_for_nothing);
    tcase_add_test(cases, followers_learn_of_a_commit_without_another_entry);
    tcase_add_test(cases, a_slot_is_believed_only_whole_of_this_epoch_and_up_to_the_tail);
    tcase_add_test(cases, a_read_is_confirmed_only_by_a_write_posted_after_it_began);
    tcase_add_test(cases, reads_and_entries_share_one_write);
    tcase_add_test(cases, a_member_that_no_longer_leads_confirms_no_read);
    tcase_add_test(cases, one_trim_at_most_is_in_doubt);
    tcase_add_loop_test(cases, quorums_agree_with_a_naive_count, 0, MAX_MEMBERS);
    tcase_add_loop_test(cases, an_election_takes_over_half_of_the_votes, 0, MAX_MEMBERS);
    tcase_add_test(cases, a_write_that_landed_without_a_completion_commits_at_the_next_grant);
    return run_cases("replica_commit", cases);
}
