/* Rules 1 to 3 and 7: campaigning, voting, taking the lead and handing it over. */
#include "tests/unit/replica_support.h"

#define OLD_EPOCH 0x10

static struct rig *const leader = &rigs[0];
static struct rig *const candidate = &rigs[1];
static struct rig *const voter = &rigs[2];

static void setup(void)
{
    start_rigs(3);
    establish();
}

static bool asks_and_gets_vote(struct rig *rig)
{
    deliver(candidate, rig);
    const struct message_head *reply = &sent_to(rig, 1)->head;
    ck_assert_uint_eq(reply->kind, MESSAGE_VOTE_REPLY);
    ck_assert_uint_eq(reply->epoch, sent_to(candidate, rig->replica.self)->head.epoch);
    return (reply->flags & VOTE_GIVEN) != 0;
}

static void answer(int peer, uint64_t epoch, uint32_t flags)
{
    struct message_head reply = {.kind = MESSAGE_VOTE_REPLY, .flags = flags, .epoch = epoch};
    replica_receive(&candidate->replica, peer, &reply, sizeof reply);
}

START_TEST(a_campaign_revokes_then_scans_then_promises_then_asks)
{
    candidate->lands_in_revoke = true;
    replica_campaign(&candidate->replica, 0x45, false);
    assert_calls(candidate, "revoke send:0 send:2");
    ck_assert_uint_eq(candidate->keep_at_revoke.promise, OLD_EPOCH);
    ck_assert_uint_eq(candidate->letters[0].keep.promise, 0x51);

    const struct vote_request *request = &sent_to(candidate, 2)->vote_request;
    ck_assert_uint_eq(request->head.epoch, 0x51);
    ck_assert_uint_eq(request->rank.last_epoch, OLD_EPOCH);
    ck_assert_uint_eq(request->rank.tail, START_BYTES + ENTRY_BYTES);
    ck_assert_int_eq(replica_writer(&candidate->replica), NO_MEMBER);
}
END_TEST

START_TEST(a_member_that_may_not_campaign_keeps_its_grant)
{
    struct replica *replica = &candidate->replica;
    if (_i == 0)
        replica->standing = STANDING_RECOVERING;
    else if (_i == 1)
        replica->standing = STANDING_BLANK;
    else if (_i == 2)
        replica->saved.ceiling = 0x20;
    else
        add_entries(&replica->log, OLD_EPOCH, RING_BYTES / ENTRY_BYTES);
    replica_campaign(replica, 0, false);
    assert_calls(candidate, "");
    ck_assert_uint_eq(replica_promise(replica), OLD_EPOCH);
}
END_TEST

START_TEST(a_ring_that_fills_at_the_last_moment_ends_the_campaign)
{
    add_entries(&candidate->replica.log, OLD_EPOCH, RING_BYTES / ENTRY_BYTES - 1);
    candidate->lands_in_revoke = true;
    replica_campaign(&candidate->replica, 0, false);
    assert_calls(candidate, "revoke");
    ck_assert_int_eq(candidate->replica.role, ROLE_FOLLOWER);
}
END_TEST

START_TEST(a_promise_never_falls_or_passes_the_ceiling)
{
    ck_assert(!replica_raise_promise(&voter->replica, CEILING + 1));
    ck_assert_uint_eq(replica_promise(&voter->replica), OLD_EPOCH);
    ck_assert(replica_raise_promise(&voter->replica, CEILING));
    ck_assert(replica_raise_promise(&voter->replica, 0x21));
    ck_assert_uint_eq(saved_keep(&voter->replica.log).promise, CEILING);
}
END_TEST

START_TEST(a_vote_revokes_then_promises_then_answers)
{
    replica_campaign(&candidate->replica, 0, false);
    ck_assert(asks_and_gets_vote(voter));
    assert_calls(voter, "revoke send:1");
    ck_assert_uint_eq(voter->keep_at_revoke.promise, OLD_EPOCH);
    ck_assert_uint_eq(voter->letters[1].keep.promise, 0x21);
    ck_assert(!asks_and_gets_vote(voter));
}
END_TEST

/* The old leader may have counted that entry towards a commit. */
START_TEST(an_entry_that_lands_during_the_revoke_costs_the_vote)
{
    replica_campaign(&candidate->replica, 0, false);
    voter->lands_in_revoke = true;
    ck_assert(!asks_and_gets_vote(voter));
    assert_calls(voter, "revoke send:1");
    ck_assert_uint_eq(replica_promise(&voter->replica), OLD_EPOCH);
}
END_TEST

START_TEST(a_later_epoch_beats_a_longer_log)
{
    add_entries(&voter->replica.log, OLD_EPOCH, 10);
    give_epoch(candidate, 0x20, 0);
    replica_campaign(&candidate->replica, 0, false);
    ck_assert(asks_and_gets_vote(voter));
}
END_TEST

START_TEST(a_plain_refusal_spares_the_grant_and_the_promise)
{
    struct replica *replica = &voter->replica;
    replica_campaign(&candidate->replica, 0, false);
    switch (_i) {
    case 0:
        replica->standing = STANDING_RECOVERING;
        break;
    case 1:
        replica->standing = STANDING_BLANK;
        break;
    case 2:
        replica_raise_promise(replica, 0x22);
        break;
    case 3:
        replica->saved.ceiling = 0x20;
        break;
    case 4:
        replica->claims.cluster_id = CLUSTER_ID + 2;
        break;
    case 5:
        rigs[replica->self].view.beats[replica->self].backs = epoch_above(0, 0);
        break;
    case 6:
        add_entries(&replica->log, OLD_EPOCH, 1);
        break;
    default:
        candidate->letters[2].message.head.epoch = 0x20; /* not the sender's */
    }
    uint64_t promise = replica_promise(replica);
    ck_assert(!asks_and_gets_vote(voter));
    assert_calls(voter, "send:1");
    ck_assert_uint_eq(replica_promise(replica), promise);
}
END_TEST

START_TEST(a_majority_of_votes_makes_a_leader_that_starts_its_epoch)
{
    start_rigs(5);
    give_epoch(candidate, OLD_EPOCH, 1);
    struct log_point tail = candidate->replica.log.tail;
    replica_campaign(&candidate->replica, 0, false);
    answer(2, 0x21, VOTE_GIVEN);
    answer(2, 0x21, VOTE_GIVEN);
    answer(3, 0x11, VOTE_GIVEN);
    answer(5, 0x21, VOTE_GIVEN);
    answer(0, 0x21, 0);
    ck_assert_int_eq(candidate->replica.role, ROLE_CANDIDATE);

    forget_calls(candidate);
    candidate->view.alive = 016;
    answer(3, 0x21, VOTE_GIVEN);
    assert_calls(candidate, "ask:2 send:2 ask:3 send:3");
    struct record start = log_record_at(&candidate->replica.log, tail);
    ck_assert(start.kind == RECORD_EPOCH_START && start.epoch == 0x21);
    answer(4, 0x21, VOTE_GIVEN);
    ck_assert_uint_eq(candidate->replica.log.tail.position, tail.position + START_BYTES);
}
END_TEST

START_TEST(a_campaign_that_has_ended_cannot_be_won)
{
    candidate->failing = _i == 0 ? "send" : NULL;
    replica_campaign(&candidate->replica, 0, false);
    if (_i == 1) {
        answer(0, 0x21, 0);
        ck_assert_int_eq(candidate->replica.role, ROLE_CANDIDATE);
        answer(2, 0x21, 0);
    } else if (_i == 2) {
        candidate->replica.now_ns += TIMEOUT;
        replica_tend(&candidate->replica);
    }
    answer(2, 0x21, VOTE_GIVEN);
    ck_assert_int_eq(candidate->replica.role, ROLE_FOLLOWER);
    ck_assert_uint_eq(replica_promise(&candidate->replica), 0x21);
}
END_TEST

START_TEST(the_first_leader_draws_the_cluster_id)
{
    start_rigs(1);
    log_rebase(&leader->replica.log, &(struct log_base){0}, FIRST_LEVEL);
    replica_campaign(&leader->replica, 0, false);
    store(leader, false);
    replica_tend(&leader->replica);
    ck_assert(replica_established(&leader->replica));
    ck_assert_uint_eq(leader->replica.log.history.cluster_id, CLUSTER_ID);
    ck_assert_uint_eq(leader->replica.log.first.chain, CLUSTER_ID);
}
END_TEST

START_TEST(a_leader_votes_only_for_its_successor)
{
    replica_campaign(&candidate->replica, 0, true);
    ck_assert(!asks_and_gets_vote(leader));
    ck_assert_int_eq(leader->replica.role, ROLE_LEADER);
}
END_TEST

START_TEST(a_handover_waits_for_the_successor_to_catch_up)
{
    append_entries(leader, 1);
    replicate(leader, voter);
    ck_assert(!replica_hand_over(&leader->replica, 1));
    replicate(leader, candidate);
    ck_assert(replica_hand_over(&leader->replica, 1));
    deliver(leader, candidate);

    voter->view.beats[voter->replica.self].backs = epoch_above(0, 0);
    ck_assert(asks_and_gets_vote(voter));
    forget_calls(leader);
    ck_assert(asks_and_gets_vote(leader));
    assert_calls(leader, "abandon:1 abandon:2 send:1");
    deliver(leader, candidate);
    ck_assert_int_eq(candidate->replica.role, ROLE_LEADER);
}
END_TEST

START_TEST(only_the_present_writer_can_ask_for_a_campaign)
{
    ck_assert(replica_hand_over(&leader->replica, 1));
    struct letter handover = leader->letters[1];
    receive(candidate, 2, &handover);
    elect(leader, 0);
    exchange_grant(leader, candidate);
    receive(candidate, 0, &handover);
    ck_assert_int_eq(candidate->replica.role, ROLE_FOLLOWER);
}
END_TEST

START_TEST(a_recovery_needs_the_vote_of_every_member_that_is_alive)
{
    struct replica *replica = &candidate->replica;
    standing_lower(replica, STANDING_RECOVERING);
    forget_calls(candidate);
    replica_recover(replica, CEILING);
    assert_calls(candidate, "");

    replica_recover(replica, 0);
    answer(0, 0x21, VOTE_GIVEN);
    ck_assert_int_eq(replica->role, ROLE_CANDIDATE);
    answer(2, 0x21, 0);
    ck_assert_int_eq(replica->role, ROLE_FOLLOWER);

    rigs[replica->self].view.alive = without_member(rigs[replica->self].view.alive, 2);
    struct log_rank rank = log_rank(&replica->log);
    replica_recover(replica, 0);
    answer(0, 0x31, VOTE_GIVEN);
    ck_assert(replica->role == ROLE_LEADER && replica->log.tail.position > rank.tail);
    struct log_rank with_notice = log_rank(&replica->log);
    assert_same(with_notice, rank);
}
END_TEST

START_TEST(each_campaign_has_its_own_refusals_and_its_own_time)
{
    replica_campaign(&candidate->replica, 0, false);
    answer(0, 0x21, 0);
    candidate->replica.now_ns += TIMEOUT / 2;
    replica_campaign(&candidate->replica, 0, false);
    answer(2, 0x31, 0);
    candidate->replica.now_ns += TIMEOUT - 1;
    replica_tend(&candidate->replica);
    answer(0, 0x31, VOTE_GIVEN);
    ck_assert_int_eq(candidate->replica.role, ROLE_LEADER);
}
END_TEST

START_TEST(a_successor_is_one_for_a_single_epoch)
{
    ck_assert(replica_hand_over(&leader->replica, 1));
    elect(leader, 0);
    give_epoch(candidate, 0x20, 0);
    replica_campaign(&candidate->replica, 0, true);
    ck_assert(!asks_and_gets_vote(leader));
}
END_TEST

int main(void)
{
    TCase *cases = tcase_create("vote");
    tcase_add_checked_fixture(cases, setup, NULL);
    tcase_add_test(cases, a_campaign_revokes_then_scans_then_promises_then_asks);
    tcase_add_loop_test(cases, a_member_that_may_not_campaign_keeps_its_grant, 0, 4);
    tcase_add_test(cases, a_ring_that_fills_at_the_last_moment_ends_the_campaign);
    tcase_add_test(cases, a_promise_never_falls_or_passes_the_ceiling);
    tcase_add_test(cases, a_vote_revokes_then_promises_then_answers);
    tcase_add_test(cases, an_entry_that_lands_during_the_revoke_costs_the_vote);
    tcase_add_test(cases, a_later_epoch_beats_a_longer_log);
    tcase_add_loop_test(cases, a_plain_refusal_spares_the_grant_and_the_promise, 0, 8);
    tcase_add_test(cases, a_majority_of_votes_makes_a_leader_that_starts_its_epoch);
    tcase_add_loop_test(cases, a_campaign_that_has_ended_cannot_be_won, 0, 3);
    tcase_add_test(cases, the_first_leader_draws_the_cluster_id);
    tcase_add_test(cases, a_leader_votes_only_for_its_successor);
    tcase_add_test(cases, a_handover_waits_for_the_successor_to_catch_up);
    tcase_add_test(cases, only_the_present_writer_can_ask_for_a_campaign);
    tcase_add_test(cases, a_recovery_needs_the_vote_of_every_member_that_is_alive);
    tcase_add_test(cases, each_campaign_has_its_own_refusals_and_its_own_time);
    tcase_add_test(cases, a_successor_is_one_for_a_single_epoch);
    return run_cases("replica_vote", cases);
}
