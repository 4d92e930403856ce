#include <stdlib.h>

#include "common/wire/backup.h"
#include "tests/unit/core_support.h"

#define PRODUCERS 32
#define RUNS ((uint64_t)PRODUCERS * (RUNS_PER_PRODUCER + SPARE_RUNS_PER_PRODUCER))
#define SPARE_RUNS ((uint64_t)PRODUCERS * SPARE_RUNS_PER_PRODUCER)

static struct producers table;
static struct history history;
static uint64_t last_index;
static uint64_t committed;
static uint8_t user; /* of the entries that are applied */

static void setup(void)
{
    ck_assert(producers_open(&table, PRODUCERS, 1));
    last_index = committed = user = 0;
    history = (struct history){0};
}

static void teardown(void)
{
    producers_close(&table);
}

static enum novelty judge(struct claim claim)
{
    uint64_t index = 0;
    return producers_judge(&table, &history, &claim, &index);
}

/* Zero unless the claim is a repeat. */
static uint64_t index_of(struct claim claim)
{
    uint64_t index = 0;
    return producers_judge(&table, &history, &claim, &index) == CLAIM_REPEATED ? index : 0;
}

static void apply(struct claim claim)
{
    struct record record = {.kind = RECORD_ENTRY,
                            .user = user,
                            .flags = claim_record_flags(&claim),
                            .producer = claim.producer,
                            .sequence = claim.sequence};
    producers_apply(&table, &record, ++last_index, committed);
}

static void add(uint64_t producer, uint64_t sequence, uint32_t unanswered)
{
    struct claim claim = {producer, sequence, last_index, 0, unanswered, false};
    ck_assert_int_eq(judge(claim), CLAIM_NEW);
    apply(claim);
}

static void cut(uint64_t index)
{
    producers_cut(&table, index);
    last_index = index;
}

static struct claim native(uint64_t producer, uint64_t sequence, uint32_t unanswered)
{
    return (struct claim){.producer = producer, .sequence = sequence, .unanswered = unanswered};
}

static struct claim opaque(uint64_t producer, uint64_t id)
{
    return (struct claim){.producer = producer, .sequence = id, .opaque = true};
}

START_TEST(a_retry_finds_its_index_among_other_producers)
{
    for (uint32_t i = 0; i < 100; i++) {
        add(1, i + 1, i);
        add(2, i + 1, i);
    }
    for (uint64_t i = 1; i <= 100; i++) {
        ck_assert_uint_eq(index_of(native(1, i, 0)), 2 * i - 1);
        ck_assert_uint_eq(index_of(native(2, i, 0)), 2 * i);
    }
}
END_TEST

START_TEST(only_the_next_sequence_follows_one_in_flight)
{
    ck_assert_int_eq(judge(native(1, 2, 1)), CLAIM_OUT_OF_ORDER);
    add(1, 1, 0);
    ck_assert_int_eq(judge(native(1, 3, 1)), CLAIM_OUT_OF_ORDER);
    ck_assert_int_eq(judge(native(1, 2, 1)), CLAIM_NEW);
}
END_TEST

START_TEST(a_sequence_that_was_given_up_cannot_come_late)
{
    add(1, 1, 0);
    add(1, 3, 0);
    ck_assert_int_eq(judge(native(1, 2, 0)), CLAIM_FORGOTTEN);
}
END_TEST

START_TEST(producers_that_wait_for_each_answer_take_one_run_each)
{
    for (uint64_t i = 1; i <= 10 * RUNS; i++) {
        add(1, i, 0);
        add(2, i, 0);
    }
    ck_assert_uint_eq(table.tail.horizon[false], 0);
    ck_assert_uint_eq(table.tail.run_slots.touched, 2);
}
END_TEST

START_TEST(the_idlest_producer_is_forgotten_and_told_so)
{
    for (uint64_t producer = 1; producer <= PRODUCERS; producer++)
        add(producer, 1, 0);
    add(1, 2, 0);
    add(PRODUCERS + 1, 1, 0);
    ck_assert_uint_eq(index_of(native(1, 2, 0)), PRODUCERS + 1);
    ck_assert_int_eq(judge((struct claim){2, 1, .since = 1}), CLAIM_FORGOTTEN);
    ck_assert_int_eq(judge((struct claim){2, 2, .since = 2}), CLAIM_NEW);
}
END_TEST

START_TEST(one_producer_that_overfills_the_table_is_never_appended_twice)
{
    for (uint32_t i = 0; i < 3 * RUNS; i++) {
        apply(native(1, i + 1, i));
        last_index++;
    }
    for (uint64_t i = 1; i <= 3 * RUNS; i++) {
        uint64_t index = index_of(native(1, i, 0));
        ck_assert(index == 2 * i - 1 || judge(native(1, i, 0)) == CLAIM_FORGOTTEN);
    }
    ck_assert_uint_ne(index_of(native(1, 3 * RUNS, 0)), 0);
}
END_TEST

START_TEST(crowded_producers_all_keep_their_latest_entries)
{
    for (uint64_t id = 1; id <= 100; id++) {
        for (uint64_t producer = 1; producer <= PRODUCERS; producer++)
            apply(opaque(producer, id));
    }
    for (uint64_t producer = 1; producer <= PRODUCERS; producer++) {
        for (uint64_t id = 100; id > 100 - RUNS_PER_PRODUCER; id--)
            ck_assert_uint_eq(index_of(opaque(producer, id)), (id - 1) * PRODUCERS + producer);
    }
}
END_TEST

START_TEST(an_idle_producer_gives_up_runs_before_a_busy_one)
{
    for (uint64_t producer = 1; producer <= 2; producer++) {
        for (uint32_t i = 0; i < RUNS - RUNS_PER_PRODUCER; i++, last_index++)
            add(producer, i + 1, i);
    }
    ck_assert_uint_ne(index_of(native(2, 1, 0)), 0);
    ck_assert_int_eq(judge(native(1, 1, 0)), CLAIM_FORGOTTEN);
    ck_assert_uint_ne(index_of(native(1, RUNS - RUNS_PER_PRODUCER, 0)), 0);
}
END_TEST

START_TEST(retries_in_order_take_few_steps_each)
{
    for (uint32_t i = 0; i < RUNS; i++, last_index++)
        add(1, i + 1, i);
    for (uint64_t i = RUNS / 2; i <= RUNS; i++)
        ck_assert_uint_eq(index_of(native(1, i, 0)), 2 * i - 1);
    ck_assert_uint_le(table.steps, 2 * RUNS);
}
END_TEST

START_TEST(an_opaque_and_a_native_producer_may_share_an_id)
{
    add(1, 5, 0);
    apply(opaque(1, 2));
    ck_assert_uint_eq(index_of(native(1, 5, 0)), 1);
    ck_assert_int_eq(judge(opaque(1, 5)), CLAIM_NEW);
}
END_TEST

START_TEST(a_cut_lets_the_lost_entries_in_again)
{
    add(1, 1, 0);
    add(2, 1, 0);
    add(1, 2, 0);
    add(1, 3, 1);
    add(3, 1, 0);
    cut(3);
    ck_assert_uint_eq(index_of(native(1, 2, 0)), 3);
    ck_assert_int_eq(judge(native(1, 3, 1)), CLAIM_NEW);
    ck_assert_int_eq(judge(native(3, 1, 0)), CLAIM_NEW);
    cut(2);
    ck_assert_uint_eq(index_of(native(1, 1, 0)), 1);
    ck_assert_int_eq(judge(native(1, 2, 0)), CLAIM_NEW);
    ck_assert_int_eq(judge(native(1, 3, 1)), CLAIM_OUT_OF_ORDER);
}
END_TEST

static struct claim dated(struct claim claim, uint64_t since)
{
    claim.since = since;
    return claim;
}

static uint64_t digest(void)
{
    size_t length = 0;
    void *bytes = table_encode(&table.tail, table.origin, (struct log_point){0}, &length);
    uint64_t sum = checksum_of(bytes, length, 0);
    free(bytes);
    return sum;
}

/* Enough of both kinds that producers, runs and surplus ids are all forgotten. */
static void crowd(uint64_t first_producer)
{
    for (uint64_t producer = first_producer; producer < first_producer + PRODUCERS + 5;
         producer++) {
        for (uint32_t i = 0; i < 30; i++, last_index++)
            apply(producer % 2 == 0 ? opaque(producer, i) : native(producer, i + 1, i));
    }
}

START_TEST(a_cut_brings_back_what_the_lost_entries_pushed_out)
{
    crowd(100);
    add(1, 1, 0);
    uint64_t before = digest();
    committed = last_index;
    add(1, 2, 1);
    crowd(200);
    ck_assert_uint_ne(digest(), before);
    cut(committed);
    ck_assert_uint_eq(digest(), before);
}
END_TEST

START_TEST(the_journal_holds_little_more_than_what_is_uncommitted)
{
    crowd(100);
    for (int i = 0; i < 3; i++) {
        committed = UINT64_MAX;
        crowd(200);
    }
    ck_assert_uint_le(table.journal_capacity, 128);
}
END_TEST

START_TEST(a_cut_below_the_commit_leaves_a_partial_table_until_another_is_adopted)
{
    apply(opaque(1, 1));
    crowd(100);
    apply(opaque(1, 2));
    struct log_point point = {.index = last_index};
    size_t length = 0;
    void *bytes = producers_encode(&table, point, &length);
    apply(opaque(2, 1));
    uint64_t whole = digest();

    ck_assert(producers_settle(&table, last_index));
    cut(point.index);
    apply(opaque(2, 1));
    ck_assert_int_eq(judge(dated(opaque(1, 2), last_index)), CLAIM_FORGOTTEN);
    ck_assert_int_eq(judge(dated(native(3, 1, 0), last_index)), CLAIM_NEW);
    uint64_t partial = digest();
    ck_assert(!producers_adopt(&table, point.index, bytes, length - 1));
    ck_assert_uint_eq(digest(), partial);
    ck_assert(producers_adopt(&table, point.index, bytes, length));
    ck_assert_uint_eq(digest(), whole);
    ck_assert_uint_eq(index_of(opaque(1, 2)), point.index);
    free(bytes);
}
END_TEST

START_TEST(opaque_ids_come_in_any_order_and_the_lost_ones_are_not_called_new)
{
    uint64_t kept = table_window(&table.tail) + SPARE_RUNS;
    for (uint64_t id = kept + 1; id > 0; id--) {
        ck_assert_int_eq(judge(opaque(7, id)), CLAIM_NEW);
        apply(opaque(7, id));
    }
    ck_assert_int_eq(judge(opaque(7, kept + 1)), CLAIM_FORGOTTEN);
    ck_assert_int_eq(judge(dated(opaque(7, kept + 2), 1)), CLAIM_NEW);
    ck_assert_uint_eq(index_of(opaque(7, kept)), 2);
    ck_assert_uint_eq(index_of(opaque(7, 1)), last_index);
    ck_assert_int_eq(judge(opaque(8, 1)), CLAIM_NEW);
}
END_TEST

START_TEST(an_opaque_producer_that_returns_may_have_lost_ids)
{
    for (uint64_t producer = 1; producer <= PRODUCERS + 1; producer++)
        apply(opaque(producer, 1));
    ck_assert_int_eq(judge(opaque(1, 1)), CLAIM_FORGOTTEN);
    apply(opaque(1, 2));
    ck_assert_int_eq(judge(opaque(1, 1)), CLAIM_FORGOTTEN);
    ck_assert_int_eq(judge(dated(opaque(1, 3), 1)), CLAIM_NEW);
}
END_TEST

START_TEST(a_new_producer_finds_room_in_a_full_table)
{
    for (uint64_t producer = 1; producer <= PRODUCERS + 4; producer++) {
        for (uint64_t id = 1; id <= 30; id++)
            apply(opaque(producer, id));
    }
    for (uint64_t id = 1; id <= SPARE_RUNS; id++)
        apply(opaque(999, id));
    ck_assert_uint_eq(index_of(opaque(999, 1)), last_index - SPARE_RUNS + 1);
}
END_TEST

enum {
    HOG = 255,
    OTHER = 1
};

static void churn(uint64_t first_producer, uint64_t count)
{
    user = HOG;
    for (uint64_t producer = first_producer; producer < first_producer + count; producer++)
        apply(opaque(producer, 1));
}

START_TEST(a_hog_forgets_its_own_producers_and_none_passes_for_new)
{
    for (uint64_t producer = 1; producer < PRODUCERS / 2; producer++) {
        user = producer % 2 * OTHER;
        apply(opaque(producer, 1));
    }
    uint64_t before = last_index;
    churn(1000, 10 * PRODUCERS);
    for (uint64_t producer = 1; producer < PRODUCERS / 2; producer++)
        ck_assert_uint_eq(index_of(opaque(producer, 1)), producer);
    ck_assert_int_eq(judge(dated(opaque(99, 1), last_index - PRODUCERS / 2)), CLAIM_NEW);

    /* Now the idlest of all go, which are older than those that went before them. */
    user = 0;
    for (uint64_t producer = 100; producer < 104; producer++)
        apply(opaque(producer, 1));
    ck_assert_uint_eq(index_of(opaque(1, 1)), 0);
    for (uint64_t i = 0; i < 10 * PRODUCERS; i++)
        ck_assert_int_ne(judge(dated(opaque(1000 + i, 1), before + i)), CLAIM_NEW);
}
END_TEST

/* The second entry takes each way into the table: as a sequel, in turn, and with an opaque id. */
START_TEST(a_producer_of_two_users_is_not_forgotten_for_the_first)
{
    struct claim claim = {.producer = 1, .sequence = 1, .opaque = _i == 2};
    user = HOG;
    apply(claim);
    last_index += _i == 1;
    user = OTHER;
    claim.sequence++;
    ck_assert_int_eq(judge(claim), CLAIM_NEW);
    apply(claim);
    uint64_t index = last_index;
    churn(1000, 2 * PRODUCERS);
    ck_assert_uint_eq(index_of(claim), index);
}
END_TEST

START_TEST(a_hog_takes_no_run_or_spare_id_from_another)
{
    uint32_t kept = _i ? table_window(&table.tail) + SPARE_RUNS / 2 : RUNS / 2 - 1;
    for (uint64_t producer = 1; producer <= 2; producer++) {
        user = producer == 1 ? OTHER : HOG;
        for (uint32_t i = 0; i < (producer == 1 ? kept : 2 * RUNS); i++, last_index++)
            apply(_i ? opaque(producer, i + 1) : native(producer, i + 1, i));
    }
    ck_assert_uint_eq(index_of(_i ? opaque(1, 1) : native(1, 1, 0)), 1);
    ck_assert_int_eq(judge(_i ? opaque(2, 1) : native(2, 1, 0)), CLAIM_FORGOTTEN);
}
END_TEST

START_TEST(a_hog_waits_rather_than_have_an_uncommitted_entry_forgotten)
{
    struct claim stranger = opaque(99, 1);
    struct claim known = opaque(1000, 2);
    user = OTHER;
    apply(opaque(1, 1));
    churn(1000, PRODUCERS - 2);
    ck_assert(!producers_must_wait(&table, &stranger, HOG, 0));
    churn(2000, 1);
    ck_assert(producers_must_wait(&table, &stranger, HOG, 1));
    ck_assert(!producers_must_wait(&table, &stranger, HOG, 2));
    ck_assert(!producers_must_wait(&table, &stranger, OTHER, 0));
    ck_assert(!producers_must_wait(&table, &known, HOG, 0));
}
END_TEST

/* The rules of room, with no cursor and no running count. Odd ids are opaque. */
static struct naive {
    uint64_t id;
    uint32_t runs;
    uint8_t owner;
} naives[PRODUCERS]; /* the idlest first */
static size_t naive_count;

static uint32_t naive_held(const struct naive *naive, enum room room)
{
    if (room == ROOM_SURPLUS)
        return (uint32_t)(naive->id % 2 *
                          (naive->runs - min_u64(naive->runs, table_window(&table.tail))));
    return room == ROOM_RUNS ? naive->runs : 1;
}

/* NULL unless `full` is held in all. */
static struct naive *naive_choose(enum room room, uint64_t full)
{
    uint64_t held[UINT8_MAX + 1] = {0};
    uint64_t total = 0;
    for (struct naive *naive = naives; naive < naives + naive_count; naive++) {
        held[naive->owner] += naive_held(naive, room);
        total += naive_held(naive, room);
    }
    struct naive *idlest = NULL;
    for (struct naive *naive = naives; total == full && naive < naives + naive_count; naive++) {
        if (naive_held(naive, room) <= (room == ROOM_RUNS ? RUNS_PER_PRODUCER : 0))
            continue;
        if (naive->owner != 0 && held[naive->owner] > full / 2)
            return naive;
        idlest = idlest != NULL ? idlest : naive;
    }
    return idlest;
}

static void naive_apply(uint64_t id)
{
    struct naive *place = naives;
    while (place < naives + naive_count && place->id != id)
        place++;
    struct naive busiest = {id, 0, user};
    if (place < naives + naive_count)
        busiest = (struct naive){id, place->runs, place->owner == user ? user : 0};
    else if (naive_count == PRODUCERS)
        place = naive_choose(ROOM_SLOTS, PRODUCERS);
    else
        naive_count++;
    struct naive *last = &naives[naive_count - 1];
    memmove(place, place + 1, (size_t)(last - place) * sizeof *place);
    *last = busiest;
    if ((place = naive_choose(ROOM_RUNS, RUNS)) != NULL)
        place->runs--;
    last->runs++;
    if ((place = naive_choose(ROOM_SURPLUS, SPARE_RUNS + 1)) != NULL)
        place->runs--;
}

static bool agrees_with_naive(void)
{
    uint32_t slot = table.tail.idlest;
    for (const struct naive *naive = naives; naive < naives + naive_count; naive++) {
        const struct producer *producer = &table.tail.producers[slot];
        if (producer->id != naive->id || producer->owner != naive->owner ||
            producer->run_count != naive->runs)
            return false;
        slot = producer->busier;
    }
    return slot == 0;
}

static uint64_t draw(uint64_t bound)
{
    static uint64_t state;
    state = checksum_of(&state, sizeof state, 1);
    return state % bound;
}

static void save_and_load(void)
{
    struct log_point point = {.index = last_index};
    size_t length = 0;
    void *bytes = producers_encode(&table, point, &length);
    ck_assert(producers_decode(&table, &point, bytes, length));
    free(bytes);
}

START_TEST(shares_agree_with_a_naive_table_through_saves_and_rebuilds)
{
    uint64_t loudest = naive_count = 0;
    for (int burst = 0; burst < 10000; burst++) {
        loudest = draw(200) == 0 ? draw(4) : loudest;
        uint64_t usual_user = draw(4) != 0 ? loudest : draw(4);
        uint64_t id = 100 * usual_user + 1 + draw(40);
        user = (uint8_t)(draw(50) != 0 ? usual_user : draw(4));
        for (uint64_t left = 1 + draw(draw(8) == 0 ? 120 : 4); left > 0; left--) {
            last_index++;
            /* No sequence continues a run, and none settles one. */
            const struct producer *known = table_find(&table.tail, id, false);
            uint64_t last = known != NULL && known->newest_run != 0
                                ? table.tail.runs[known->newest_run].sequence
                                : 0;
            apply(id % 2 ? opaque(id, last_index) : native(id, last + 1, UINT16_MAX));
            naive_apply(id);
        }
        if (draw(100) == 0)
            save_and_load();
        else if (draw(100) == 0)
            producers_rebuild(&table);
        if (!agrees_with_naive())
            ck_abort_msg("they differ after burst %d", burst);
    }
}
END_TEST

START_TEST(an_index_counts_only_as_far_as_its_epoch_goes_in_this_log)
{
    struct span spans[] = {{16, {.index = 0}}, {33, {.index = 1}}};
    history = (struct history){.spans = spans, .count = 2};
    for (uint64_t producer = 1; producer <= PRODUCERS + 2; producer++)
        add(producer, 1, 0);
    ck_assert_int_eq(judge((struct claim){2, 1, .since = 9, .since_epoch = 33}), CLAIM_NEW);
    ck_assert_int_eq(judge((struct claim){2, 1, .since = 9, .since_epoch = 16}), CLAIM_FORGOTTEN);
    ck_assert_int_eq(judge((struct claim){2, 1, .since = 9, .since_epoch = 18}), CLAIM_FORGOTTEN);
}
END_TEST

START_TEST(a_table_of_version_1_opens_without_what_was_uncommitted)
{
    const uint64_t words[] = {
        1 | (uint64_t)3 << 32,
        800,
        4,
        5,
        0, /* three producers, as of entry 4 */
        9,
        1,
        0,
        0,
        1 | (uint64_t)1 << 32,
        77,
        1,
        1, /* an opaque one */
        2,
        5,
        0,
        0,
        1,
        1,
        3,
        3, /* one with entries 3 to 5 */
        3,
        6,
        0,
        0,
        1,
        8,
        6,
        1, /* one with entry 6 alone */
    };
    struct log_point found = {0};
    ck_assert(producers_decode(&table, &found, words, sizeof words));
    ck_assert_uint_eq(found.index, 4);
    ck_assert_uint_eq(index_of(opaque(9, 77)), 1);
    ck_assert_int_eq(judge(opaque(9, 78)), CLAIM_NEW);
    ck_assert_uint_eq(index_of(native(2, 2, 0)), 4);
    ck_assert_int_eq(judge(native(2, 3, 2)), CLAIM_NEW);
    ck_assert_ptr_null(table_find(&table.tail, 3, false));
}
END_TEST

START_TEST(the_fullest_table_fits_the_first_reply_of_a_backup)
{
    producers_close(&table);
    ck_assert(producers_open(&table, 4096, 1));
    for (uint64_t producer = 1; producer <= 4096; producer++) {
        for (uint64_t id = 1; id <= 30; id++)
            apply(opaque(producer, id));
    }
    size_t length = 0;
    free(producers_encode(&table, (struct log_point){.index = last_index}, &length));
    ck_assert_uint_eq(table.settled.run_slots.touched, table.settled.run_slots.capacity);
    ck_assert_uint_le(length, BACKUP_REPLY_BYTES - sizeof(struct backup_head));
}
END_TEST

START_TEST(a_saved_table_comes_back_as_it_was_at_the_commit)
{
    for (uint64_t producer = 1; producer <= PRODUCERS; producer++)
        add(producer, 1, 0);
    apply(opaque(9, 77));
    add(2, 2, 1);
    add(2, 3, 2);
    struct log_point commit = {800, last_index - 1, 5};
    size_t length = 0;
    void *bytes = producers_encode(&table, commit, &length);

    struct log_point found = {0};
    for (size_t shorter = 0; shorter < length; shorter++) {
        ck_assert(!producers_decode(&table, &found, bytes, shorter));
        ck_assert_uint_eq(table.tail.busiest, 0);
    }
    ck_assert(producers_decode(&table, &found, bytes, length));
    free(bytes);
    assert_same(found, commit);
    ck_assert_int_eq(judge(native(1, 1, 0)), CLAIM_FORGOTTEN);
    ck_assert_uint_eq(index_of(native(2, 1, 0)), 2);
    ck_assert_uint_eq(index_of(native(2, 2, 1)), commit.index);
    ck_assert_int_eq(judge(native(2, 3, 2)), CLAIM_NEW);
    ck_assert_uint_eq(index_of(opaque(9, 77)), PRODUCERS + 1);
}
END_TEST

START_TEST(a_batch_is_counted_only_if_it_is_well_formed)
{
    struct batch_item items[4] = {{5, ENTRY_FIELDS}, {0}, {0, 0}, {0, 0}};
    ck_assert_uint_eq(batch_count(slice_of(items, sizeof items)), 3);
    const uint8_t *bytes = (const uint8_t *)items;
    ck_assert_uint_eq(batch_count((struct slice){{bytes, bytes + 19}, {19, 13}}), 3);
    ck_assert_uint_eq(batch_count(slice_of(items, 0)), 0);
    ck_assert_uint_eq(batch_count(slice_of(items, sizeof items - 1)), 0);
    items[3].length = UINT32_MAX;
    ck_assert_uint_eq(batch_count(slice_of(items, sizeof items)), 0);
    items[3] = (struct batch_item){0, 2};
    ck_assert_uint_eq(batch_count(slice_of(items, sizeof items)), 0);

    static struct batch_item many[MAX_BATCH_ENTRIES + 1];
    ck_assert_uint_eq(batch_count(slice_of(many, sizeof many - sizeof *many)), MAX_BATCH_ENTRIES);
    ck_assert_uint_eq(batch_count(slice_of(many, sizeof many)), 0);
}
END_TEST

int main(void)
{
    TCase *cases = tcase_create("producers");
    tcase_add_checked_fixture(cases, setup, teardown);
    tcase_add_test(cases, a_retry_finds_its_index_among_other_producers);
    tcase_add_test(cases, only_the_next_sequence_follows_one_in_flight);
    tcase_add_test(cases, a_sequence_that_was_given_up_cannot_come_late);
    tcase_add_test(cases, producers_that_wait_for_each_answer_take_one_run_each);
    tcase_add_test(cases, the_idlest_producer_is_forgotten_and_told_so);
    tcase_add_test(cases, one_producer_that_overfills_the_table_is_never_appended_twice);
    tcase_add_test(cases, crowded_producers_all_keep_their_latest_entries);
    tcase_add_test(cases, an_idle_producer_gives_up_runs_before_a_busy_one);
    tcase_add_test(cases, retries_in_order_take_few_steps_each);
    tcase_add_test(cases, an_opaque_and_a_native_producer_may_share_an_id);
    tcase_add_test(cases, a_cut_lets_the_lost_entries_in_again);
    tcase_add_test(cases, a_cut_brings_back_what_the_lost_entries_pushed_out);
    tcase_add_test(cases, the_journal_holds_little_more_than_what_is_uncommitted);
    tcase_add_test(cases, a_cut_below_the_commit_leaves_a_partial_table_until_another_is_adopted);
    tcase_add_test(cases, opaque_ids_come_in_any_order_and_the_lost_ones_are_not_called_new);
    tcase_add_test(cases, an_opaque_producer_that_returns_may_have_lost_ids);
    tcase_add_test(cases, a_new_producer_finds_room_in_a_full_table);
    tcase_add_test(cases, a_hog_forgets_its_own_producers_and_none_passes_for_new);
    tcase_add_loop_test(cases, a_producer_of_two_users_is_not_forgotten_for_the_first, 0, 3);
    tcase_add_loop_test(cases, a_hog_takes_no_run_or_spare_id_from_another, 0, 2);
    tcase_add_test(cases, a_hog_waits_rather_than_have_an_uncommitted_entry_forgotten);
    tcase_add_test(cases, shares_agree_with_a_naive_table_through_saves_and_rebuilds);
    tcase_add_test(cases, an_index_counts_only_as_far_as_its_epoch_goes_in_this_log);
    tcase_add_test(cases, a_table_of_version_1_opens_without_what_was_uncommitted);
    tcase_add_test(cases, the_fullest_table_fits_the_first_reply_of_a_backup);
    tcase_add_test(cases, a_saved_table_comes_back_as_it_was_at_the_commit);
    tcase_add_test(cases, a_batch_is_counted_only_if_it_is_well_formed);
    return run_cases("producers", cases);
}
