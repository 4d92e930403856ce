/* Each call's contract, on real files. */
#include <sched.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <unistd.h>

#include "common/base/thread.h"
#include "storage/posix_files.h"
#include "tests/unit/store_support.h"

/* Entries of this length make records of 128 bytes, so eight fill a segment. */
#define ENTRY 80
#define SEGMENT 1024

static const struct log_point origin = {.chain = 0xc1d};
static char folder[256];
static struct files *files;
static struct store *store;
static struct reference model;
static uint8_t buffer[MAX_RECORD_BYTES];

static void set_up(void)
{
    const char *parent = getenv("TMPDIR");
    snprintf(folder, sizeof folder, "%s/baton-store-XXXXXX", parent != NULL ? parent : "/tmp");
    ck_assert_ptr_nonnull(mkdtemp(folder));
    struct error error;
    files = posix_files_open(folder, &error);
    ck_assert_ptr_nonnull(files);
    store = open_store(files, SEGMENT);
}

static bool remove_file(void *context, const char *name)
{
    return files->remove(context, name) == 0;
}

static void tear_down(void)
{
    store_close(store);
    files->list(files, remove_file, files);
    posix_files_close(files);
    reference_free(&model);
    ck_assert_int_eq(rmdir(folder), 0);
}

static const struct store_found *reopen(void)
{
    store_close(store);
    store = open_store(files, SEGMENT);
    return store_found(store);
}

static void start_log(struct log_point first, size_t entries)
{
    reference_start(&model, first);
    EXPECT_OK(store_restart(store, first, history_version(1, 40)));
    store_entries(store, &model, entries, ENTRY);
}

static void sync_twice(void)
{
    EXPECT_OK(store_sync(store));
    EXPECT_OK(store_sync(store));
}

static size_t number_of(struct log_point point)
{
    return reference_find(&model, point);
}

static struct stat status_of(const char *name)
{
    char path[512];
    snprintf(path, sizeof path, "%s/%s", folder, name);
    struct stat status;
    ck_assert_int_eq(stat(path, &status), 0);
    return status;
}

START_TEST(a_missing_folder_is_named)
{
    char path[512];
    snprintf(path, sizeof path, "%s/absent", folder);
    struct error error;
    ck_assert_ptr_null(posix_files_open(path, &error));
    ck_assert_ptr_nonnull(strstr(error.text, path));
}
END_TEST

START_TEST(an_empty_folder_has_nothing)
{
    const struct store_found *found = store_found(store);
    struct log_point zero = {0};
    ck_assert(!found->has_state && !found->has_log && !found->lost);
    ck_assert(same_point(found->first, zero) && same_point(found->mark, zero));
    ck_assert(same_point(found->tail, zero) && found->history.length == 0);
    ck_assert(same_point(store_segment_before(store, 0), zero));
    EXPECT_OK(store_sync(store));
    EXPECT_OK(store_trim(store, from_entry(5)));
    ck_assert_uint_eq(list_names(files, "").count, 0);
}
END_TEST

START_TEST(the_latest_state_is_found)
{
    for (uint64_t version = 1; version <= 3; version++) {
        struct store_state state = state_version(version);
        EXPECT_OK(store_save_state(store, &state));
    }
    ck_assert(!reopen()->has_log);
    ck_assert(found_state(store, 3));
}
END_TEST

START_TEST(the_history_may_be_empty_or_large)
{
    EXPECT_OK(store_restart(store, origin, (struct store_history){0}));
    ck_assert(reopen()->has_log && store_found(store)->history.length == 0);
    const size_t lengths[] = {1, 8000, 9000, MIB, 24};
    for (size_t i = 0; i < sizeof lengths / sizeof *lengths; i++) {
        EXPECT_OK(store_save_history(store, history_version(i, lengths[i])));
        reopen();
        ck_assert(found_history(store, i, lengths[i]));
    }
    EXPECT_OK(store_save_history(store, history_version(9, 50)));
    ck_assert_msg(found_history(store, 4, 24), "what was found outlives a save");
}
END_TEST

START_TEST(the_mark_trails_by_one_sync)
{
    start_log(origin, 3);
    EXPECT_OK(store_sync(store));
    store_entries(store, &model, 20, ENTRY);
    EXPECT_OK(store_sync(store));
    store_entries(store, &model, 20, ENTRY);
    ck_assert_uint_eq(number_of(reopen()->mark), 3);
    ck_assert_uint_eq(number_of(reopen()->tail), 43);
    store_entries(store, &model, 1, ENTRY);
    sync_twice();
    ck_assert_uint_eq(number_of(reopen()->mark), 44);
    expect_whole(store, &model);
}
END_TEST

START_TEST(a_full_segment_is_followed_by_a_new_one)
{
    start_log(origin, 8);
    ck_assert_uint_eq(list_names(files, "segment").count, 1);
    store_entries(store, &model, 1, ENTRY);
    ck_assert_uint_eq(list_names(files, "segment").count, 2);
    store_entries(store, &model, 11, ENTRY);
    ck_assert_uint_eq(number_of(store_segment_before(store, 0)), 16);
    ck_assert_uint_eq(number_of(store_segment_before(store, 512)), 16);
    ck_assert_uint_eq(number_of(store_segment_before(store, 513)), 8);
    ck_assert_uint_eq(number_of(store_segment_before(store, UINT64_MAX)), 0);
}
END_TEST

static size_t read_from(size_t from, uint64_t limit, size_t capacity)
{
    struct log_point end;
    EXPECT_OK(store_read(store, model.points[from], limit, buffer, capacity, &end));
    return number_of(end);
}

START_TEST(a_read_stops_at_the_limit_buffer_segment_and_tail)
{
    start_log(origin, 10);
    ck_assert_uint_eq(read_from(1, model.points[4].position, sizeof buffer), 4);
    ck_assert_uint_eq(read_from(1, model.points[4].position - 1, sizeof buffer), 3);
    ck_assert_uint_eq(read_from(1, model.points[1].position + 8, sizeof buffer), 1);
    ck_assert_uint_eq(read_from(1, 0, sizeof buffer), 1);
    ck_assert_uint_eq(read_from(1, UINT64_MAX, 300), 3);
    ck_assert_uint_eq(read_from(1, UINT64_MAX, sizeof buffer), 8);
    ck_assert_uint_eq(read_from(8, UINT64_MAX, sizeof buffer), 10);
    ck_assert_uint_eq(read_from(10, UINT64_MAX, sizeof buffer), 10);
}
END_TEST

START_TEST(every_index_is_found_among_records_of_all_kinds_and_sizes)
{
    start_log((struct log_point){8000, 50, 7}, 0);
    for (size_t i = 0; i < 90; i++) {
        bool is_entry = i % 3 != 0 && (i < 40 || i > 70);
        reference_add(&model, is_entry ? RECORD_ENTRY : RECORD_TRIM,
                      i == 20 ? MAX_ENTRY_BYTES : i % 10 * 13);
        EXPECT_OK(append_records(store, &model, i, i + 1));
    }
    reopen();
    expect_whole(store, &model);
    struct log_point point;
    for (uint64_t index = 51; index <= store_tail(store).index + 1; index++) {
        EXPECT_OK(store_seek(store, index, &point));
        ck_assert_uint_eq(model.points[number_of(point)].index, index - 1);
    }
    ck_assert_int_eq(store_seek(store, 50, &point), STORE_TRIMMED);
    ck_assert_int_eq(store_seek(store, 0, &point), STORE_TRIMMED);
}
END_TEST

START_TEST(cut_records_never_come_back)
{
    size_t to = (size_t)_i;
    start_log(origin, 20);
    sync_twice();
    EXPECT_OK(store_cut(store, model.points[to]));
    model.count = to;
    store_entries(store, &model, 1, ENTRY);
    ck_assert_uint_eq(number_of(reopen()->mark), to);
    expect_whole(store, &model);
}
END_TEST

START_TEST(a_trim_keeps_the_index_and_the_mark)
{
    start_log(origin, 20);
    EXPECT_OK(store_sync(store));
    store_entries(store, &model, 20, ENTRY);
    EXPECT_OK(store_sync(store));
    EXPECT_OK(store_trim(store, from_entry(0)));
    EXPECT_OK(store_trim(store, from_entry(8)));
    ck_assert_uint_eq(number_of(store_first(store)), 0);
    EXPECT_OK(store_trim(store, from_entry(9)));
    ck_assert_uint_eq(number_of(store_first(store)), 8);
    EXPECT_OK(store_trim(store, from_entry(UINT64_MAX)));
    ck_assert_uint_eq(list_names(files, "segment").count, 3);
    ck_assert_uint_eq(number_of(reopen()->first), 16);

    struct log_point end;
    ck_assert_int_eq(store_read(store, model.points[15], UINT64_MAX, buffer, sizeof buffer, &end),
                     STORE_TRIMMED);
    ck_assert_ptr_nonnull(strstr(store_error(store), "before 17"));
    expect_whole(store, &model);
}
END_TEST

START_TEST(a_trimmed_file_is_reused_without_its_records)
{
    start_log(origin, 16);
    sync_twice();
    EXPECT_OK(store_trim(store, from_entry(9)));
    ino_t spare = status_of(spare_name(0).text).st_ino;
    store_entries(store, &model, 1, ENTRY);
    ck_assert_uint_eq(status_of(segment_name(1, model.points[16]).text).st_ino, spare);
    reopen();
    expect_whole(store, &model);
}
END_TEST

START_TEST(a_trim_of_many_segments_keeps_a_few_and_each_is_reused)
{
    start_log(origin, (size_t)8 * (MAX_SPARES + 3));
    sync_twice();
    EXPECT_OK(store_trim(store, from_entry(UINT64_MAX)));
    ck_assert_uint_eq(list_names(files, "segment").count, 1);
    for (size_t left = MAX_SPARES; left > 1; left--) {
        ck_assert_uint_eq(list_names(files, "spare").count, left);
        for (int i = 0; i < 8; i++)
            store_entries(store, &model, 1, ENTRY);
    }
    reopen();
    ck_assert_uint_eq(list_names(files, "spare").count, 0);
    expect_whole(store, &model);
}
END_TEST

START_TEST(a_lone_trim_keeps_one_spare_and_a_lost_log_none)
{
    store_expect_trims(store, false);
    start_log(origin, 32);
    sync_twice();
    EXPECT_OK(store_trim(store, from_entry(UINT64_MAX)));
    ck_assert_uint_eq(list_names(files, "spare").count, 1);
    ck_assert_int_eq(files->remove(files, MANIFEST_NAME), 0);
    ck_assert(reopen()->lost);
    ck_assert_uint_eq(list_names(files, "spare").count, 0);
}
END_TEST

START_TEST(a_restart_leaves_nothing_of_the_old_log)
{
    start_log(origin, 20);
    sync_twice();
    EXPECT_OK(store_trim(store, from_entry(9)));
    start_log(origin, 0);
    ck_assert_uint_eq(list_names(files, "").count, 3);
    store_entries(store, &model, 1, ENTRY);
    ck_assert_uint_eq(number_of(reopen()->mark), 0);
    expect_whole(store, &model);
}
END_TEST

START_TEST(files_are_private_and_strangers_stay)
{
    char backup[128];
    snprintf(backup, sizeof backup, "%s.bak", history_name(7).text);
    const char *strangers[] = {"lock", "segment-1", backup};
    for (size_t i = 0; i < 3; i++)
        files->close(files, files->create(files, strangers[i]));
    ck_assert(!reopen()->lost);
    start_log(origin, 1);
    reopen();

    struct listing listing = list_names(files, "");
    ck_assert_uint_eq(listing.count, 6);
    for (size_t i = 0; i < listing.count; i++)
        ck_assert_uint_eq(status_of(listing.names[i].text).st_mode & 0777, 0600);
}
END_TEST

START_TEST(a_write_at_leisure_is_whole_and_a_long_leisure_ends)
{
    static uint8_t found[5 * LEISURELY_WRITE_BYTES + 3];
    for (size_t i = 0; i < sizeof found; i++)
        buffer[i] = (uint8_t)(i % 251);
    size_t wrap = LEISURELY_WRITE_BYTES + 5;
    int file = files->create(files, "pieces");
    thread_begin_leisure();
    ck_assert_int_eq(sched_getscheduler(0), SCHED_BATCH);
    struct slice bytes = {{buffer, buffer + wrap}, {wrap, sizeof found - wrap}};
    ck_assert_int_eq(files->write(files, file, 7, bytes), 0);
    ck_assert_int_eq(files->read(files, file, 7, found, sizeof found), sizeof found);
    ck_assert_mem_eq(found, buffer, sizeof found);
    files->close(files, file);

    while (thread_is_at_leisure())
        thread_give_way();
    ck_assert_int_eq(sched_getscheduler(0), SCHED_OTHER);
}
END_TEST

int main(void)
{
    TCase *cases = tcase_create("contract");
    tcase_add_checked_fixture(cases, set_up, tear_down);
    tcase_add_test(cases, a_missing_folder_is_named);
    tcase_add_test(cases, an_empty_folder_has_nothing);
    tcase_add_test(cases, the_latest_state_is_found);
    tcase_add_test(cases, the_history_may_be_empty_or_large);
    tcase_add_test(cases, the_mark_trails_by_one_sync);
    tcase_add_test(cases, a_full_segment_is_followed_by_a_new_one);
    tcase_add_test(cases, a_read_stops_at_the_limit_buffer_segment_and_tail);
    tcase_add_test(cases, every_index_is_found_among_records_of_all_kinds_and_sizes);
    tcase_add_loop_test(cases, cut_records_never_come_back, 0, 21);
    tcase_add_test(cases, a_trim_keeps_the_index_and_the_mark);
    tcase_add_test(cases, a_trimmed_file_is_reused_without_its_records);
    tcase_add_test(cases, a_trim_of_many_segments_keeps_a_few_and_each_is_reused);
    tcase_add_test(cases, a_lone_trim_keeps_one_spare_and_a_lost_log_none);
    tcase_add_test(cases, a_restart_leaves_nothing_of_the_old_log);
    tcase_add_test(cases, files_are_private_and_strangers_stay);
    tcase_add_test(cases, a_write_at_leisure_is_whole_and_a_long_leisure_ends);
    return run_cases("store", cases);
}
