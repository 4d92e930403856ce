/*
 * A replicated key-value store. Run any number of these, on any hosts of one cluster.
 *
 * Each reads commands from standard input, and answers each with the key's value, or "(none)":
 *
 *     set KEY VALUE
 *     add KEY NUMBER
 *     get KEY
 *
 * The log is the store: each change is an entry, and the table here is only what replaying them
 * gives. There is no code for failover, since the library appends each entry exactly once. If a
 * recovery loses an entry that the table was made from, the reader fails and the store exits.
 *
 * Build it with: cc kv.c $(pkg-config --cflags --libs baton)
 */
#include <baton.h>
#include <errno.h>
#include <search.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define LINE_BYTES 1024
#define SECOND UINT64_C(1000000000)

struct command {
    char verb[8];
    char key[LINE_BYTES];
    char value[LINE_BYTES];
};

static struct baton *client;
static struct baton_reader *reader;
static bool at_end = true; /* the reader's next call starts a fresh pass */
static bool ignored;       /* the latest entry was no change that could be made */
static void *table;        /* a tree of strings "KEY VALUE", in the order of their keys */

static _Noreturn void fail(const char *message)
{
    fprintf(stderr, "kv: %s\n", message);
    exit(EXIT_FAILURE);
}

static int compare_keys(const void *a, const void *b)
{
    size_t a_length = strcspn(a, " ");
    size_t b_length = strcspn(b, " ");
    return a_length != b_length ? (a_length < b_length ? -1 : 1) : memcmp(a, b, a_length);
}

static const char *look_up(const char *key)
{
    char **place = tfind(key, &table, compare_keys);
    return place != NULL ? strchr(*place, ' ') + 1 : NULL;
}

static void store(const char *key, const char *value)
{
    size_t size = strlen(key) + strlen(value) + 2;
    char *pair = malloc(size);
    if (pair == NULL)
        fail("out of memory");
    (void)snprintf(pair, size, "%s %s", key, value);
    char **place = tsearch(pair, &table, compare_keys);
    if (place == NULL)
        fail("out of memory");
    if (*place != pair)
        free(*place);
    *place = pair;
}

/* Gives the number of words, of which the third is the rest of the line. */
static int parse(const char *line, struct command *command)
{
    return sscanf(line, "%7s %1023s %1023[^\n]", command->verb, command->key, command->value);
}

static bool to_number(const char *text, long long *number)
{
    char *end;
    errno = 0;
    *number = strtoll(text, &end, 10);
    return errno == 0 && end != text && *end == '\0';
}

/* Every replica runs this on the same entries in the same order, and so gets the same table. */
static bool apply(const struct baton_entry *entry)
{
    char line[LINE_BYTES];
    struct command command;
    (void)snprintf(line, sizeof line, "%.*s", (int)entry->length, (const char *)entry->data);
    if (strlen(line) != entry->length || parse(line, &command) != 3)
        return false;
    if (strcmp(command.verb, "add") == 0) {
        const char *old = look_up(command.key);
        long long sum;
        long long term;
        if (!to_number(old != NULL ? old : "0", &sum) || !to_number(command.value, &term) ||
            __builtin_add_overflow(sum, term, &sum))
            return false;
        (void)snprintf(command.value, sizeof command.value, "%lld", sum);
    } else if (strcmp(command.verb, "set") != 0) {
        return false;
    }
    store(command.key, command.value);
    return true;
}

/*
 * Up to the entry of `own`, or else through all that anybody has had acknowledged. False if that
 * entry is not there, since a recovery has lost it.
 */
static bool catch_up(const struct baton_receipt *own)
{
    /* The reader may still be on an earlier pass, whose end is out of date. */
    for (int ends = at_end ? 1 : 2; ends > 0;) {
        const struct baton_entry *entry;
        enum baton_code code = baton_reader_next(reader, BATON_FOREVER, &entry);
        at_end = code == BATON_END;
        if (at_end) {
            ends--;
            continue;
        }
        if (code != BATON_OK)
            fail(baton_reader_message(reader));
        ignored = !apply(entry);
        if (own != NULL && entry->producer == own->producer && entry->sequence == own->sequence)
            return true;
    }
    return own == NULL;
}

static const char *serve(const char *line)
{
    struct command command;
    int words = parse(line, &command);
    const struct baton_receipt *own = NULL;
    if (words == 3 && (strcmp(command.verb, "set") == 0 || strcmp(command.verb, "add") == 0)) {
        if (baton_append(client, line, strcspn(line, "\n"), NULL, NULL) != BATON_OK)
            return baton_message(client);
        own = baton_latest_receipt(client);
    } else if (words != 2 || strcmp(command.verb, "get") != 0) {
        return "try: set KEY VALUE, add KEY NUMBER, or get KEY";
    }
    if (!catch_up(own))
        fail("log replaced: the change was lost in a recovery");
    if (own != NULL && ignored)
        return "not added: it takes two whole numbers whose sum fits 64 bits";
    const char *value = look_up(command.key);
    return value != NULL ? value : "(none)";
}

int main(void)
{
    struct baton_options options = BATON_OPTIONS_INIT;
    options.timeout_ns = 30 * SECOND;
    struct baton_read_options whole_log = BATON_READ_OPTIONS_INIT;
    whole_log.from = 1; /* a trimmed log is then an error, not a store with keys missing */
    if (baton_open(&options, &client) != BATON_OK)
        fail(baton_message(client));
    if (baton_reader_open(&options, &whole_log, &reader) != BATON_OK)
        fail(baton_reader_message(reader));

    for (char line[LINE_BYTES]; fflush(stdout) == 0 && fgets(line, sizeof line, stdin) != NULL;) {
        if (strchr(line, '\n') == NULL && !feof(stdin))
            fail("a line is too long");
        puts(serve(line));
    }
    baton_reader_close(reader);
    baton_close(client);
    return ferror(stdout) ? EXIT_FAILURE : EXIT_SUCCESS;
}
