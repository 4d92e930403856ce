/* What the programs that test_keys*.py build have in common. They are applications of libbaton. */
#ifndef BATON_TESTS_CLUSTER_KEYS_USER_H
#define BATON_TESTS_CLUSTER_KEYS_USER_H

#include <baton.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define PATIENCE_NS UINT64_C(30000000000)
#define COUNT(array) (sizeof(array) / sizeof *(array))

#define T(text) baton_text(text)
#define WITH(...) (&(struct baton_kv_options){.size = sizeof(struct baton_kv_options), __VA_ARGS__})
#define EXPECT(condition) expect(condition, #condition, __LINE__)
#define DONE(call) EXPECT((call) == BATON_OK)

static struct baton_options options = {.size = sizeof options, .timeout_ns = PATIENCE_NS};
static _Thread_local struct baton *client;

static inline void expect(int holds, const char *condition, int line)
{
    if (holds)
        return;
    fprintf(stderr, "line %d: expected %s; latest message: %s\n", line, condition,
            baton_message(client));
    exit(EXIT_FAILURE);
}

static inline int is(struct baton_item item, const char *text)
{
    return item.length == strlen(text) && memcmp(item.data, text, item.length) == 0;
}

static inline int64_t put(const char *key, const char *value)
{
    const struct baton_kv_result *result;
    DONE(baton_kv_put(client, T(key), T(value), NULL, &result));
    return result->revision;
}

struct trial {
    const char *name;
    void (*run)(void);
};

/* The arguments are a trial's name, and perhaps a member to pin the handles to, or "network". */
static inline int run_trial(int argc, char **argv, const struct trial *trials, size_t count)
{
    for (int i = 2; i < argc; i++) {
        int is_network = strcmp(argv[i], "network") == 0;
        options.flags |= is_network ? BATON_OPEN_NETWORK : BATON_OPEN_PINNED;
        options.node = is_network ? options.node : (int32_t)strtol(argv[i], NULL, 10);
    }
    for (size_t i = 0; argc > 1 && i < count; i++) {
        if (strcmp(argv[1], trials[i].name) != 0)
            continue;
        DONE(baton_open(&options, &client));
        trials[i].run();
        baton_close(client);
        return EXIT_SUCCESS;
    }
    return EXIT_FAILURE;
}

#endif
