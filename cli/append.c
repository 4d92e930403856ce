/* baton append */
#include <errno.h>
#include <inttypes.h>
#include <poll.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

#include "cli/arguments.h"
#include "cli/feeder.h"
#include "cli/output.h"

#define CHUNK_BYTES 65536

/* Room for the longest entry that is allowed, and for enough more to see that one is longer. */
static char buffer[BATON_MAX_ENTRY_BYTES + CHUNK_BYTES];

struct lines {
    uint64_t number; /* of the line at the start of the buffer */
    size_t length;   /* of its part that is in the buffer */
    bool oversized;  /* it has been refused, and the rest of it is being skipped */
};

static void refuse_line(struct feeder *feeder, struct lines *lines)
{
    if (!lines->oversized)
        complain("line %" PRIu64 ": not appended: it is over the limit of %d bytes", lines->number,
                 BATON_MAX_ENTRY_BYTES);
    lines->oversized = true;
    feeder->status = worse(feeder->status, EXIT_FAILED);
}

static void take_line(struct feeder *feeder, struct lines *lines, const char *line, size_t length)
{
    if (lines->oversized || length > BATON_MAX_ENTRY_BYTES)
        refuse_line(feeder, lines);
    else
        feeder_add(feeder, lines->number, line, length);
    lines->number++;
    lines->oversized = false;
}

/* Takes the lines that `added` new bytes complete, and moves the rest to the buffer's start. */
static void take_lines(struct feeder *feeder, struct lines *lines, size_t added)
{
    const char *line = buffer;
    const char *unsearched = buffer + lines->length;
    const char *end = unsearched + added;
    const char *newline;
    while ((newline = memchr(unsearched, '\n', (size_t)(end - unsearched))) != NULL) {
        take_line(feeder, lines, line, (size_t)(newline - line));
        line = unsearched = newline + 1;
    }
    lines->length = (size_t)(end - line);
    if (lines->length > BATON_MAX_ENTRY_BYTES) {
        refuse_line(feeder, lines);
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
static void feed_lines(struct feeder *feeder)
{
    struct lines lines = {.number = 1};
    while (!feeder->stopped) {
        if (!input_is_ready(feeder_is_idle(feeder) ? -1 : 0)) {
            feeder_collect(feeder, true);
            continue;
        }
        ssize_t added = read(STDIN_FILENO, buffer + lines.length, CHUNK_BYTES);
        if (added > 0) {
            take_lines(feeder, &lines, (size_t)added);
            feeder_collect(feeder, false);
        } else if (added == 0) {
            if (lines.length > 0)
                take_line(feeder, &lines, buffer, lines.length);
            return;
        } else if (errno != EINTR && errno != EAGAIN) {
            complain("cannot read standard input: %s", strerror(errno));
            feeder->status = worse(feeder->status, EXIT_FAILED);
            return;
        }
    }
    feeder->left_some = true;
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

static void feed_file(struct feeder *feeder, uint64_t number, const char *path)
{
    /* Reading may block, as on a pipe, and nothing in flight should age meanwhile. */
    while (!feeder_is_idle(feeder))
        feeder_collect(feeder, true);
    size_t length = 0;
    struct error error;
    if (feeder->stopped || load_file(path, &length, &error) == 0) {
        feeder_add(feeder, number, buffer, length);
        return;
    }
    complain("%s: not appended: %s", path, error.text);
    feeder->status = worse(feeder->status, EXIT_FAILED);
}

/* False if the command line names no entry. */
static bool feed_arguments(struct feeder *feeder, const struct invocation *invocation)
{
    uint64_t number = 0;
    for (size_t i = 0; i < invocation->argument_count; i++) {
        const struct argument *argument = &invocation->arguments[i];
        if (argument->flag == NULL)
            feeder_add(feeder, ++number, argument->text, strlen(argument->text));
        else if (strcmp(argument->flag->name, "--file") == 0)
            feed_file(feeder, ++number, argument->text);
    }
    return number > 0;
}

static bool read_options(const struct invocation *invocation, struct baton_append_options *options)
{
    *options = (struct baton_append_options){.size = sizeof *options, .flags = BATON_APPEND_MORE};
    if (flag_text(invocation, "--sync") != NULL)
        options->flags |= BATON_APPEND_SYNC;
    if (flag_text(invocation, "--if-last") != NULL)
        options->flags |= BATON_APPEND_IF_LAST;
    return flag_number(invocation, "--if-epoch", 1, UINT64_MAX, &options->if_epoch) &&
           flag_number(invocation, "--if-last", 0, UINT64_MAX, &options->if_last);
}

static enum exit_status run_append(const struct invocation *invocation)
{
    struct feeder feeder = {
        .atomic = flag_text(invocation, "--atomic") != NULL,
        .json = invocation->json,
        .noun = "argument",
    };
    if (!read_options(invocation, &feeder.options))
        return EXIT_USAGE;
    enum exit_status status = open_client(invocation, &feeder.client);
    if (status != EXIT_DONE)
        return status;
    if (!feed_arguments(&feeder, invocation)) {
        feeder.noun = "line";
        feed_lines(&feeder);
    }
    status = feeder_finish(&feeder);
    baton_close(feeder.client);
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
            {"--atomic", NULL, "append all the entries (1 MiB in all) or none"},
            {0},
        },
    .run = run_append,
};
