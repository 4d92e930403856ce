/* The engine as a port runs it. The library's rules are tested through its calls, in client_*. */
#include <check.h>

#include "session/entries.h"
#include "session/session.h"
#include "tests/unit/runner.h"

#define SLOTS 512
#define QUEUE_BYTES (64 * KIB)
#define EPOCH 32

static struct session_page page;
static uint8_t queues[2 * QUEUE_BYTES];
static struct link own;
static struct link member; /* for the other ends of the queues */
static struct session session;
static struct operation operations[SLOTS];
static struct operation *slots[SLOTS];
static uint64_t now_ns;

static void refuse_to_close(struct link *link, enum cause cause)
{
    ck_abort_msg("the link to member %d was closed, for cause %d", link->member, cause);
}

static void setup(void)
{
    static const struct link_ops ops = {.close = refuse_to_close};
    page = (struct session_page){.leader_epoch = EPOCH};
    own = (struct link){.ops = &ops};
    link_open(&own, &page, queues, QUEUE_BYTES);
    member = own;
    session = (struct session){.timeout_ns = SECOND, .pinned = true};
    pipeline_init(&session.pipeline,
                  (struct pipeline_options){
                      .slots = slots, .slot_count = SLOTS, .producer = 1, .independent = true});
    route_add(&session.route, &own);
    now_ns = 1;
}

static void submit(uint16_t flags, uint64_t if_epoch)
{
    struct operation *operation = &operations[session.pipeline.submitted];
    operation->request =
        (struct request){.kind = REQUEST_APPEND, .flags = flags, .append.if_epoch = if_epoch};
    operation->entries = 1;
    session_submit(&session, operation);
}

/* How many requests go out now. None has a payload. */
static uint64_t send_requests(void)
{
    session_advance(&session, now_ns);
    uint64_t bytes = queue_waiting(&member.requests);
    member.requests.position += bytes;
    queue_release(&member.requests);
    return bytes / sizeof(struct request);
}

static void receive(struct reply reply)
{
    queue_put(&member.replies, &reply, sizeof reply);
    queue_publish(&member.replies);
    session_receive(&session);
}

static void answer(enum reply_status status, uint32_t count, uint64_t value)
{
    receive((struct reply){.kind = REPLY_LEADER, .status = status, .count = count, .value = value});
}

static void expect_outcome(enum reply_status status, uint64_t value)
{
    const struct operation *operation = pipeline_collect(&session.pipeline);
    ck_assert_ptr_nonnull(operation);
    ck_assert_int_eq(operation->outcome.status, status);
    ck_assert_uint_eq(operation->outcome.value, value);
}

START_TEST(those_behind_a_refusal_go_again_at_once_in_growing_steps)
{
    for (int i = 0; i < 5; i++)
        submit(0, 0);
    ck_assert_uint_eq(send_requests(), 5);
    answer(REPLY_WRONG_LAST, 1, 7);
    expect_outcome(REPLY_WRONG_LAST, 7);
    answer(REPLY_RETRY, 4, 0);
    ck_assert_uint_eq(send_requests(), 1);
    answer(REPLY_OK, 1, 8);
    ck_assert_uint_eq(send_requests(), 2);
}
END_TEST

START_TEST(a_leader_that_says_to_retry_is_asked_after_a_pause)
{
    submit(0, 0);
    ck_assert_uint_eq(send_requests(), 1);
    answer(REPLY_RETRY, 1, 0);
    ck_assert_uint_eq(send_requests(), 0);
    now_ns = session_due_ns(&session, now_ns);
    ck_assert_uint_eq(send_requests(), 1);
}
END_TEST

START_TEST(an_epoch_that_is_over_is_refused_unasked_unless_in_doubt)
{
    submit(0, EPOCH - 1);
    submit(0, EPOCH);
    ck_assert_uint_eq(send_requests(), 1);
    expect_outcome(REPLY_WRONG_EPOCH, EPOCH);
    answer(REPLY_UNKNOWN, 1, 0);
    page.leader_epoch = EPOCH + 16;
    ck_assert_uint_eq(send_requests(), 1);
}
END_TEST

START_TEST(no_more_opaque_ids_are_in_flight_than_a_member_is_sure_of)
{
    for (int i = 0; i < 300; i++)
        submit(REQUEST_OPAQUE_ID, 0);
    ck_assert_uint_eq(send_requests(), 256);
    answer(REPLY_OK, 10, 1);
    ck_assert_uint_eq(send_requests(), 10);
}
END_TEST

START_TEST(a_late_answer_is_not_taken_for_the_next_append)
{
    submit(0, 0);
    ck_assert_uint_eq(send_requests(), 1);
    now_ns = session_due_ns(&session, now_ns);
    submit(0, 0);
    ck_assert_uint_eq(send_requests(), 1);
    expect_outcome(REPLY_UNKNOWN, 0);
    answer(REPLY_OK, 2, 5);
    expect_outcome(REPLY_OK, 6);
}
END_TEST

START_TEST(the_reply_to_a_replaced_read_is_passed_over)
{
    for (uint64_t first = 1; first <= 2; first++) {
        query_start(&session.query, (struct request){.kind = REQUEST_READ, .read.first = first},
                    NULL, NULL);
        ck_assert_uint_eq(send_requests(), 1);
    }
    for (uint64_t tag = 1; tag <= 2; tag++) {
        ck_assert_int_eq(session.query.state, QUERY_SENT);
        receive(
            (struct reply){.kind = REPLY_READ, .status = REPLY_TRIMMED, .value = 9, .tag = tag});
    }
    ck_assert_int_eq(session.query.state, QUERY_ANSWERED);
}
END_TEST

static struct log_point put_entry(struct log_point at, const char *text)
{
    struct record record = {.kind = RECORD_ENTRY, .epoch = EPOCH};
    record_write(&own.ring, at, &record, slice_of(text, strlen(text)));
    return point_after(at, &record);
}

/* The ring has the committed entry; a rival that follows on just as well; or the next lap's. */
START_TEST(a_copy_from_the_ring_counts_only_if_it_ends_at_the_committed_point)
{
    static uint8_t ring[128];
    static uint8_t batch[READ_REPLY_BYTES];
    own.ring = (struct ring){ring, sizeof ring};
    struct ring_extent extent = {.from = {.position = 40, .index = 5, .chain = 7}};
    struct log_point middle = put_entry(extent.from, "sixth");
    extent.to = put_entry(middle, "seventh");
    if (_i > 0)
        put_entry(_i == 1 ? middle : extent.to, "another");

    struct query *query = &session.query;
    query_start(query,
                (struct request){.kind = REQUEST_READ, .flags = REQUEST_HAS_RING, .read.first = 7},
                NULL, batch);
    ck_assert_uint_eq(send_requests(), 1);
    struct reply reply = {sizeof extent, REPLY_READ_IN_RING, .count = 1, .value = 7, .tag = 1};
    queue_put(&member.replies, &reply, sizeof reply);
    queue_put(&member.replies, &extent, sizeof extent);
    queue_publish(&member.replies);
    session_receive(&session);
    if (_i > 0) {
        ck_assert_uint_eq(send_requests(), 1);
        ck_assert_uint_eq(query->request.flags, 0);
        return;
    }
    struct entries entries = entries_of(query);
    struct entry_header header;
    ck_assert_int_eq(query->state, QUERY_ANSWERED);
    ck_assert_mem_eq(entries_take(&entries, &header), "seventh", 7);
    ck_assert_uint_eq(entries.left, 0);
}
END_TEST

int main(void)
{
    TCase *cases = tcase_create("session");
    tcase_add_checked_fixture(cases, setup, NULL);
    tcase_add_test(cases, those_behind_a_refusal_go_again_at_once_in_growing_steps);
    tcase_add_test(cases, a_leader_that_says_to_retry_is_asked_after_a_pause);
    tcase_add_test(cases, an_epoch_that_is_over_is_refused_unasked_unless_in_doubt);
    tcase_add_test(cases, no_more_opaque_ids_are_in_flight_than_a_member_is_sure_of);
    tcase_add_test(cases, a_late_answer_is_not_taken_for_the_next_append);
    tcase_add_test(cases, the_reply_to_a_replaced_read_is_passed_over);
    tcase_add_loop_test(cases, a_copy_from_the_ring_counts_only_if_it_ends_at_the_committed_point,
                        0, 3);
    return run_cases("session", cases);
}
