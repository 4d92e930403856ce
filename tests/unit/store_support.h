/* What the store's tests share: a reference log in memory, and ways to compare a store with it. */
#ifndef BATON_TESTS_UNIT_STORE_SUPPORT_H
#define BATON_TESTS_UNIT_STORE_SUPPORT_H

#include <check.h>

#include "storage/files.h"
#include "storage/format.h"
#include "storage/store.h"
#include "tests/unit/runner.h"

/* ck_assert() reports each success to the runner, which is too slow for inner loops. */
#define EXPECT(condition)                                   \
    do {                                                    \
        if (!(condition))                                   \
            ck_abort_msg("%s %s", #condition, expect_note); \
    } while (0)

#define EXPECT_OK(call) EXPECT((call) == STORE_OK)

/* Added to a failure's message, to say which of many cases it was. */
extern char expect_note[160];

#define REFERENCE_RECORDS 1024

struct reference {
    uint8_t *bytes; /* from points[0] on */
    size_t count;
    struct log_point points[REFERENCE_RECORDS + 1];
};

/* Empties `log`, which must be zeroed or in use. */
void reference_start(struct reference *log, struct log_point first);
void reference_free(struct reference *log);

/* The payload depends only on `length`, so a record that is cut and added again is the same. */
void reference_add(struct reference *log, enum record_kind kind, size_t length);

/* The records from number `from` up to `to`. */
struct slice reference_slice(const struct reference *log, size_t from, size_t to);

/* The number of a point that must be in the log. */
size_t reference_find(const struct reference *log, struct log_point point);

bool same_point(struct log_point a, struct log_point b);

struct store *open_store(struct files *files, uint64_t segment_bytes);

/* Appends the records from number `from` up to `to`, split in two as at a ring's end. */
enum store_result append_records(struct store *store, const struct reference *log, size_t from,
                                 size_t to);

/* Adds entries to both, one for each append. */
void store_entries(struct store *store, struct reference *log, size_t count, size_t length);

/* Reads on until the tail or damage, expecting the log's bytes. Gives the record it stopped at. */
size_t read_back(struct store *store, const struct reference *log, size_t from);

/* Expects the store to end where the log does, and to hold all of it from its own first point. */
void expect_whole(struct store *store, const struct reference *log);

/* Distinct values for distinct versions. The history's bytes last until the next call. */
struct store_state state_version(uint64_t version);
struct store_history history_version(uint64_t version, size_t length);
bool found_state(const struct store *store, uint64_t version);
bool found_history(const struct store *store, uint64_t version, size_t length);

struct listing {
    size_t count;
    struct file_name names[64];
};

/* The names that start with `prefix`, sorted. */
struct listing list_names(struct files *files, const char *prefix);

static inline struct log_hold from_entry(uint64_t index)
{
    return index > 0 ? (struct log_hold){index - 1, UINT64_MAX} : (struct log_hold){0};
}

#endif
