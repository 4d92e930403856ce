#include "tests/unit/kv_support.h"

#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>

uint64_t now_ns = 100 * SECOND;
uint64_t slice_budget = 3;
uint64_t slices;

struct kv_span span_of(const char *text)
{
    return (struct kv_span){text, text ? strlen(text) : 0};
}

struct kv_bounds bounds_of(const char *key, const char *end)
{
    return (struct kv_bounds){span_of(key), span_of(end)};
}

struct kv_encoder *new_change(void)
{
    static uint64_t room[2 * KV_MAX_COMMAND_BYTES / sizeof(uint64_t)];
    static struct kv_encoder change;
    change = kv_encode_change(room, sizeof room);
    return &change;
}

struct kv_outcome apply_input(struct kv *kv, struct kv_input input)
{
    struct kv_outcome outcome;
    kv_begin(kv, &input);
    for (slices = 1; !kv_apply(kv, now_ns, &(uint64_t){slice_budget}, &outcome);)
        slices++;
    return outcome;
}

struct kv_outcome apply_change(struct kv *kv, const struct kv_encoder *change)
{
    return apply_input(kv, (struct kv_input){.bytes = change->bytes, .length = change->length});
}

struct kv_outcome apply_order(struct kv *kv, struct kv_order order)
{
    return apply_input(kv, (struct kv_input){.bytes = (uint8_t *)&order, .length = sizeof order});
}

struct kv_outcome apply_put(struct kv *kv, const char *key, const char *value, int64_t lease)
{
    struct kv_encoder *change = new_change();
    kv_encode_put(change, span_of(key), span_of(value), lease, 0);
    return apply_change(kv, change);
}

struct kv_outcome apply_delete(struct kv *kv, const char *key, const char *end)
{
    struct kv_encoder *change = new_change();
    kv_encode_delete(change, bounds_of(key, end));
    return apply_change(kv, change);
}

unsigned do_duties(struct kv *kv)
{
    unsigned count = 0;
    for (struct kv_order duty; kv_take_duty(kv, now_ns, &duty); count++)
        apply_order(kv, duty);
    require(kv_duty_due_ns(kv) > now_ns);
    return count;
}

uint64_t tidy_store(struct kv *kv)
{
    uint64_t next_ns = 0;
    while (next_ns <= now_ns)
        next_ns = kv_tidy(kv, now_ns, &(uint64_t){slice_budget});
    return next_ns;
}

struct kv_search *start_search(struct kv_query query, struct kv_bounds bounds)
{
    static uint64_t room[KV_MAX_QUERY_BYTES / sizeof(uint64_t)];
    struct kv_encoder encoder = kv_encoder_of(room, sizeof room);
    kv_encode_query(&encoder, query, bounds);
    return kv_search_new(slice_of(room, encoder.length));
}

const struct kv_answer *answer_of(const struct kv_search *search)
{
    struct slice answer = kv_search_answer(search);
    require(answer.length[0] <= KV_MAX_ANSWER_BYTES && answer.length[1] == 0);
    return (const struct kv_answer *)answer.part[0];
}

const struct kv_answer *run_search(struct kv *kv, struct kv_search *search)
{
    enum kv_progress progress = KV_SEARCHING;
    for (slices = 0; progress == KV_SEARCHING; slices++)
        progress = kv_search_run(kv, search, now_ns, &(uint64_t){slice_budget});
    return progress == KV_ANSWERED ? answer_of(search) : NULL;
}

const struct kv_answer *ask(struct kv *kv, struct kv_query query, struct kv_bounds bounds)
{
    static struct kv_search *search;
    kv_search_free(search);
    search = start_search(query, bounds);
    return run_search(kv, search);
}

const char *items_text(const struct kv_answer *answer)
{
    static char text[4 * KIB];
    require(answer && answer->code == KV_OK);
    text[0] = text[1] = '\0';
    struct kv_items items = kv_items_of(answer);
    for (const struct kv_item *item; (item = kv_items_next(&items));) {
        const char *format = item->flags & KV_IS_PREVIOUS   ? " (%.*s=%.*s@%" PRId64 ")"
                             : item->flags & KV_IS_DELETION ? " -%.*s%.*s@%" PRId64
                                                            : " %.*s=%.*s@%" PRId64;
        snprintf(text + strlen(text), sizeof text - strlen(text), format, (int)item->key_length,
                 kv_item_key(item).data, (int)item->value_length, kv_item_value(item).data,
                 item->modified);
    }
    return text + 1;
}

bool save_slice(struct kv *kv, struct saved_bytes *saved, size_t most)
{
    size_t capacity = saved->length + most;
    if (capacity > saved->room) {
        saved->room = 2 * capacity;
        uint8_t *grown = realloc(saved->bytes, saved->room);
        require(grown);
        saved->bytes = grown;
    }
    return kv_save(kv, saved->bytes, capacity, &saved->length, &(uint64_t){slice_budget});
}

struct saved_bytes save_store(struct kv *kv)
{
    struct saved_bytes saved = {0};
    kv_freeze(kv);
    while (!save_slice(kv, &saved, KIB))
        continue;
    kv_thaw(kv);
    return saved;
}

struct kv *restore_store(const struct kv_settings *settings, struct saved_bytes saved, size_t piece)
{
    struct kv *kv = kv_new(settings);
    bool is_good = true;
    for (size_t done = 0; is_good && done < saved.length; done += piece)
        is_good = kv_restore(kv, saved.bytes + done, min_u64(piece, saved.length - done), now_ns);
    if (is_good && kv_end_restore(kv, now_ns))
        return kv;
    free_store(kv);
    return NULL;
}

struct kv *restart_store(struct kv *kv, const struct kv_settings *settings)
{
    struct saved_bytes saved = save_store(kv);
    free_store(kv);
    kv = restore_store(settings, saved, 1000);
    free(saved.bytes);
    require(kv);
    return kv;
}

void free_store(struct kv *kv)
{
    while (!kv_free(kv, &(uint64_t){slice_budget}))
        continue;
}
