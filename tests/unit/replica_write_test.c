/* The leader's writes: batches, their limits, slow links, and feeding from the segments. */
#include "tests/unit/replica_support.h"

#define ENTRIES_PER_RING ((int)(RING_BYTES / ENTRY_BYTES))

static struct rig *const leader = &rigs[0];
static struct rig *const quick = &rigs[1];
static struct rig *const slow = &rigs[2];
static struct replica *const replica = &rigs[0].replica;
static struct log *const leader_log = &rigs[0].replica.log;

static void setup(void)
{
    start_rigs(3);
    establish();
}

static bool try_append(void)
{
    static const uint8_t entry[ENTRY_BYTES - sizeof(struct record)];
    return replica_append(replica, &(struct record){.kind = RECORD_ENTRY},
                          slice_of(entry, sizeof entry));
}

/* Commits entries one by one with member 1 alone, and keeps both disks up. */
static void commit_without_slow(int entries)
{
    for (int i = 0; i < entries; i++) {
        append_entries(leader, 1);
        replicate(leader, quick);
        store(leader, true);
        store_and_report(quick, leader, true);
    }
    assert_same(leader_log->commit, leader_log->tail);
}

static void regrant_slow(void)
{
    replica_peer_linked(&slow->replica, 0);
    deliver(slow, leader);
    replica->now_ns += HEARTBEAT;
    replica_tend(replica);
    ck_assert_uint_eq(exchange_grant(leader, slow), GRANT_GIVEN);
}

/* Leaves member 2 granted, two rings behind, and with the first fetch for it outstanding. */
static void lap_slow(void)
{
    replica_peer_lost(replica, 2);
    commit_without_slow(2 * ENTRIES_PER_RING);
    regrant_slow();
    replica_flush(replica);
    ck_assert_uint_eq(leader->fetch.from.position, START_BYTES);
    forget_calls(leader);
}

static void assert_slow_catches_up(void)
{
    for (int round = 0; round < 100; round++) {
        if (replica->feeds[leader->fetch.feed].state == FEED_READING)
            serve_fetch(leader);
        replicate(leader, slow);
        store_and_report(slow, leader, true);
    }
    assert_same(slow->replica.log.tail, leader_log->tail);
    ck_assert_mem_eq(slow->segments, leader->segments, log_stored(leader_log).position);
}

START_TEST(a_batch_is_one_write_for_each_follower)
{
    append_entries(leader, 4);
    assert_calls(leader, "");
    replica_flush(replica);
    replica_flush(replica);
    assert_calls(leader, "write:1 write:2");
    const struct post *post = last_post(leader, 2);
    ck_assert_uint_eq(post->count, 1);
    ck_assert_uint_eq(post->record_bytes, 4 * ENTRY_BYTES);
    ck_assert_ptr_eq(post->pieces[0].source, leader->memory.ring + START_BYTES);
}
END_TEST

/* Rule 4's wipe relies on this. */
START_TEST(batches_in_flight_stay_within_one_write_span)
{
    const struct follower *view = &replica->followers[1];
    for (uint64_t i = 1; i <= 12; i++) {
        append_entries(leader, 1);
        replica_flush(replica);
        ck_assert_uint_eq(view->next.position - view->match, min_u64(i * ENTRY_BYTES, WRITE_SPAN));
    }
    replicate(leader, quick);
    assert_same(leader_log->commit, leader_log->tail);
}
END_TEST

START_TEST(no_more_writes_are_in_flight_than_a_fabric_must_hold)
{
    size_t before = leader->post_count;
    uint64_t round = 0;
    for (int i = 0; i < MAX_WRITES_IN_FLIGHT + 5; i++) {
        round = replica_begin_round(replica);
        replica_flush(replica);
    }
    ck_assert_uint_eq(leader->post_count - before, (size_t)2 * MAX_WRITES_IN_FLIGHT);
    complete_writes(leader, quick);
    ck_assert(!replica_round_confirmed(replica, round));
    replicate(leader, quick);
    ck_assert(replica_round_confirmed(replica, round));
}
END_TEST

START_TEST(a_write_that_cannot_be_posted_is_tried_again)
{
    append_entries(leader, 1);
    leader->failing = "write";
    replicate(leader, quick);
    leader->failing = NULL;
    replicate(leader, quick);
    replica_follow(&quick->replica);
    assert_same(quick->replica.log.tail, leader_log->tail);
}
END_TEST

/* The sizes make the two rings end within one batch. The slot never rides with entries. */
START_TEST(batches_are_split_where_either_ring_ends)
{
    start_rigs(3);
    quick->replica.log.ring.size = RING_BYTES - 40;
    establish();
    replica_peer_lost(replica, 2);
    size_t most_pieces = 0;
    while (leader_log->tail.position < 3 * RING_BYTES) {
        append_entries(leader, 5);
        replica_begin_round(replica);
        replicate(leader, quick);
        const struct post *post = last_post(leader, 1);
        ck_assert(post->count == 0 || !post->has_slot);
        most_pieces = max_u64(most_pieces, post->count);
        store(leader, false);
        store_and_report(quick, leader, false);
    }
    ck_assert_uint_eq(most_pieces, 3);
    assert_same(quick->replica.log.tail, leader_log->tail);
}
END_TEST

START_TEST(a_follower_is_never_written_beyond_what_it_has_stored)
{
    for (int i = 0; i < ENTRIES_PER_RING + 8; i++) {
        commit_without_slow(1);
        replicate(leader, slow);
    }
    ck_assert_uint_eq(replica->followers[2].next.position, START_BYTES + RING_BYTES);
    ck_assert_uint_eq(sent_to(leader, 2)->head.kind, MESSAGE_NUDGE);
    assert_slow_catches_up();
}
END_TEST

START_TEST(the_leader_waits_for_its_own_disk_but_keeps_room_for_a_trim)
{
    int appended = 0;
    for (; appended <= ENTRIES_PER_RING && try_append(); appended++) {
        replicate(leader, quick);
        store_and_report(quick, leader, false);
    }
    ck_assert(appended > ENTRIES_PER_RING - 8 && appended < ENTRIES_PER_RING);
    ck_assert(trim_append(replica, 2, log_latest_registry(&replica->log)));
    store(leader, false);
    ck_assert(try_append());
}
END_TEST

START_TEST(the_leader_does_not_run_far_ahead_of_the_majority)
{
    append_entries(leader, ENTRIES_PER_RING / 4 + 1);
    ck_assert(!try_append());
    replicate(leader, quick);
    ck_assert(try_append());
}
END_TEST

START_TEST(a_slow_link_is_dropped_just_before_its_source_is_overwritten)
{
    commit_without_slow(ENTRIES_PER_RING);
    ck_assert(has_member(replica->granted, 2));
    forget_calls(leader);
    append_entries(leader, 1);
    assert_calls(leader, "abandon:2");
    commit_without_slow(1);
    regrant_slow();
    assert_slow_catches_up();
}
END_TEST

START_TEST(a_write_that_never_completes_costs_the_grant)
{
    commit_without_slow(1);
    forget_calls(leader);
    replica->now_ns += 4 * TIMEOUT;
    replica_tend(replica);
    assert_calls(leader, "");
    replica->now_ns++;
    replica_tend(replica);
    assert_calls(leader, "abandon:2 ask:2 send:2");
}
END_TEST

START_TEST(a_lapped_follower_is_fed_while_commits_go_on)
{
    lap_slow();
    ck_assert_uint_eq(leader->fetch.limit, log_stored(leader_log).position);
    serve_fetch(leader);
    replica_flush(replica);
    assert_calls(leader, "write:2");
    ck_assert_ptr_eq(last_post(leader, 2)->pieces[0].source, leader->feed_area);

    /* The write's source is the feed, so even a whole lap of appends need not drop the link. */
    commit_without_slow(ENTRIES_PER_RING + 1);
    ck_assert(has_member(replica->granted, 2));
    assert_slow_catches_up();
}
END_TEST

START_TEST(a_new_leader_feeds_what_was_stored_before_it_led)
{
    replica_peer_lost(replica, 2);
    commit_without_slow(3);
    replica_withdraw(replica, "a test");
    memset(leader->memory.ring, 0, RING_BYTES); /* as after a reboot */
    replica_peer_linked(&slow->replica, 0);
    deliver(slow, leader);
    elect(leader, 0);
    exchange_grant(leader, slow);
    assert_slow_catches_up();
}
END_TEST

START_TEST(a_failed_fetch_is_tried_again_after_a_heartbeat)
{
    lap_slow();
    replica_fetched(replica, leader->fetch.feed, false, leader_log->tail);
    replica_flush(replica);
    assert_calls(leader, "");
    replica->now_ns += HEARTBEAT;
    replica_flush(replica);
    assert_calls(leader, "fetch");
    assert_slow_catches_up();
}
END_TEST

START_TEST(a_buffer_is_not_reused_while_the_disk_may_be_filling_it)
{
    lap_slow();
    size_t orphan = leader->fetch.feed;
    replica_write_failed(replica, 2);
    regrant_slow();
    replica_flush(replica);
    ck_assert_uint_ne(leader->fetch.feed, orphan);

    forget_calls(leader);
    replica_fetched(replica, orphan, true, leader_log->tail);
    replica_flush(replica);
    assert_calls(leader, "");
    ck_assert_int_eq(replica->feeds[orphan].state, FEED_FREE);
    assert_slow_catches_up();
}
END_TEST

START_TEST(a_follower_that_a_trim_overtakes_is_moved_past_it)
{
    lap_slow();
    serve_fetch(leader);
    leader_log->first = leader_log->tail;
    replicate(leader, slow);
    assert_calls(leader, "write:2 abandon:2");
    regrant_slow();
    assert_same(slow->replica.log.tail, leader_log->first);
}
END_TEST

START_TEST(a_follower_is_woken_once_for_each_eighth_of_its_ring)
{
    append_entries(leader, ENTRIES_PER_RING / 8 - 1);
    replicate(leader, quick);
    ck_assert_ptr_null(strstr(leader->calls, "send"));
    append_entries(leader, 1);
    replicate(leader, quick);
    ck_assert_ptr_nonnull(strstr(leader->calls, "send:1"));
    forget_calls(leader);
    replica_flush(replica);
    assert_calls(leader, "");
}
END_TEST

START_TEST(a_follower_that_asks_hears_of_a_commit_as_soon_as_it_has_the_entry)
{
    replica_follow(&slow->replica);
    slow->replica.log.commit = slow->replica.log.tail;
    replica_await_commit(&slow->replica);
    deliver(slow, leader);
    append_entries(leader, 1);
    replica_flush(replica);
    complete_writes(leader, quick);
    forget_calls(leader);
    replica_flush(replica);
    assert_calls(leader, "");

    complete_writes(leader, slow);
    replica_flush(replica);
    assert_calls(leader, "send:2");
    deliver(leader, slow);
    ck_assert_uint_eq(slow->replica.log.commit.index, 1);
    append_entries(leader, 1);
    replicate(leader, slow);
    ck_assert_ptr_null(strstr(leader->calls, "send"));
}
END_TEST

START_TEST(a_follower_with_a_full_ring_may_still_grant)
{
    replica_peer_lost(replica, 2);
    commit_without_slow(ENTRIES_PER_RING + 1);
    add_entries(&slow->replica.log, 0x10, ENTRIES_PER_RING);
    regrant_slow();
    ck_assert(has_member(replica->granted, 2));
    assert_slow_catches_up();
}
END_TEST

int main(void)
{
    TCase *cases = tcase_create("write");
    tcase_add_checked_fixture(cases, setup, NULL);
    tcase_add_test(cases, a_batch_is_one_write_for_each_follower);
    tcase_add_test(cases, batches_in_flight_stay_within_one_write_span);
    tcase_add_test(cases, no_more_writes_are_in_flight_than_a_fabric_must_hold);
    tcase_add_test(cases, a_write_that_cannot_be_posted_is_tried_again);
    tcase_add_test(cases, batches_are_split_where_either_ring_ends);
    tcase_add_test(cases, a_follower_is_never_written_beyond_what_it_has_stored);
    tcase_add_test(cases, the_leader_waits_for_its_own_disk_but_keeps_room_for_a_trim);
    tcase_add_test(cases, the_leader_does_not_run_far_ahead_of_the_majority);
    tcase_add_test(cases, a_slow_link_is_dropped_just_before_its_source_is_overwritten);
    tcase_add_test(cases, a_write_that_never_completes_costs_the_grant);
    tcase_add_test(cases, a_lapped_follower_is_fed_while_commits_go_on);
    tcase_add_test(cases, a_new_leader_feeds_what_was_stored_before_it_led);
    tcase_add_test(cases, a_failed_fetch_is_tried_again_after_a_heartbeat);
    tcase_add_test(cases, a_buffer_is_not_reused_while_the_disk_may_be_filling_it);
    tcase_add_test(cases, a_follower_that_a_trim_overtakes_is_moved_past_it);
    tcase_add_test(cases, a_follower_is_woken_once_for_each_eighth_of_its_ring);
    tcase_add_test(cases, a_follower_with_a_full_ring_may_still_grant);
    tcase_add_test(cases, a_follower_that_asks_hears_of_a_commit_as_soon_as_it_has_the_entry);
    return run_cases("replica_write", cases);
}
