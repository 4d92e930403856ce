/* What the shm fabric promises beyond the contract. */
#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "fabric/shm/link.h"
#include "tests/fabric/child.h"
#include "tests/fabric/cluster.h"
#include "tests/fabric/real.h"
#include "tests/fabric/scratch.h"

static ino_t ring_inode(int index)
{
    char path[PATH_MAX];
    member_path(path, index, "ring");
    return inode_of(path);
}

static void start_with_frozen_writer(void)
{
    spawn(0);
    start_all_linked();
    obtain_grant(0, 1);
    freeze_in_write(0, 1, filled_piece(0, 0, MIB, 0xbb));
}

START_TEST(the_ring_moves_away_from_a_frozen_writer_and_peers_follow)
{
    start_with_frozen_writer();
    ino_t before = ring_inode(1);
    CALL0(1, revoke);
    ck_assert(ring_inode(1) != before);

    ck_assert_int_eq(count_mappings("/ring (deleted)", ""), 1);
    CALL(2, read_beat, 1);
    ck_assert_int_eq(count_mappings("/ring (deleted)", ""), 0);
}
END_TEST

START_TEST(the_ring_stays_for_a_dead_or_idle_writer)
{
    start_with_frozen_writer();
    ino_t before = ring_inode(1);
    kill_child(0);
    AWAIT(heard[1][0].crashed);
    obtain_grant(2, 1);
    write_succeeds(2, 1, 0, 100, 0xcc);
    CALL0(1, revoke);
    stop(1);
    start(1);
    ck_assert(ring_inode(1) == before);
}
END_TEST

START_TEST(a_crash_is_still_marked_in_a_ring_that_has_moved)
{
    spawn(1);
    start_with_frozen_writer();
    obtain_grant(2, 1);
    write_succeeds(2, 1, 0, 100, 0xcc);
    kill_child(1);
    AWAIT(heard[2][1].crashed);
    write_fails(2, 1, 0, 100, 0xdd);
}
END_TEST

START_TEST(a_member_that_cannot_move_its_ring_stops)
{
    start_with_frozen_writer();
    limit_file_size(MIB);
    ck_assert_ptr_nonnull(freopen("/dev/null", "w", stderr));
    CALL0(1, revoke);
}
END_TEST

START_TEST(a_crash_wakes_every_sleeper_with_no_read)
{
    spawn(1);
    start_all_linked();
    cluster_settle();
    ck_assert(CALL0(0, rest) && CALL0(2, rest));
    ck_assert(!turns_readable(0, 0) && !turns_readable(2, 0));
    kill_child(1);
    ck_assert(turns_readable(0, PATIENCE_NS) && turns_readable(2, PATIENCE_NS));
    CALL0(0, wake);
    CALL0(2, wake);
    cluster_step();
    ck_assert(heard[0][1].crashed && heard[2][1].crashed);
    ck_assert_msg(CALL0(0, rest), "a crash that was reported keeps the member awake");
    CALL0(0, wake);
}
END_TEST

START_TEST(last_words_come_before_the_crash)
{
    start_all_linked();
    ck_assert(send_message(1, 0));
    stop(1);
    struct fabric_event event;
    ck_assert(CALL(0, next, &event) && event.kind == FABRIC_MESSAGE);
    ck_assert(CALL(0, next, &event) && event.kind == FABRIC_CRASHED);
    ck_assert(!CALL(0, next, &event));
}
END_TEST

START_TEST(last_words_come_before_a_crash_that_a_read_finds)
{
    start_all_linked();
    ck_assert(send_message(1, 0));
    stop(1);
    CALL(0, read_beat, 1);
    struct fabric_event event;
    do
        ck_assert(CALL(0, next, &event));
    while (event.kind == FABRIC_BEAT);
    ck_assert(event.kind == FABRIC_MESSAGE);
    ck_assert(CALL(0, next, &event) && event.kind == FABRIC_CRASHED);
}
END_TEST

START_TEST(a_talkative_peer_starves_no_other)
{
    start_all_linked();
    for (int i = 0; i < 10; i++)
        ck_assert(send_message(1, 0) && send_message(2, 0));
    struct fabric_event first;
    struct fabric_event second;
    ck_assert(CALL(0, next, &first) && CALL(0, next, &second));
    ck_assert_int_ne(first.peer, second.peer);
}
END_TEST

START_TEST(only_a_message_to_a_sleeper_rings_the_bell)
{
    start_all_linked();
    obtain_grant(0, 1);
    ck_assert(send_message(0, 1));
    ck_assert(!turns_readable(1, 0));
    cluster_step();

    ck_assert(CALL0(1, rest));
    members[1].away = true;
    write_succeeds(0, 1, 0, 100, 0xaa);
    ck_assert(!turns_readable(1, 0));
}
END_TEST

START_TEST(a_full_bell_does_not_block_the_sender)
{
    start_all_linked();
    ck_assert(CALL0(1, rest));
    while (write(members[1].fabric->fd, "ring", 4) > 0)
        continue;
    ck_assert(send_message(0, 1));
    CALL0(1, wake);
    ck_assert(!turns_readable(1, 0));
    AWAIT(heard[1][0].messages == 1);
}
END_TEST

START_TEST(a_peer_maps_neither_page_zero_nor_a_writable_beacon)
{
    spawn(1);
    start(0);
    link_up(0, 1);
    ck_assert_int_eq(count_mappings("node-1/ring", ""), 1);
    ck_assert_int_eq(count_mappings("node-1/ring", " rw-s 00000000 "), 0);
    ck_assert_int_eq(count_mappings("node-1/beacon", ""), 1);
    ck_assert_int_eq(count_mappings("node-1/beacon", " r--s "), 1);
}
END_TEST

START_TEST(writing_makes_no_system_call)
{
    spawn(0);
    start_all_linked();
    obtain_grant(0, 1);
    ck_assert(CALL0(1, rest));
    ck_assert(runs_without_system_calls(0, 1));
}
END_TEST

START_TEST(the_first_lap_takes_no_faults)
{
    start_all_linked();
    obtain_grant(0, 1);
    struct piece piece = filled_piece(0, 0, FEED_BYTES, 0xaa);
    long before = count_faults();
    ck_assert(post(0, 1, &piece, 1));
    ck_assert_int_lt(count_faults() - before, 8);
}
END_TEST

START_TEST(a_garbled_queue_breaks_only_that_link)
{
    static const struct {
        uint64_t produced;
        uint64_t length;
    } frames[] = {
        {16, 0}, {16, 9}, {8192, MAX_MESSAGE_BYTES + 1}, {16, UINT64_MAX}, {3, 1}, {UINT64_MAX, 8},
    };
    start(0);
    start(1);
    start(2);
    link_up(0, 2);
    CALL(0, connect, 1);
    char path[PATH_MAX];
    member_path(path, 0, "inbox-1");
    struct error error;
    struct inbox_file *inbox = peer_file_map(path, O_RDWR, sizeof *inbox, &error);
    ck_assert_ptr_nonnull(inbox);
    CALL(1, connect, 0);
    AWAIT(heard[0][1].up);

    memcpy(inbox->bytes, &frames[_i].length, sizeof frames[_i].length);
    inbox->counters.produced = frames[_i].produced;
    AWAIT(heard[0][1].down);
    ck_assert(!send_message(0, 1));
    ck_assert(send_message(2, 0));
    AWAIT(heard[0][2].messages == 1);
}
END_TEST

START_TEST(a_peers_missing_or_wrong_file_is_named)
{
    static const char *const names[] = {"ring", "beacon", "bell", "inbox-0"};
    start(0);
    start(1);
    CALL(1, connect, 0);
    char path[PATH_MAX];
    member_path(path, 1, names[_i / 2]);
    ck_assert_int_eq(unlink(path), 0);
    if (_i % 2) {
        int fd = open(path, O_WRONLY | O_CREAT, 0600);
        ck_assert_int_eq(ftruncate(fd, MIB), 0);
        close(fd);
    }
    CALL(0, connect, 1);
    AWAIT(heard[0][1].down);
    ck_assert_ptr_nonnull(strstr(heard[0][1].why, path));
}
END_TEST

START_TEST(a_hello_with_an_unterminated_path_is_refused)
{
    static struct hello hello = {.header = {SHM_VERSION, SETUP_HELLO}};
    memset(hello.folder, '/', sizeof hello.folder);
    memset(hello.ring_path, '/', sizeof hello.ring_path);
    start(0);
    CALL(0, connect, 1);
    CALL(0, setup, 1, &hello, sizeof hello);
    AWAIT(heard[0][1].down);
    ck_assert_ptr_nonnull(strstr(heard[0][1].why, "malformed path"));
}
END_TEST

TCase *shm_cases(void)
{
    TCase *cases = tcase_create("shm");
    tcase_add_test(cases, the_ring_moves_away_from_a_frozen_writer_and_peers_follow);
    tcase_add_test(cases, the_ring_stays_for_a_dead_or_idle_writer);
    tcase_add_test(cases, a_crash_is_still_marked_in_a_ring_that_has_moved);
    tcase_add_test(cases, a_crash_wakes_every_sleeper_with_no_read);
    tcase_add_test(cases, last_words_come_before_the_crash);
    tcase_add_test(cases, last_words_come_before_a_crash_that_a_read_finds);
    tcase_add_test(cases, a_talkative_peer_starves_no_other);
    tcase_add_test(cases, only_a_message_to_a_sleeper_rings_the_bell);
    tcase_add_test(cases, a_full_bell_does_not_block_the_sender);
    tcase_add_test(cases, a_peer_maps_neither_page_zero_nor_a_writable_beacon);
    tcase_add_loop_test(cases, a_garbled_queue_breaks_only_that_link, 0, 6);
    tcase_add_loop_test(cases, a_peers_missing_or_wrong_file_is_named, 0, 8);
    tcase_add_test(cases, a_hello_with_an_unterminated_path_is_refused);
    tcase_add_exit_test(cases, a_member_that_cannot_move_its_ring_stops, EXIT_FAILURE);
    if (!SANITIZED) {
        tcase_add_test(cases, writing_makes_no_system_call);
        tcase_add_test(cases, the_first_lap_takes_no_faults);
    }
    return cases;
}
