/* The index of watchers against a look at each, while they come and go. */
#include <stdlib.h>

#include "ports/etcd/watcher_index.h"
#include "tests/unit/runner.h"

#define COUNT 300

static struct entry {
    struct interest interest;
    uint8_t key;
    uint8_t end; /* zero stands for no end */
    bool is_range;
    bool is_listed;
    int visits;
} entries[COUNT];

static void visit(struct interest *interest)
{
    ((struct entry *)interest)->visits++;
}

static void toggle(struct watcher_index *index, struct entry *entry, unsigned *seed)
{
    if (entry->is_listed) {
        watcher_index_remove(index, &entry->interest);
        *entry = (struct entry){0};
        return;
    }
    int kind = rand_r(seed) % 100;
    entry->key = (uint8_t)(rand_r(seed) % 200);
    entry->end = kind == 99 ? 0 : (uint8_t)(entry->key + 1 + rand_r(seed) % (kind > 90 ? 50 : 3));
    entry->is_range = kind >= 20;
    entry->is_listed = true;
    entry->interest.bounds = (struct kv_bounds){{&entry->key, 1}, {&entry->end, entry->is_range}};
    watcher_index_add(index, &entry->interest);
}

static bool has(const struct entry *entry, uint8_t key)
{
    if (!entry->is_range)
        return entry->is_listed && key == entry->key;
    return key >= entry->key && (entry->end == 0 || key < entry->end);
}

START_TEST(a_key_finds_each_range_that_has_it_once)
{
    unsigned seed = (unsigned)_i;
    struct watcher_index index = {0};
    int wrong = 0;
    for (int step = 0; step < 5000; step++) {
        toggle(&index, &entries[rand_r(&seed) % (10 + 58 * _i)], &seed);
        uint8_t key = (uint8_t)rand_r(&seed);
        watcher_index_match(&index, (struct kv_span){&key, 1}, visit);
        for (struct entry *entry = entries; entry < entries + COUNT; entry++) {
            wrong += entry->visits != has(entry, key);
            entry->visits = 0;
        }
    }
    ck_assert_int_eq(wrong, 0);
}
END_TEST

int main(void)
{
    TCase *cases = tcase_create("watcher_index");
    tcase_add_loop_test(cases, a_key_finds_each_range_that_has_it_once, 0, 6);
    return run_cases("watcher_index", cases);
}
