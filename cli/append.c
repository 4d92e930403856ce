/* baton append: pipelines entries, prints their indexes, and accounts for every failure. */
#include <errno.h>
#include <inttypes.h>
#include <poll.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

#include "cli/output.h"
#include "common/base/error.h"
#include "common/wire/request.h"

#define CHUNK_BYTES 65536

struct appender {
    struct baton *client;
    struct baton_append_options options;
    bool json;
    bool atomic;      /* entries are gathered, and go as one batch at the finish */
    const char *noun; /* what the numbers count: "line" or "argument" */
    enum exit_status status;
    bool stopped;   /* an entry failed in a way that must leave no later one behind it */
    bool left_some; /* so input was, or may have been, left unsent */

    /* What is in flight, as a queue. Each has a number; refused input leaves gaps in them. */
    uint64_t numbers[BATON_MAX_IN_FLIGHT];
    uint64_t submitted;
    uint64_t collected;
    uint64_t last_number;

    /* Consecutive failures of one kind, not yet reported. */
    struct {
        enum baton_code code;
        uint64_t first;
        uint64_t last;
        struct error message;
    } run;
};

static struct {
    struct baton_item items[BATON_MAX_BATCH_ENTRIES];
    size_t count;
    char bytes[BATON_MAX_ENTRY_BYTES];
    size_t used;
} batch;

/* Room for the longest entry that is allowed, and for enough more to see that one is longer. */
static char buffer[BATON_MAX_ENTRY_BYTES + CHUNK_BYTES];

struct lines {
    uint64_t number; /* of the line at the start of the buffer */
    size_t length;   /* of its part that is in the buffer */
    bool oversized;  /* it has been refused, and the rest of it is being skipped */
};

static bool appender_is_idle(const struct appender *appender)
{
    return appender->collected == appender->submitted;
}

static void report_run(struct appender *appender)
{
    if (appender->run.code == BATON_OK)
        return;
    if (appender->run.first == appender->run.last)
        complain("%s %" PRIu64 ": %s", appender->noun, appender->run.first,
                 appender->run.message.text);
    else
        complain("%ss %" PRIu64 " to %" PRIu64 ": %s", appender->noun, appender->run.first,
                 appender->run.last, appender->run.message.text);
    appender->run.code = BATON_OK;
}

static void note_failure(struct appender *appender, uint64_t number, enum baton_code code)
{
    if (code != appender->run.code || number != appender->run.last + 1) {
        report_run(appender);
        appender->run.code = code;
        appender->run.first = number;
        error_set(&appender->run.message, "%s", baton_message(appender->client));
    }
    appender->run.last = number;
    appender->stopped |= code != BATON_TOO_LARGE;
    appender->status =
        worse(appender->status, code == BATON_OUTCOME_UNKNOWN ? EXIT_UNKNOWN : EXIT_FAILED);
}

static void print_receipt(const struct appender *appender, const struct baton_receipt *receipt)
{
    if (appender->json)
        print_json(json_pack("{sI sI}", "index", (json_int_t)receipt->index, "epoch",
                             (json_int_t)receipt->epoch));
    else
        printf("%" PRIu64 "\n", receipt->index);
}

/* Sends what was added, and prints the outcomes that are in. With `wait`, at least one. */
static void appender_collect(struct appender *appender, bool wait)
{
    baton_flush(appender->client);
    for (; !appender_is_idle(appender); wait = false) {
        const struct baton_receipt *receipt;
        enum baton_code code = baton_collect(appender->client, wait ? BATON_FOREVER : 0, &receipt);
        if (code == BATON_AGAIN)
            break;
        uint64_t number = appender->numbers[appender->collected++ % BATON_MAX_IN_FLIGHT];
        if (code != BATON_OK) {
            note_failure(appender, number, code);
            continue;
        }
        report_run(appender);
        print_receipt(appender, receipt);
    }
    /* If nobody can learn the indexes, appending more would only deepen the doubt. */
    appender->stopped |= !output_flush();
}

static void gather(struct appender *appender, uint64_t number, const void *data, size_t length)
{
    if (batch.count == BATON_MAX_BATCH_ENTRIES || length > sizeof batch.bytes - batch.used) {
        complain("%s %" PRIu64 ": --atomic takes at most %d entries and %d bytes", appender->noun,
                 number, BATON_MAX_BATCH_ENTRIES, BATON_MAX_ENTRY_BYTES);
        appender->status = worse(appender->status, EXIT_FAILED);
        appender->stopped = true;
        return;
    }
    batch.items[batch.count++] =
        (struct baton_item){memcpy(batch.bytes + batch.used, data, length), length};
    batch.used += length;
}

static enum exit_status append_gathered(const struct appender *appender)
{
    if (appender->status != EXIT_DONE || appender->stopped)
        return fail_with(EXIT_FAILED, "nothing was appended");
    if (batch.count == 0)
        return EXIT_DONE;
    enum baton_code code =
        baton_append_batch(appender->client, batch.items, batch.count, &appender->options, NULL);
    if (code != BATON_OK)
        return report_failure(code, baton_message(appender->client));
    struct baton_receipt receipt = *baton_latest_receipt(appender->client);
    for (size_t i = 0; i < batch.count; i++, receipt.index++)
        print_receipt(appender, &receipt);
    return EXIT_DONE;
}

/* Does nothing once the appender has stopped. */
static void appender_add(struct appender *appender, uint64_t number, const void *data,
                         size_t length)
{
    if (appender->atomic && !appender->stopped) {
        gather(appender, number, data, length);
        return;
    }
    while (!appender->stopped) {
        enum baton_code code =
            baton_submit(appender->client, data, length, &appender->options, NULL);
        if (code == BATON_AGAIN) {
            appender_collect(appender, true);
            continue;
        }
        appender->last_number = number;
        if (code != BATON_OK) {
            note_failure(appender, number, code);
            return;
        }
        appender->numbers[appender->submitted++ % BATON_MAX_IN_FLIGHT] = number;
        /* The next entry is to lie right behind this one. */
        if ((appender->options.flags & BATON_APPEND_IF_LAST) != 0)
            appender->options.if_last++;
        return;
    }
    appender->left_some = true;
}

/* Waits for all outcomes, and reports the failures. */
static enum exit_status appender_finish(struct appender *appender)
{
    if (appender->atomic)
        return append_gathered(appender);
    while (!appender_is_idle(appender))
        appender_collect(appender, true);
    report_run(appender);
    if (appender->left_some)
        complain("stopped: nothing after %s %" PRIu64 " was sent", appender->noun,
                 appender->last_number);
    if (appender->status == EXIT_UNKNOWN)
        complain("see with `baton read` which entries landed before you append them again");
    return appender->status;
}

static void refuse_line(struct appender *appender, struct lines *lines)
{
    if (!lines->oversized)
        complain("line %" PRIu64 ": not appended: it is over the limit of %d bytes", lines->number,
                 BATON_MAX_ENTRY_BYTES);
    lines->oversized = true;
    appender->status = worse(appender->status, EXIT_FAILED);
}

static void take_line(struct appender *appender, struct lines *lines, const char *line,
                      size_t length)
{
    if (lines->oversized || length > BATON_MAX_ENTRY_BYTES)
        refuse_line(appender, lines);
    else
        appender_add(appender, lines->number, line, length);
    lines->number++;
    lines->oversized = false;
}

/* Takes the lines that `added` new bytes complete, and moves the rest to the buffer's start. */
static void take_lines(struct appender *appender, struct lines *lines, size_t added)
{
    const char *line = buffer;
    const char *unsearched = buffer + lines->length;
    const char *end = unsearched + added;
    const char *newline;
    while ((newline = memchr(unsearched, '\n', (size_t)(end - unsearched))) != NULL) {
        take_line(appender, lines, line, (size_t)(newline - line));
        line = unsearched = newline + 1;
    }
    lines->length = (size_t)(end - line);
    if (lines->length > BATON_MAX_ENTRY_BYTES) {
        refuse_line(appender, lines);
        lines->length = 0;
    } else if (line != buffer) {
        memmove(buffer, line, lines->length);
    }
}

static bool input_is_ready(int wait_ms)
{
    struct pollfd input = {.fd = STDIN_FILENO, .events = POLLIN};
    return poll(&input, 1, wait_ms) > 0;
}

/* Sleeps on the input only when nothing is in flight, so that no index waits for the next line. */
static void append_lines(struct appender *appender)
{
    struct lines lines = {.number = 1};
    while (!appender->stopped) {
        if (!input_is_ready(appender_is_idle(appender) ? -1 : 0)) {
            appender_collect(appender, true);
            continue;
        }
        ssize_t added = read(STDIN_FILENO, buffer + lines.length, CHUNK_BYTES);
        if (added > 0) {
            take_lines(appender, &lines, (size_t)added);
            appender_collect(appender, false);
        } else if (added == 0) {
            if (lines.length > 0)
                take_line(appender, &lines, buffer, lines.length);
            return;
        } else if (errno != EINTR && errno != EAGAIN) {
            complain("cannot read standard input: %s", strerror(errno));
            appender->status = worse(appender->status, EXIT_FAILED);
            return;
        }
    }
    appender->left_some = true;
}

static int load_file(const char *path, size_t *length, struct error *error)
{
    FILE *file = strcmp(path, "-") == 0 ? stdin : fopen(path, "rbe");
    if (file == NULL)
        return error_system(error, "cannot open it");
    int result = 0;
    *length = fread(buffer, 1, sizeof buffer, file);
    if (ferror(file))
        result = error_system(error, "cannot read it");
    else if (*length > BATON_MAX_ENTRY_BYTES)
        result = error_set(error, "it is over the limit of %d bytes", BATON_MAX_ENTRY_BYTES);
    if (file != stdin)
        (void)fclose(file);
    return result;
}

static void append_file(struct appender *appender, uint64_t number, const char *path)
{
    /* Reading may block, as on a pipe, and nothing in flight should age meanwhile. */
    while (!appender_is_idle(appender))
        appender_collect(appender, true);
    size_t length = 0;
    struct error error;
    if (appender->stopped || load_file(path, &length, &error) == 0) {
        appender_add(appender, number, buffer, length);
        return;
    }
    complain("%s: not appended: %s", path, error.text);
    appender->status = worse(appender->status, EXIT_FAILED);
}

/* False if the command line names no entry. */
static bool append_arguments(struct appender *appender, const struct invocation *invocation)
{
    uint64_t number = 0;
    for (size_t i = 0; i < invocation->argument_count; i++) {
        const struct argument *argument = &invocation->arguments[i];
        if (argument->flag == NULL)
            appender_add(appender, ++number, argument->text, strlen(argument->text));
        else if (strcmp(argument->flag->name, "--file") == 0)
            append_file(appender, ++number, argument->text);
    }
    return number > 0;
}

/* A name may have colons too, so the token is behind the last. */
static void read_fence(const char *text, struct baton_append_options *options)
{
    static char name[MAX_LOCK_NAME_BYTES + 1];
    const char *colon = strrchr(text, ':');
    if (colon == NULL || colon == text || (size_t)(colon - text) >= sizeof name)
        exit_usage("--if-lock takes NAME:TOKEN, with a name of 1 to %d bytes", MAX_LOCK_NAME_BYTES);
    options->if_token = (int64_t)read_number("--if-lock: the token", colon + 1, 1, INT64_MAX);
    options->if_lock = memcpy(name, text, (size_t)(colon - text));
}

static void read_options(const struct invocation *invocation, struct baton_append_options *options)
{
    *options = (struct baton_append_options){.size = sizeof *options, .flags = BATON_APPEND_MORE};
    if (flag_given(invocation, "--sync"))
        options->flags |= BATON_APPEND_SYNC;
    if (flag_given(invocation, "--if-last"))
        options->flags |= BATON_APPEND_IF_LAST;
    options->if_epoch = flag_number(invocation, "--if-epoch", 1, UINT64_MAX, 0);
    options->if_last = flag_number(invocation, "--if-last", 0, UINT64_MAX, 0);
    if (flag_given(invocation, "--if-lock"))
        read_fence(flag_text(invocation, "--if-lock"), options);
}

static enum exit_status run_append(const struct invocation *invocation)
{
    struct appender appender = {
        .atomic = flag_given(invocation, "--atomic"),
        .json = invocation->json,
        .noun = "argument",
    };
    read_options(invocation, &appender.options);
    appender.client = open_client(invocation);
    if (!append_arguments(&appender, invocation)) {
        appender.noun = "line";
        append_lines(&appender);
    }
    enum exit_status status = appender_finish(&appender);
    baton_close(appender.client);
    return status;
}

const struct command append_command = {
    .name = "append",
    .operands = "[TEXT...]",
    .operand_count = ANY_NUMBER,
    .summary = "append entries, and print their indexes",
    .details = "Appends an entry for each TEXT and each file, in order, or else for each line of\n"
               "standard input. Prints each index once it is committed. An entry over 1 MiB is\n"
               "refused and the rest go on; after any other failure nothing more is sent.\n"
               "Put -- before a TEXT that starts with a dash.",
    .flags =
        (const struct flag[]){
            {"--file", "F", "append all of F as one entry (- is standard input); may be repeated"},
            {"--sync", NULL, "wait until a majority has each entry on disk"},
            {"--if-epoch", "E", "append only while the epoch is E"},
            {"--if-last", "I", "append only right behind index I, with no other entry in between"},
            {"--if-lock", "NAME:TOKEN", "append only while that token holds the lock"},
            {"--atomic", NULL, "append all the entries (1 MiB in all) or none"},
            {0},
        },
    .run = run_append,
};
