/* baton read */
#include <inttypes.h>
#include <stdio.h>

#include "cli/output.h"
#include "common/base/clock.h"

#define OUTPUT_CHECK_NS (100 * MILLISECOND)

/* A malformed field list is shown as the bytes that it is. */
static bool has_fields(const struct baton_entry *entry)
{
    if ((entry->flags & BATON_ENTRY_FIELDS) == 0)
        return false;
    struct baton_item name;
    struct baton_item value;
    enum baton_code code = BATON_OK;
    for (size_t cursor = 0; code == BATON_OK;)
        code = baton_entry_field(entry, &cursor, &name, &value);
    return code == BATON_END;
}

static json_t *fields_json(const struct baton_entry *entry)
{
    json_t *fields = json_array();
    struct baton_item name;
    struct baton_item value;
    for (size_t cursor = 0; baton_entry_field(entry, &cursor, &name, &value) == BATON_OK;) {
        json_t *field = with_bytes(with_bytes(json_object(), "name", name), "value", value);
        if (json_array_append_new(fields, field) < 0) {
            json_decref(fields);
            return NULL;
        }
    }
    return fields;
}

static json_t *entry_json(const struct baton_entry *entry, const char *position)
{
    /* As a string, since many JSON readers would round a 64-bit number. */
    char producer[17];
    (void)snprintf(producer, sizeof producer, "%016" PRIx64, entry->producer);
    json_t *object = json_pack("{sI sI ss sI ss}", "index", (json_int_t)entry->index, "epoch",
                               (json_int_t)entry->epoch, "producer", producer, "sequence",
                               (json_int_t)entry->sequence, "position", position);
    if (has_fields(entry))
        return with_member(object, "fields", fields_json(entry));
    return with_bytes(object, "data", (struct baton_item){entry->data, entry->length});
}

static void print_fields(const struct baton_entry *entry)
{
    struct baton_item name;
    struct baton_item value;
    const char *gap = "";
    for (size_t cursor = 0; baton_entry_field(entry, &cursor, &name, &value) == BATON_OK;) {
        fputs(gap, stdout);
        fwrite(name.data, 1, name.length, stdout);
        putchar('=');
        fwrite(value.data, 1, value.length, stdout);
        gap = " ";
    }
}

static void print_entry(const struct baton_entry *entry)
{
    if (has_fields(entry))
        print_fields(entry);
    else
        fwrite(entry->data, 1, entry->length, stdout);
    putchar('\n');
}

static enum baton_code copy_entries(struct baton_reader *reader, uint64_t count, bool json)
{
    for (; count > 0 && !ferror(stdout); count--) {
        const struct baton_entry *entry;
        enum baton_code code = baton_reader_next(reader, 0, &entry);
        for (bool idle = false; code == BATON_AGAIN; idle = true) {
            if (!(idle ? output_is_wanted() : output_flush()))
                return BATON_END;
            code = baton_reader_next(reader, OUTPUT_CHECK_NS, &entry);
        }
        if (code != BATON_OK)
            return code;
        if (json)
            print_json(entry_json(entry, baton_reader_position(reader)));
        else
            print_entry(entry);
    }
    return BATON_END;
}

static enum exit_status run_read(const struct invocation *invocation)
{
    struct baton_read_options options = BATON_READ_OPTIONS_INIT;
    options.from = flag_number(invocation, "--from", 1, UINT64_MAX, options.from);
    uint64_t count = flag_number(invocation, "--count", 0, UINT64_MAX, UINT64_MAX);
    if (flag_given(invocation, "--follow"))
        options.flags |= BATON_READ_FOLLOW;
    if (flag_given(invocation, "--stale"))
        options.flags |= BATON_READ_STALE;

    struct baton_reader *reader;
    enum baton_code code = baton_reader_open(&invocation->options, &options, &reader);
    const char *after = flag_text(invocation, "--after");
    if (code == BATON_OK && after != NULL)
        code = baton_reader_resume(reader, after);
    if (code == BATON_OK)
        code = copy_entries(reader, count, invocation->json);
    enum exit_status status =
        code == BATON_END ? EXIT_DONE : report_failure(code, baton_reader_message(reader));
    baton_reader_close(reader);
    return status;
}

const struct command read_command = {
    .name = "read",
    .summary = "print entries",
    .details = "Prints committed entries, each followed by a newline. They include every entry\n"
               "that was acknowledged before the command started. With --json a payload is\n"
               "`data` if it is UTF-8, and otherwise `data_base64`. An entry that came as a Redis\n"
               "field list is shown as NAME=VALUE pairs, or as `fields`. To resume later, keep\n"
               "the last entry's `position` for --after: a recovery can give an index to another\n"
               "entry, but never a position.",
    .flags =
        (const struct flag[]){
            {"--from", "I", "start at index I (default: the oldest that is kept)"},
            {"--after", "POSITION", "resume behind that entry, or fail if it was replaced"},
            {"--count", "K", "stop after K entries"},
            {"--follow", NULL, "wait for new entries at the end"},
            {"--stale", NULL, "read a member's own copy, which may lag, without a majority"},
            {0},
        },
    .run = run_read,
};
