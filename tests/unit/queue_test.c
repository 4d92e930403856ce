/* The shared-memory queue: room, wrapping, a broken other end, and two threads. */
#include <pthread.h>
#include <sched.h>

#include "common/base/queue.h"
#include "tests/unit/core_support.h"

#define QUEUE_BYTES 4096
#define MESSAGES 20000

static struct queue_counters counters;
static uint8_t bytes[QUEUE_BYTES];
static const uint8_t filler[QUEUE_BYTES];
static struct queue producer;
static struct queue consumer;

static void setup(void)
{
    counters.produced = counters.consumed = 0;
    producer = consumer = queue_end(&counters, bytes, sizeof bytes);
}

START_TEST(bytes_show_only_once_published_and_in_whole_words)
{
    queue_put(&producer, "abc", 3);
    queue_put_slice(&producer, (struct slice){{(uint8_t *)"defg", (uint8_t *)"hijkl"}, {4, 5}});
    ck_assert_uint_eq(queue_waiting(&consumer), 0);
    queue_publish(&producer);
    ck_assert_uint_eq(queue_waiting(&consumer), 24);
    ck_assert_mem_eq(bytes, "abc", 3);
    ck_assert_mem_eq(bytes + 8, "defghijkl", 9);
}
END_TEST

START_TEST(room_comes_back_only_once_released)
{
    ck_assert(queue_has_room(&producer, QUEUE_BYTES));
    ck_assert(!queue_has_room(&producer, QUEUE_BYTES + 8));
    queue_put(&producer, filler, QUEUE_BYTES);
    queue_publish(&producer);
    consumer.position += 16;
    ck_assert(!queue_has_room(&producer, 8));
    queue_release(&consumer);
    ck_assert(queue_has_room(&producer, 16));
    ck_assert(!queue_has_room(&producer, 24));
}
END_TEST

START_TEST(a_consumer_that_claims_too_much_makes_no_room)
{
    queue_put(&producer, filler, QUEUE_BYTES);
    counters.consumed = producer.position + 8;
    ck_assert(!queue_has_room(&producer, 8));
}
END_TEST

START_TEST(a_producer_that_goes_back_shows_as_broken)
{
    consumer.position = 64;
    counters.produced = 56;
    ck_assert_uint_gt(queue_waiting(&consumer), QUEUE_BYTES);
}
END_TEST

/* A message's length and bytes both follow from its number. */
static size_t make_message(int number, uint8_t *message)
{
    size_t length = 1 + (size_t)number % 97;
    for (size_t i = 0; i < length; i++)
        message[i] = (uint8_t)(number + i);
    return length;
}

static void *produce(void *unused)
{
    uint8_t message[97];
    for (int number = 0; number < MESSAGES; number++) {
        size_t length = make_message(number, message);
        while (!queue_has_room(&producer, align8(length)))
            sched_yield();
        queue_put(&producer, message, length);
        queue_publish(&producer);
    }
    return unused;
}

START_TEST(two_threads_pass_every_byte_through_many_laps)
{
    pthread_t thread;
    ck_assert_int_eq(pthread_create(&thread, NULL, produce, NULL), 0);
    int wrong = 0;
    for (int number = 0; number < MESSAGES; number++) {
        uint8_t expected[97];
        uint8_t found[97];
        size_t length = make_message(number, expected);
        while (queue_waiting(&consumer) == 0)
            sched_yield();
        ring_read(&consumer.ring, consumer.position, found, length);
        wrong += memcmp(found, expected, length) != 0;
        consumer.position += align8(length);
        queue_release(&consumer);
    }
    pthread_join(thread, NULL);
    ck_assert_int_eq(wrong, 0);
    ck_assert_uint_eq(queue_waiting(&consumer), 0);
}
END_TEST

int main(void)
{
    TCase *cases = tcase_create("queue");
    tcase_add_checked_fixture(cases, setup, NULL);
    tcase_add_test(cases, bytes_show_only_once_published_and_in_whole_words);
    tcase_add_test(cases, room_comes_back_only_once_released);
    tcase_add_test(cases, a_consumer_that_claims_too_much_makes_no_room);
    tcase_add_test(cases, a_producer_that_goes_back_shows_as_broken);
    tcase_add_test(cases, two_threads_pass_every_byte_through_many_laps);
    return run_cases("queue", cases);
}
