/* Short ways to command and ask a key store. */
#ifndef BATON_TESTS_UNIT_KV_SUPPORT_H
#define BATON_TESTS_UNIT_KV_SUPPORT_H

#include "common/wire/kv_encode.h"
#include "kv/store.h"
#include "tests/unit/runner.h"

/* For loops: ck_assert() writes to a file each time that it passes. */
#define require(condition) ((condition) ? (void)0 : (void)ck_abort_msg("%s", #condition))

/* The time that the calls below give the store, and the budget of each slice. */
extern uint64_t now_ns;
extern uint64_t slice_budget;

/* How many slices the last command or query took. */
extern uint64_t slices;

struct kv_span span_of(const char *text);

/* `end` may be NULL. */
struct kv_bounds bounds_of(const char *key, const char *end);

/* Begins a change in a buffer that all changes share. */
struct kv_encoder *new_change(void);

struct kv_outcome apply_input(struct kv *kv, struct kv_input input);
struct kv_outcome apply_change(struct kv *kv, const struct kv_encoder *change);
struct kv_outcome apply_order(struct kv *kv, struct kv_order order);
struct kv_outcome apply_put(struct kv *kv, const char *key, const char *value, int64_t lease);
struct kv_outcome apply_delete(struct kv *kv, const char *key, const char *end);

/* Applies all that are due, and gives their count. */
unsigned do_duties(struct kv *kv);

uint64_t tidy_store(struct kv *kv);

struct kv_search *start_search(struct kv_query query, struct kv_bounds bounds);
const struct kv_answer *answer_of(const struct kv_search *search);

/* NULL if it waits. */
const struct kv_answer *run_search(struct kv *kv, struct kv_search *search);

/* The answer is good until the next call. */
const struct kv_answer *ask(struct kv *kv, struct kv_query query, struct kv_bounds bounds);

/* Its items as text, such as "a=1@2 (a=1@2) -a@3": a put, a previous item and a deletion. */
const char *items_text(const struct kv_answer *answer);

struct saved_bytes {
    uint8_t *bytes;
    size_t length;
    size_t room;
};

/* Saves one slice, of at most so many bytes. True after the last. */
bool save_slice(struct kv *kv, struct saved_bytes *saved, size_t most);

struct saved_bytes save_store(struct kv *kv);

/* NULL if the store refuses them. */
struct kv *restore_store(const struct kv_settings *settings, struct saved_bytes saved,
                         size_t piece);

/* Frees the store, and gives one that was restored from its snapshot. */
struct kv *restart_store(struct kv *kv, const struct kv_settings *settings);

void free_store(struct kv *kv);

#endif
