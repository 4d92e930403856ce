/* An application of libbaton, for test_library.py. Its argument names what it should try. */
#include <baton.h>
#include <dirent.h>
#include <inttypes.h>
#include <poll.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define THREADS 4
#define ENTRIES_PER_THREAD 500
#define PATIENCE_MS 30000

#define EXPECT(condition) expect(condition, #condition, __LINE__)

static const struct baton_options options = {
    .size = sizeof options,
    .timeout_ns = PATIENCE_MS * UINT64_C(1000000),
};

static void expect(int holds, const char *condition, int line)
{
    if (holds)
        return;
    fprintf(stderr, "line %d: expected %s\n", line, condition);
    exit(EXIT_FAILURE);
}

static struct baton *open_client(void)
{
    struct baton *client;
    EXPECT(baton_open(&options, &client) == BATON_OK);
    return client;
}

static struct baton_reader *open_reader(uint64_t from, uint64_t flags)
{
    struct baton_read_options read_options = {sizeof read_options, from, flags};
    struct baton_reader *reader;
    EXPECT(baton_reader_open(&options, &read_options, &reader) == BATON_OK);
    return reader;
}

static void try_sizes(void)
{
    static const size_t sizes[] = {0, 1, 7, 8, 4097, BATON_MAX_ENTRY_BYTES, 3, 700001, 700002, 9};
    static char data[BATON_MAX_ENTRY_BYTES + 1];
    for (size_t i = 0; i < sizeof data; i++)
        data[i] = (char)(i % 251);
    struct baton *client = open_client();
    struct baton_reader *reader = open_reader(0, 0);
    for (size_t i = 0; i < sizeof sizes / sizeof *sizes; i++) {
        uint64_t index;
        const struct baton_entry *entry;
        EXPECT(baton_append(client, data, sizeof data, NULL, &index) == BATON_TOO_LARGE);
        EXPECT(baton_append(client, data + i % 2, sizes[i], NULL, &index) == BATON_OK);
        EXPECT(baton_reader_next(reader, BATON_FOREVER, &entry) == BATON_OK);
        EXPECT(index == i + 1 && entry->index == index && entry->sequence == index);
        EXPECT(entry->length == sizes[i] && memcmp(entry->data, data + i % 2, sizes[i]) == 0);
        EXPECT(baton_reader_next(reader, BATON_FOREVER, &entry) == BATON_END);
    }
    baton_reader_close(reader);
    baton_close(client);
}

static void try_cluster_calls(void)
{
    struct baton *client = open_client();
    for (int i = 0; i < 100; i++)
        EXPECT(baton_submit(client, "a", 1, NULL, NULL) == BATON_OK);
    const struct baton_status *status;
    EXPECT(baton_get_status(client, &status) == BATON_OK && status->member_count == 3);
    int next = (status->leader + 1) % 3;
    uint64_t epoch;
    uint64_t commit;
    EXPECT(baton_transfer(client, next, &epoch) == BATON_OK);
    for (uint64_t index = 1; index <= 100; index++) {
        const struct baton_receipt *receipt;
        EXPECT(baton_collect(client, 0, &receipt) == BATON_OK && receipt->index == index);
    }
    EXPECT(baton_barrier(client, &commit) == BATON_OK && commit == 100);
    /* The handle moves to the new leader once that has greeted it, which may be slow to come. */
    for (int waited_ms = 0; waited_ms < PATIENCE_MS; waited_ms++) {
        EXPECT(baton_get_status(client, &status) == BATON_OK);
        if (status->node == next)
            break;
        poll(NULL, 0, 1);
    }
    EXPECT(status->node == next && status->leader == next && status->epoch == epoch);
    EXPECT(baton_transfer(client, -1, NULL) == BATON_INVALID);
    baton_close(client);
}

static void *append_many(void *unused)
{
    struct baton *client = open_client();
    for (int i = 1; i <= ENTRIES_PER_THREAD; i++) {
        char text[16];
        int length = snprintf(text, sizeof text, "%d", i);
        EXPECT(baton_append(client, text, (size_t)length, NULL, NULL) == BATON_OK);
    }
    baton_close(client);
    return unused;
}

static void try_threads(void)
{
    pthread_t threads[THREADS];
    for (int i = 0; i < THREADS; i++)
        EXPECT(pthread_create(&threads[i], NULL, append_many, NULL) == 0);
    for (int i = 0; i < THREADS; i++)
        EXPECT(pthread_join(threads[i], NULL) == 0);
}

/* Prints entries from an event loop, up to the first empty one. */
static void try_following(void)
{
    struct baton_reader *reader = open_reader(0, BATON_READ_FOLLOW);
    struct pollfd event = {.fd = baton_reader_fd(reader), .events = POLLIN};
    for (;;) {
        const struct baton_entry *entry;
        enum baton_code code = baton_reader_next(reader, 0, &entry);
        if (code == BATON_AGAIN) {
            EXPECT(fflush(stdout) == 0 && poll(&event, 1, PATIENCE_MS) == 1);
            continue;
        }
        EXPECT(code == BATON_OK);
        if (entry->length == 0)
            break;
        printf("%" PRIu64 " %.*s\n", entry->index, (int)entry->length, (const char *)entry->data);
    }
    baton_reader_close(reader);
}

/* Open descriptors, and mappings of sessions. */
static int count_resources(void)
{
    int count = 0;
    DIR *descriptors = opendir("/proc/self/fd");
    FILE *maps = fopen("/proc/self/maps", "r");
    EXPECT(descriptors != NULL && maps != NULL);
    while (readdir(descriptors) != NULL)
        count++;
    for (char line[512]; fgets(line, sizeof line, maps) != NULL;)
        count += strstr(line, "memfd:") != NULL;
    closedir(descriptors);
    fclose(maps);
    return count;
}

static void try_reopening(void)
{
    int before = count_resources();
    for (int i = 0; i < 50; i++) {
        struct baton *client = open_client();
        EXPECT(baton_fd(client) >= 0 && count_resources() > before);
        EXPECT(baton_submit(client, "a", 1, NULL, NULL) == BATON_OK);
        baton_close(client);
    }
    EXPECT(count_resources() == before);
}

static enum baton_code append_fenced(struct baton *client, uint64_t flags, uint64_t epoch)
{
    struct baton_append_options fenced = {.size = sizeof fenced, .flags = flags, .if_epoch = epoch};
    return baton_append(client, "a", 1, &fenced, NULL);
}

static struct baton_leadership first_state_of(int node)
{
    struct baton_options pinned = options;
    pinned.flags = BATON_OPEN_PINNED;
    pinned.node = node;
    struct baton_watcher *watcher;
    const struct baton_leadership *now;
    EXPECT(baton_watcher_open(&pinned, &watcher) == BATON_OK);
    EXPECT(baton_watcher_next(watcher, BATON_FOREVER, &now) == BATON_OK);
    struct baton_leadership state = *now;
    baton_watcher_close(watcher);
    return state;
}

/* Member 0 leads, 1 follows and 2 is down. */
static void try_fences(void)
{
    struct baton *client = open_client();
    struct baton_leadership standby = first_state_of(1);
    struct baton_leadership none = first_state_of(2);
    EXPECT(standby.leader == 0 && none.leader == BATON_NOBODY && none.epoch == 0);
    EXPECT(append_fenced(client, BATON_APPEND_IF_EPOCH, none.epoch) == BATON_WRONG_EPOCH);
    EXPECT(baton_latest_receipt(client)->epoch == standby.epoch);
    for (uint64_t flags = 0; flags <= BATON_APPEND_IF_EPOCH; flags += BATON_APPEND_IF_EPOCH) {
        EXPECT(append_fenced(client, flags, none.fence) == BATON_WRONG_EPOCH);
        EXPECT(append_fenced(client, flags, standby.fence) == BATON_WRONG_EPOCH);
        EXPECT(append_fenced(client, flags, first_state_of(0).fence) == BATON_OK);
    }
    baton_close(client);
}

int main(int argc, char **argv)
{
    static const struct {
        const char *name;
        void (*run)(void);
    } trials[] = {
        {"sizes", try_sizes},         {"cluster-calls", try_cluster_calls},
        {"threads", try_threads},     {"following", try_following},
        {"reopening", try_reopening}, {"fences", try_fences},
    };
    for (size_t i = 0; argc == 2 && i < sizeof trials / sizeof *trials; i++) {
        if (strcmp(argv[1], trials[i].name) == 0) {
            trials[i].run();
            return EXIT_SUCCESS;
        }
    }
    fputs("name one trial\n", stderr);
    return EXIT_FAILURE;
}
