/* Messages that are short, long, unknown, misdirected or garbled. */
#include <stdlib.h>

#include "tests/unit/replica_support.h"

/* Member 0 sends, and member 1 receives, except for replies and reports. */
struct delivery {
    struct rig *from;
    struct rig *to;
};

/* Brings the rigs to where the latest message between two of them is of that kind, and matters. */
static struct delivery prepare(enum message_kind kind)
{
    struct delivery out = {&rigs[0], &rigs[1]};
    struct delivery back = {&rigs[1], &rigs[0]};
    start_rigs(3);
    rigs[0].replica.durable = true;
    establish();
    if (kind == MESSAGE_HANDOVER) {
        replica_hand_over(&rigs[0].replica, 1);
        return out;
    }
    append_entries(&rigs[0], 1);
    replicate(&rigs[0], &rigs[1]);
    if (kind == MESSAGE_VOTE_REQUEST || kind == MESSAGE_VOTE_REPLY)
        replica_campaign(&rigs[0].replica, 0, false);
    if (kind == MESSAGE_GRANT_REQUEST || kind == MESSAGE_GRANT_REPLY)
        elect(&rigs[0], 0);
    if (kind == MESSAGE_VOTE_REQUEST || kind == MESSAGE_GRANT_REQUEST || kind == MESSAGE_NUDGE)
        return out;
    deliver(&rigs[0], &rigs[1]);
    if (kind == MESSAGE_REPORT) {
        store(&rigs[1], true);
        replica_tend(&rigs[1].replica);
    }
    return back;
}

/* The copy on the heap lets the sanitizer see a read beyond `length`. */
static bool has_effect(struct rig *rig, int peer, const struct letter *letter, size_t length)
{
    static uint8_t before[sizeof rig->replica];
    memcpy(before, &rig->replica, sizeof before);
    forget_calls(rig);
    uint8_t *bytes = calloc(max_u64(length, 1), 1);
    ck_assert_ptr_nonnull(bytes);
    memcpy(bytes, &letter->message, min_u64(length, letter->length));
    replica_receive(&rig->replica, peer, bytes, length);
    free(bytes);
    return rig->calls[0] != '\0' ||
           memcmp(before, (const uint8_t *)&rig->replica, sizeof before) != 0;
}

START_TEST(only_a_whole_message_from_a_peer_has_an_effect)
{
    uint32_t kind = MESSAGE_VOTE_REQUEST + _i;
    struct delivery delivery = prepare(kind);
    struct rig *to = delivery.to;
    int sender = delivery.from->replica.self;
    const struct letter *letter = &delivery.from->letters[to->replica.self];
    ck_assert_uint_eq(letter->message.head.kind, kind);

    for (size_t length = 0; length < letter->length; length++) {
        if (letter->message.head.kind != MESSAGE_GRANT_REQUEST ||
            length != FIRST_GRANT_REQUEST_BYTES)
            ck_assert_msg(!has_effect(to, sender, letter, length), "%zu bytes", length);
    }
    const int strangers[] = {to->replica.self, 3, MAX_MEMBERS, NO_MEMBER};
    for (int i = 0; i < COUNT(strangers); i++)
        ck_assert(!has_effect(to, strangers[i], letter, letter->length));

    struct letter other = *letter;
    to->replica.sighted_by = 0;
    ck_assert(!has_effect(to, sender, &other, other.length));
    to->replica.sighted_by = member_bit(sender);
    other.message.head.kind += MESSAGE_SIGHTING;
    ck_assert(!has_effect(to, sender, &other, other.length));

    /* A later version may add fields. */
    ck_assert(has_effect(to, sender, letter, MAX_MESSAGE_BYTES));
}
END_TEST

START_TEST(an_impossible_grant_reply_is_not_accepted)
{
    prepare(MESSAGE_GRANT_REPLY);
    struct grant_reply *reply = &rigs[1].letters[0].message.grant_reply;
    if (_i == 0)
        reply->verdict = 99;
    else if (_i == 1)
        reply->tail.position = rigs[0].replica.log.tail.position + ENTRY_BYTES;
    else if (_i == 2)
        reply->stored = reply->tail.position + ENTRY_BYTES;
    else if (_i == 3)
        reply->synced = reply->stored + ENTRY_BYTES;
    else
        reply->ring_bytes = _i == 4 ? 0 : WRITE_SPAN - 8;
    deliver(&rigs[1], &rigs[0]);
    assert_calls(&rigs[0], "abandon:1");
    ck_assert_uint_eq(rigs[0].replica.granted, 0);
}
END_TEST

START_TEST(random_bytes_of_every_kind_change_no_log_and_no_promise)
{
    prepare(MESSAGE_NUDGE);
    struct rig *rig = &rigs[_i];
    struct keep before = saved_keep(&rig->replica.log);
    struct log_point tail = rig->replica.log.tail;
    for (uint64_t seed = 0; seed < 400; seed++) {
        uint64_t words[sizeof(union message) / sizeof seed];
        for (int i = 0; i < COUNT(words); i++)
            words[i] = checksum_of(&i, sizeof i, seed);
        struct letter letter = {.length = sizeof words};
        memcpy(&letter.message, words, sizeof words);
        letter.message.head.kind = seed % (MESSAGE_HANDOVER + 1);
        receive(rig, 1 - _i, &letter);
    }
    struct keep after = saved_keep(&rig->replica.log);
    assert_same(after, before);
    assert_same(rig->replica.log.tail, tail);
    ck_assert_int_eq(replica_writer(&rig->replica), 0);
}
END_TEST

int main(void)
{
    TCase *cases = tcase_create("message");
    tcase_add_loop_test(cases, only_a_whole_message_from_a_peer_has_an_effect, 0, MESSAGE_HANDOVER);
    tcase_add_loop_test(cases, an_impossible_grant_reply_is_not_accepted, 0, 6);
    tcase_add_loop_test(cases, random_bytes_of_every_kind_change_no_log_and_no_promise, 0, 2);
    return run_cases("replica_message", cases);
}
