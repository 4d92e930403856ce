/* What passes between the daemon's threads: mail, disk jobs, wake-ups and spinning. */
#include <check.h>
#include <sched.h>
#include <stdlib.h>
#include <sys/socket.h>
#include <unistd.h>

#include "common/base/clock.h"
#include "common/base/spin.h"
#include "daemon/peers/links.h"
#include "daemon/protocol/affinity.h"
#include "daemon/protocol/disk_thread.h"
#include "daemon/protocol/poller.h"
#include "tests/unit/runner.h"

#define PEER 2

static struct mailbox mailbox;
static struct links links;
static struct error error;
static struct configuration node_list;
static struct configuration peer_list;
static char calls[32]; /* c: connect, s: setup, l: link lost, h: heard of a list */

static void record_call(char call)
{
    calls[strlen(calls)] = call;
}

void member_secret_agreed(struct member *member)
{
    (void)member;
}

void member_link_lost(struct member *member, int peer)
{
    ck_assert(member == links.member && peer == PEER);
    record_call('l');
}

const struct configuration *member_configuration(const struct member *member)
{
    ck_assert(member == links.member);
    return &node_list;
}

void member_hear_of(struct member *member, struct identity peer,
                    const struct configuration *configuration)
{
    (void)peer;
    ck_assert(member == links.member);
    ck_assert_mem_eq(configuration, &peer_list, sizeof *configuration);
    record_call('h');
}

void member_hear_refusal(struct member *member, int peer, bool is_fork, const char *why)
{
    ck_assert(member == links.member && peer == PEER && !is_fork && why != NULL);
    record_call('r');
}

static void on_connect(struct fabric *fabric, int peer)
{
    ck_assert(fabric == links.fabric && peer == PEER);
    record_call('c');
}

static void on_setup(struct fabric *fabric, int peer, const void *bytes, size_t length)
{
    ck_assert(fabric == links.fabric && peer == PEER && bytes == NULL && length == 0);
    record_call('s');
}

static void ignore(void *context)
{
    (void)context;
}

static void set_up(void)
{
    static const struct fabric_ops ops = {.connect = on_connect, .setup = on_setup};
    static struct fabric fabric = {.ops = &ops};
    mailbox_init(&mailbox, ignore, NULL);
    links = (struct links){.outbox = &mailbox, .fabric = &fabric};
    node_list = (struct configuration){
        .version = 1, .members = member_bit(PEER), .voters = member_bit(PEER)};
    node_list.seats[PEER] = (struct seat){.since = 1, .port = 1, .address = "a"};
    peer_list = node_list;
    memset(calls, 0, sizeof calls);
}

static void deliver(enum mail_kind kind, uint64_t session)
{
    uint8_t list[CONFIGURATION_MAX_BYTES];
    struct mail mail = {.kind = kind, .peer = PEER, .session = session};
    if (kind == MAIL_MET || kind == MAIL_HEARD) {
        mail.length = configuration_encode(&peer_list, list);
        mail.bytes = list;
    }
    links_receive(&links, &mail);
}

static void fill_mailbox(enum mail_kind kind)
{
    while (mailbox_post(&mailbox, &(struct mail){.kind = kind}))
        continue;
}

START_TEST(mail_survives_many_laps)
{
    static uint8_t bytes[FABRIC_SETUP_BYTES];
    struct mail mail;
    for (size_t length = 0; length <= sizeof bytes; length += 13) {
        memset(bytes, (int)length, length);
        mail = (struct mail){.kind = MAIL_SETUP, .length = length, .bytes = bytes};
        ck_assert(mailbox_post(&mailbox, &mail));
        ck_assert(mailbox_take(&mailbox, &mail));
        ck_assert_uint_eq(mail.length, length);
        ck_assert(mail.bytes != bytes && memcmp(mail.bytes, bytes, length) == 0);
    }
    ck_assert(!mailbox_take(&mailbox, &mail));
}
END_TEST

START_TEST(a_full_mailbox_still_takes_every_members_parting)
{
    fill_mailbox(MAIL_MET);
    for (int peer = 0; peer < MAX_MEMBERS; peer++)
        ck_assert(mailbox_post(&mailbox, &(struct mail){.kind = MAIL_PARTED, .peer = peer}));
}
END_TEST

START_TEST(mail_from_a_dropped_session_reaches_nobody)
{
    deliver(MAIL_MET, 1);
    deliver(MAIL_SETUP, 1);
    links_drop(&links, PEER);
    deliver(MAIL_SETUP, 1);
    links_send_setup(&links, PEER, "late", 4);
    ck_assert_str_eq(calls, "cs");
    links_settle(&links);
    deliver(MAIL_SETUP, 1);
    deliver(MAIL_PARTED, 1);
    deliver(MAIL_MET, 2);
    links_send_setup(&links, PEER, "new", 3);
    ck_assert_str_eq(calls, "cslc");

    struct mail mail;
    ck_assert(mailbox_take(&mailbox, &mail) && mail.kind == MAIL_PARTED && mail.session == 1);
    ck_assert(mailbox_take(&mailbox, &mail) && mail.kind == MAIL_SETUP && mail.session == 2);
    ck_assert(!mailbox_take(&mailbox, &mail));
}
END_TEST

START_TEST(a_meeting_is_void_once_its_seat_has_gone_to_another)
{
    node_list.version = node_list.seats[PEER].since = 3;
    deliver(MAIL_MET, 1);
    deliver(MAIL_SETUP, 1);
    links_settle(&links);
    ck_assert_str_eq(calls, "l");
    struct mail mail;
    ck_assert(mailbox_take(&mailbox, &mail) && mail.kind == MAIL_PARTED && mail.session == 1);
}
END_TEST

START_TEST(a_list_that_was_heard_of_reaches_the_node)
{
    peer_list.version = 2;
    deliver(MAIL_HEARD, 0);
    ck_assert_str_eq(calls, "h");
}
END_TEST

START_TEST(a_drop_does_not_outlive_its_session)
{
    deliver(MAIL_MET, 1);
    links_drop(&links, PEER);
    deliver(MAIL_PARTED, 1);
    deliver(MAIL_MET, 2);
    links_settle(&links);
    ck_assert_str_eq(calls, "clc");
}
END_TEST

START_TEST(lost_setup_bytes_end_the_session_once_there_is_room_to_say_so)
{
    deliver(MAIL_MET, 1);
    fill_mailbox(MAIL_PARTED);
    links_send_setup(&links, PEER, "lost", 4);
    links_settle(&links);
    ck_assert_str_eq(calls, "c");
    ck_assert(mailbox_take(&mailbox, &(struct mail){0}));
    links_settle(&links);
    ck_assert_str_eq(calls, "cl");
}
END_TEST

struct disk_job {
    uint64_t turn;
};

void disk_job_run(struct disk_job *job)
{
    static uint64_t turns;
    job->turn = turns++;
}

size_t disk_job_leisurely_bytes(const struct disk_job *job)
{
    (void)job;
    return 0;
}

static void await_disk(struct disk_thread *disk, struct waker *waker, struct poller *poller)
{
    void *tags[POLLER_BATCH];
    while (!disk_thread_has_finished(disk)) {
        waker_rest(waker);
        if (!disk_thread_has_finished(disk))
            poller_wait(poller, UINT64_MAX, tags);
        waker_rise(waker);
    }
}

/* Both threads sleep with no deadline, so a lost wake-up hangs the test. */
START_TEST(disk_jobs_come_back_in_order)
{
    static struct disk_thread disk;
    struct disk_job jobs[MEMBER_MAX_JOBS];
    struct waker waker;
    struct poller poller;
    ck_assert_int_eq(waker_open(&waker, &error), 0);
    ck_assert_int_eq(poller_open(&poller, waker.fd, &error), 0);
    ck_assert_int_eq(disk_thread_start(&disk, &waker, &error), 0);
    uint64_t turn = 0;
    for (int round = 0; round < 2000; round++) {
        int count = 1 + round % MEMBER_MAX_JOBS;
        for (int i = 0; i < count; i++)
            disk_thread_submit(&disk, &jobs[i]);
        for (int i = 0; i < count; i++) {
            await_disk(&disk, &waker, &poller);
            if (disk_thread_collect(&disk) != &jobs[i] || jobs[i].turn != turn++)
                ck_abort_msg("job %d of round %d is out of order", i, round);
        }
    }
    disk_thread_submit(&disk, &jobs[0]);
    disk_thread_stop(&disk);
    ck_assert_uint_eq(jobs[0].turn, turn);
}
END_TEST

START_TEST(an_earlier_deadline_replaces_the_one_that_is_armed)
{
    struct waker waker;
    struct poller poller;
    int pair[2];
    void *tags[POLLER_BATCH];
    ck_assert_int_eq(waker_open(&waker, &error), 0);
    ck_assert_int_eq(poller_open(&poller, waker.fd, &error), 0);
    ck_assert_int_eq(socketpair(AF_UNIX, SOCK_STREAM, 0, pair), 0);
    ck_assert_int_eq(poller_add(&poller, pair[0], pair, &error), 0);
    close(pair[1]);
    ck_assert_uint_eq(poller_wait(&poller, clock_now_ns() + 3600 * SECOND, tags), 1);
    ck_assert_ptr_eq(tags[0], pair);
    poller_remove(&poller, pair[0]);

    for (int i = 0; i < 3; i++) {
        uint64_t deadline_ns = clock_now_ns() + 300 * MICROSECOND;
        ck_assert_uint_eq(poller_wait(&poller, deadline_ns, tags), 0);
        ck_assert_uint_ge(clock_now_ns(), deadline_ns);
    }
}
END_TEST

START_TEST(only_a_steady_run_gets_the_long_spin)
{
    struct spin spin = {0};
    uint64_t now_ns = SECOND;
    for (; now_ns <= SECOND + LONG_SPIN_NS; now_ns += LONG_SPIN_NS / 2)
        ck_assert_uint_eq(spin_renew(&spin, now_ns), now_ns + SHORT_SPIN_NS);
    ck_assert_uint_eq(spin_renew(&spin, now_ns), now_ns + LONG_SPIN_NS);
    now_ns += LONG_SPIN_NS + 1;
    ck_assert_uint_eq(spin_renew(&spin, now_ns), now_ns + SHORT_SPIN_NS);
}
END_TEST

/* Waits for an answer that takes that long. Gives the time spent spinning. */
static uint64_t spin_for(struct spin *spin, uint64_t *now_ns, uint64_t answer_ns)
{
    uint64_t spun_ns = 0;
    spin_renew(spin, *now_ns);
    while (spun_ns < answer_ns && spin_awaits(spin, *now_ns + spun_ns))
        spun_ns += MICROSECOND;
    *now_ns += answer_ns;
    return spun_ns;
}

START_TEST(spinning_is_given_up_for_a_while_only_if_it_is_often_in_vain)
{
    struct spin spin = {0};
    uint64_t now_ns = SECOND;
    for (int i = 1; i <= 5000; i++) {
        if (i % 500 == 0)
            spin_for(&spin, &now_ns, MILLISECOND);
        ck_assert_uint_eq(spin_for(&spin, &now_ns, 10 * MICROSECOND), 10 * MICROSECOND);
    }
    for (int i = 0; i < 100; i++)
        spin_for(&spin, &now_ns, i % 4 == 0 ? 250 * MICROSECOND : 100 * MICROSECOND);
    ck_assert_uint_eq(spin_for(&spin, &now_ns, 10 * MICROSECOND), PLAIN_SPIN_NS);
    now_ns += GIVEN_UP_NS;
    ck_assert_uint_eq(spin_for(&spin, &now_ns, 10 * MICROSECOND), 10 * MICROSECOND);
}
END_TEST

START_TEST(only_a_client_that_keeps_ringing_from_here_contends)
{
    struct contention contention = {0};
    for (uint64_t i = 1; i < 5; i++)
        ck_assert(!affinity_should_move(&contention, true, i * SECOND));
    ck_assert(!affinity_should_move(&contention, false, 4 * SECOND + 1));
    ck_assert(!affinity_should_move(&contention, true, 4 * SECOND + 2));
    ck_assert(affinity_should_move(&contention, true, 4 * SECOND + 3));
    for (uint64_t i = 4; i < 10; i++)
        ck_assert(!affinity_should_move(&contention, true, 4 * SECOND + i));
}
END_TEST

/* The scheduler may move the thread back at any moment, so not every move has to show. */
START_TEST(a_move_keeps_the_processors_that_a_thread_may_use)
{
    cpu_set_t before;
    cpu_set_t after;
    ck_assert_int_eq(sched_getaffinity(0, sizeof before, &before), 0);
    int moves = 0;
    for (int i = 0; i < 20; i++) {
        int here = sched_getcpu();
        affinity_move();
        moves += sched_getcpu() != here;
    }
    ck_assert_int_eq(moves > 10, CPU_COUNT(&before) > 1);
    ck_assert_int_eq(sched_getaffinity(0, sizeof after, &after), 0);
    ck_assert(CPU_EQUAL(&before, &after));
}
END_TEST

int main(void)
{
    TCase *tests = tcase_create("threads");
    tcase_add_checked_fixture(tests, set_up, NULL);
    tcase_add_test(tests, mail_survives_many_laps);
    tcase_add_test(tests, a_full_mailbox_still_takes_every_members_parting);
    tcase_add_test(tests, mail_from_a_dropped_session_reaches_nobody);
    tcase_add_test(tests, a_meeting_is_void_once_its_seat_has_gone_to_another);
    tcase_add_test(tests, a_list_that_was_heard_of_reaches_the_node);
    tcase_add_test(tests, a_drop_does_not_outlive_its_session);
    tcase_add_test(tests, lost_setup_bytes_end_the_session_once_there_is_room_to_say_so);
    tcase_add_test(tests, disk_jobs_come_back_in_order);
    tcase_add_test(tests, an_earlier_deadline_replaces_the_one_that_is_armed);
    tcase_add_test(tests, only_a_steady_run_gets_the_long_spin);
    tcase_add_test(tests, spinning_is_given_up_for_a_while_only_if_it_is_often_in_vain);
    tcase_add_test(tests, only_a_client_that_keeps_ringing_from_here_contends);
    tcase_add_test(tests, a_move_keeps_the_processors_that_a_thread_may_use);
    return run_cases("daemon_threads", tests);
}
