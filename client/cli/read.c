/* baton read */
#include <inttypes.h>
#include <stdio.h>

#include "client/cli/arguments.h"
#include "client/cli/output.h"
#include "common/clock.h"

#define OUTPUT_CHECK_NS (100 * MILLISECOND)

static json_t *base64_string(const uint8_t *bytes, size_t length)
{
    static const char digits[] = "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789+/";
    static char text[(BATON_MAX_ENTRY_BYTES + 2) / 3 * 4];
    size_t used = 0;
    for (size_t at = 0; at < length; at += 3) {
        size_t have = length - at < 3 ? length - at : 3;
        uint32_t group = 0;
        for (size_t i = 0; i < have; i++)
            group |= (uint32_t)bytes[at + i] << (16 - 8 * i);
        for (size_t i = 0; i < 4; i++)
            text[used++] = (char)(i <= have ? digits[(group >> (18 - 6 * i)) & 63] : '=');
    }
    return json_stringn_nocheck(text, used);
}

static json_t *entry_json(const struct baton_entry *entry)
{
    /* As a string, since many JSON readers would round a 64-bit number. */
    char producer[17];
    (void)snprintf(producer, sizeof producer, "%016" PRIx64, entry->producer);
    json_t *text = json_stringn(entry->data, entry->length); /* NULL unless it is UTF-8 */
    return json_pack("{sI sI ss sI so}", "index", (json_int_t)entry->index, "epoch",
                     (json_int_t)entry->epoch, "producer", producer, "sequence",
                     (json_int_t)entry->sequence, text != NULL ? "data" : "data_base64",
                     text != NULL ? text : base64_string(entry->data, entry->length));
}

static void print_entry(const struct baton_entry *entry, bool json)
{
    if (json) {
        print_json(entry_json(entry));
        return;
    }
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
        print_entry(entry, json);
    }
    return BATON_END;
}

static enum exit_status run_read(const struct invocation *invocation)
{
    struct baton_read_options options = BATON_READ_OPTIONS_INIT;
    uint64_t count = UINT64_MAX;
    if (!flag_number(invocation, "--from", 1, UINT64_MAX, &options.from) ||
        !flag_number(invocation, "--count", 0, UINT64_MAX, &count))
        return EXIT_USAGE;
    if (flag_text(invocation, "--follow") != NULL)
        options.flags |= BATON_READ_FOLLOW;
    if (flag_text(invocation, "--stale") != NULL)
        options.flags |= BATON_READ_STALE;

    struct baton_reader *reader;
    enum baton_code code = baton_reader_open(&invocation->options, &options, &reader);
    if (code == BATON_OK)
        code = copy_entries(reader, count, invocation->json);
    enum exit_status status =
        code == BATON_END ? EXIT_DONE : report_failure(code, baton_reader_message(reader));
    baton_reader_close(reader);
    return status;
}

const struct command read_command = {
    .name = "read",
    .operands = "",
    .summary = "print entries",
    .details = "Prints committed entries, each followed by a newline. They include every entry\n"
               "that was acknowledged before the command started. With --json a payload is\n"
               "`data` if it is UTF-8, and otherwise `data_base64`.",
    .flags =
        (const struct flag[]){
            {"--from", "I", "start at index I (default: the oldest that is kept)"},
            {"--count", "K", "stop after K entries"},
            {"--follow", NULL, "wait for new entries at the end"},
            {"--stale", NULL, "read a member's own copy, which may lag, without a majority"},
            {0},
        },
    .run = run_read,
};
