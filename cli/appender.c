#include "cli/appender.h"

#include <inttypes.h>
#include <stdio.h>
#include <string.h>

#include "cli/output.h"

static struct {
    struct baton_item items[BATON_MAX_BATCH_ENTRIES];
    size_t count;
    char bytes[BATON_MAX_ENTRY_BYTES];
    size_t used;
} batch;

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

void appender_collect(struct appender *appender, bool wait)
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
    if (appender->status != EXIT_DONE || appender->stopped) {
        complain("nothing was appended");
        return EXIT_FAILED;
    }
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

void appender_add(struct appender *appender, uint64_t number, const void *data, size_t length)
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

enum exit_status appender_finish(struct appender *appender)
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
