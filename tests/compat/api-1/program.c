/*
 * An application of the first release, built against the header beside it. It wants three members
 * and an empty log, and calls every function of that header. Its option structs end where a page
 * does, so a library that reads or writes a later version's fields in them crashes.
 */
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

#include "baton.h"

#define PATIENCE_NS 30000000000U
#define MEMBERS 3

#define EXPECT(condition) expect(condition, #condition, __LINE__)

static struct baton *client;

static void expect(int holds, const char *text, int line)
{
    if (holds)
        return;
    fprintf(stderr, "line %d: %s (%s)\n", line, text, baton_message(client));
    exit(1);
}

static void *at_page_end(const void *value, size_t size)
{
    size_t page = (size_t)sysconf(_SC_PAGESIZE);
    char *pages = mmap(NULL, 2 * page, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    EXPECT(pages != MAP_FAILED && mprotect(pages + page, page, PROT_NONE) == 0);
    return memcpy(pages + page - size, value, size);
}

static const struct baton_options *handle_options(uint32_t flags, int node)
{
    struct baton_options options = {sizeof options, NULL, PATIENCE_NS, flags, node};
    return at_page_end(&options, sizeof options);
}

static const struct baton_append_options *terms(uint64_t flags, uint64_t epoch, uint64_t last)
{
    struct baton_append_options options = {sizeof options, flags, epoch, last};
    return at_page_end(&options, sizeof options);
}

static struct baton_reader *open_reader(uint64_t from, uint64_t flags)
{
    struct baton_read_options options = {sizeof options, from, flags};
    struct baton_reader *reader;
    EXPECT(baton_reader_open(handle_options(0, 0), at_page_end(&options, sizeof options),
                             &reader) == BATON_OK);
    return reader;
}

/* Gives the epoch in which `leader` leads. */
static uint64_t watch(int leader)
{
    struct baton_watcher *watcher;
    const struct baton_leadership *now;
    EXPECT(baton_watcher_open(handle_options(BATON_OPEN_PINNED, leader), &watcher) == BATON_OK);
    EXPECT(baton_watcher_fd(watcher) >= 0 && baton_watcher_message(watcher) != NULL);
    do
        EXPECT(baton_watcher_next(watcher, PATIENCE_NS, &now) == BATON_OK);
    while (now->flags != BATON_LEADS_HERE);
    EXPECT(now->leader == leader && now->commit == 0);
    uint64_t epoch = now->epoch;
    baton_watcher_close(watcher);
    return epoch;
}

static void append(uint64_t epoch)
{
    uint64_t index;
    EXPECT(baton_append(client, "1", 1, terms(BATON_APPEND_SYNC, epoch, 0), &index) == BATON_OK);
    EXPECT(index == 1 && baton_latest_receipt(client)->epoch == epoch);
    EXPECT(baton_append(client, "x", 1, terms(0, epoch + 1, 0), NULL) == BATON_WRONG_EPOCH);
    EXPECT(baton_append(client, "x", 1, terms(BATON_APPEND_IF_LAST, 0, 0), NULL) ==
           BATON_WRONG_LAST);
    EXPECT(baton_latest_receipt(client)->last == 1);

    const struct baton_item items[] = {{"2", 1}, {"3", 1}, {"5", 1}, {"6", 1}};
    EXPECT(baton_append_batch(client, items, 2, terms(BATON_APPEND_IF_LAST, 0, 1), &index) ==
           BATON_OK);
    EXPECT(index == 2 && baton_fd(client) >= 0);

    const struct baton_receipt *receipt;
    EXPECT(baton_submit(client, "4", 1, terms(BATON_APPEND_MORE, 0, 0), &index) == BATON_OK);
    EXPECT(baton_submit_batch(client, items + 2, 2, NULL, NULL) == BATON_OK);
    baton_flush(client);
    EXPECT(baton_collect(client, BATON_FOREVER, &receipt) == BATON_OK);
    EXPECT(receipt->context == &index && receipt->index == 4 && receipt->epoch == epoch);
    EXPECT(baton_collect(client, BATON_FOREVER, &receipt) == BATON_OK && receipt->index == 5);
    EXPECT(baton_collect(client, 0, &receipt) == BATON_END);
    EXPECT(baton_barrier(client, &index) == BATON_OK && index == 6);
}

static void read_back(uint64_t epoch)
{
    const struct baton_entry *entry;
    struct baton_reader *reader = open_reader(2, 0);
    for (uint64_t index = 2; index <= 6; index++) {
        EXPECT(baton_reader_next(reader, PATIENCE_NS, &entry) == BATON_OK);
        EXPECT(entry->index == index && entry->epoch == epoch && entry->flags == 0);
        EXPECT(entry->producer != 0 && entry->length == 1);
        EXPECT(*(const char *)entry->data == (char)('0' + index));

        size_t cursor = 0;
        struct baton_item name;
        struct baton_item value;
        EXPECT(baton_entry_field(entry, &cursor, &name, &value) == BATON_OK);
        EXPECT(name.length == 4 && value.data == entry->data);
    }
    EXPECT(baton_reader_next(reader, PATIENCE_NS, &entry) == BATON_END);
    EXPECT(baton_reader_fd(reader) >= 0);
    baton_reader_close(reader);
}

static void trim(void)
{
    const struct baton_entry *entry;
    EXPECT(baton_trim(client, 3) == BATON_OK);
    struct baton_reader *reader = open_reader(1, BATON_READ_FOLLOW);
    EXPECT(baton_reader_next(reader, PATIENCE_NS, &entry) == BATON_TRIMMED);
    EXPECT(baton_reader_oldest(reader) == 3 && baton_reader_message(reader)[0] != '\0');
    baton_reader_close(reader);
}

static void inspect(int leader, uint64_t epoch)
{
    const struct baton_status *status;
    EXPECT(baton_list_members(client, &status) == BATON_OK && status->member_count == MEMBERS);
    EXPECT(baton_get_status(client, &status) == BATON_OK);
    EXPECT(status->leader == leader && status->epoch == epoch && status->commit == 6);
    EXPECT(strcmp(status->fabric, "shm") == 0 && strcmp(status->durability, "disk") == 0);
    EXPECT(status->trouble[0] == '\0' && status->fabric_details != NULL);
    const struct baton_member *member = status->members[leader];
    EXPECT(member->index == leader && member->voter && member->port > 0);
    EXPECT(strcmp(member->address, "127.0.0.1") == 0);
    EXPECT(strcmp(baton_role_text(member->role), "leader") == 0);

    const struct baton_verification *verification;
    EXPECT(baton_verify(client, PATIENCE_NS, &verification) == BATON_OK);
    EXPECT(verification->through == 6 && verification->member_count == MEMBERS);
    for (int i = 0; i < MEMBERS; i++) {
        const struct baton_verdict *verdict = verification->members[i];
        EXPECT(verdict->index == i && verdict->checked == 6 && verdict->mended == 0);
        EXPECT(strcmp(baton_finding_text(verdict->finding), "good") == 0);
    }
}

static void operate(const char *spare_address)
{
    int index;
    EXPECT(baton_plan_recovery(client, &index) == BATON_NOT_NEEDED);
    EXPECT(baton_recover(client, NULL) == BATON_NOT_NEEDED);
    EXPECT(baton_inject_fault(client, BATON_FAULT_NONE, 0) == BATON_INVALID);
    EXPECT(baton_add_member(client, spare_address, BATON_ANY_INDEX, &index) == BATON_OK);
    EXPECT(index == MEMBERS && baton_remove_member(client, index) == BATON_OK);
}

int main(int count, char **words)
{
    EXPECT(count == 2 && baton_version()[0] != '\0');
#define EXPECT_TEXT(name, value, text) EXPECT(strcmp(baton_code_text(name), text) == 0);
    BATON_CODES(EXPECT_TEXT)

    uint64_t epoch;
    EXPECT(baton_open(handle_options(0, 0), &client) == BATON_OK);
    EXPECT(baton_transfer(client, 1, &epoch) == BATON_OK && watch(1) == epoch);
    append(epoch);
    read_back(epoch);
    trim();
    inspect(1, epoch);
    operate(words[1]);
    baton_close(client);
    return 0;
}
