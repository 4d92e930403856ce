#include "tests/unit/store_support.h"

#include <stdio.h>
#include <stdlib.h>

char expect_note[160];

void reference_start(struct reference *log, struct log_point first)
{
    log->count = 0;
    log->points[0] = first;
}

void reference_free(struct reference *log)
{
    free(log->bytes);
    log->bytes = NULL;
}

static size_t offset_of(const struct reference *log, size_t number)
{
    return log->points[number].position - log->points[0].position;
}

void reference_add(struct reference *log, enum record_kind kind, size_t length)
{
    static uint8_t payload[MAX_ENTRY_BYTES];
    EXPECT(log->count < REFERENCE_RECORDS);
    for (size_t i = 0; i < length; i++)
        payload[i] = (uint8_t)(length + 7 * i);
    size_t offset = offset_of(log, log->count);
    uint8_t *bytes = realloc(log->bytes, offset + record_size(length));
    EXPECT(bytes != NULL);
    log->bytes = bytes;

    struct log_point tail = log->points[log->count];
    struct ring flat = {bytes + offset, record_size(length)};
    struct record record = {.kind = (uint8_t)kind, .epoch = 16};
    record_write(&flat, (struct log_point){0, tail.index, tail.chain}, &record,
                 slice_of(payload, length));
    log->points[++log->count] = point_after(tail, &record);
}

struct slice reference_slice(const struct reference *log, size_t from, size_t to)
{
    return slice_of(log->bytes + offset_of(log, from), offset_of(log, to) - offset_of(log, from));
}

bool same_point(struct log_point a, struct log_point b)
{
    return a.position == b.position && a.index == b.index && a.chain == b.chain;
}

size_t reference_find(const struct reference *log, struct log_point point)
{
    size_t number = 0;
    while (number <= log->count && !same_point(log->points[number], point))
        number++;
    bool point_is_in_the_log = number <= log->count;
    EXPECT(point_is_in_the_log);
    return number;
}

struct store *open_store(struct files *files, uint64_t segment_bytes)
{
    struct error error;
    struct store *store = store_open(files, segment_bytes, &error);
    if (store == NULL)
        ck_abort_msg("%s %s", error.text, expect_note);
    store_expect_trims(store, true);
    return store;
}

enum store_result append_records(struct store *store, const struct reference *log, size_t from,
                                 size_t to)
{
    struct slice whole = reference_slice(log, from, to);
    size_t split = whole.length[0] / 3;
    struct slice parts = {{whole.part[0], whole.part[0] + split}, {split, whole.length[0] - split}};
    return store_append(store, parts, log->points[to]);
}

void store_entries(struct store *store, struct reference *log, size_t count, size_t length)
{
    for (size_t i = 0; i < count; i++) {
        reference_add(log, RECORD_ENTRY, length);
        EXPECT_OK(append_records(store, log, log->count - 1, log->count));
    }
}

size_t read_back(struct store *store, const struct reference *log, size_t from)
{
    static uint8_t buffer[MAX_RECORD_BYTES];
    while (log->points[from].position < store_tail(store).position) {
        struct log_point end;
        enum store_result result =
            store_read(store, log->points[from], UINT64_MAX, buffer, sizeof buffer, &end);
        if (result == STORE_DAMAGED)
            break;
        EXPECT_OK(result);
        size_t to = reference_find(log, end);
        struct slice expected = reference_slice(log, from, to);
        EXPECT(to > from && memcmp(buffer, expected.part[0], expected.length[0]) == 0);
        from = to;
    }
    return from;
}

void expect_whole(struct store *store, const struct reference *log)
{
    EXPECT(same_point(store_tail(store), log->points[log->count]));
    EXPECT(read_back(store, log, reference_find(log, store_first(store))) == log->count);
}

struct store_state state_version(uint64_t version)
{
    uint32_t low = (uint32_t)version;
    return (struct store_state){version,
                                version + 1,
                                version + 2,
                                version + 3,
                                version + 4,
                                low + 5,
                                low + 6,
                                low + 7,
                                low + 8,
                                low + 9,
                                .runs = {.count = version + 10, .peers[MAX_MEMBERS - 1].id = low}};
}

struct store_history history_version(uint64_t version, size_t length)
{
    static uint64_t words[128 * KIB];
    EXPECT(length <= sizeof words);
    for (size_t i = 0; i * sizeof words[0] < length; i++)
        words[i] = version + i * 0x0101010101010101U;
    return (struct store_history){words, length};
}

bool found_state(const struct store *store, uint64_t version)
{
    struct store_state expected = state_version(version);
    const struct store_found *found = store_found(store);
    expected.doubts = found->state.doubts & DOUBT_FOUND;
    return found->has_state && memcmp(&found->state, &expected, sizeof expected) == 0;
}

bool found_history(const struct store *store, uint64_t version, size_t length)
{
    const struct store_found *found = store_found(store);
    return found->has_log && found->history.length == length &&
           memcmp(found->history.bytes, history_version(version, length).bytes, length) == 0;
}

struct search {
    const char *prefix;
    struct listing listing;
};

static bool note_name(void *context, const char *name)
{
    struct search *search = context;
    struct listing *listing = &search->listing;
    if (strncmp(name, search->prefix, strlen(search->prefix)) == 0) {
        EXPECT(listing->count < sizeof listing->names / sizeof listing->names[0]);
        snprintf(listing->names[listing->count++].text, FILE_NAME_BYTES, "%s", name);
    }
    return true;
}

static int compare_names(const void *a, const void *b)
{
    return strcmp(a, b);
}

struct listing list_names(struct files *files, const char *prefix)
{
    struct search search = {.prefix = prefix};
    EXPECT(files->list(files, note_name, &search) == 0);
    qsort(search.listing.names, search.listing.count, sizeof(struct file_name), compare_names);
    return search.listing;
}
