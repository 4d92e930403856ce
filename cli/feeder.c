#include "cli/feeder.h"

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

static void report_run(struct feeder *feeder)
{
    if (feeder->run.code == BATON_OK)
        return;
    if (feeder->run.first == feeder->run.last)
        complain("%s %" PRIu64 ": %s", feeder->noun, feeder->run.first, feeder->run.message.text);
    else
        complain("%ss %" PRIu64 " to %" PRIu64 ": %s", feeder->noun, feeder->run.first,
                 feeder->run.last, feeder->run.message.text);
    feeder->run.code = BATON_OK;
}

static void note_failure(struct feeder *feeder, uint64_t number, enum baton_code code)
{
    if (code != feeder->run.code || number != feeder->run.last + 1) {
        report_run(feeder);
        feeder->run.code = code;
        feeder->run.first = number;
        error_set(&feeder->run.message, "%s", baton_message(feeder->client));
    }
    feeder->run.last = number;
    feeder->stopped |= code != BATON_TOO_LARGE;
    feeder->status =
        worse(feeder->status, code == BATON_OUTCOME_UNKNOWN ? EXIT_UNKNOWN : EXIT_FAILED);
}

static void print_receipt(const struct feeder *feeder, const struct baton_receipt *receipt)
{
    if (feeder->json)
        print_json(json_pack("{sI sI}", "index", (json_int_t)receipt->index, "epoch",
                             (json_int_t)receipt->epoch));
    else
        printf("%" PRIu64 "\n", receipt->index);
}

void feeder_collect(struct feeder *feeder, bool wait)
{
    baton_flush(feeder->client);
    for (; !feeder_is_idle(feeder); wait = false) {
        const struct baton_receipt *receipt;
        enum baton_code code = baton_collect(feeder->client, wait ? BATON_FOREVER : 0, &receipt);
        if (code == BATON_AGAIN)
            break;
        uint64_t number = feeder->numbers[feeder->collected++ % BATON_MAX_IN_FLIGHT];
        if (code != BATON_OK) {
            note_failure(feeder, number, code);
            continue;
        }
        report_run(feeder);
        print_receipt(feeder, receipt);
    }
    /* If nobody can learn the indexes, appending more would only deepen the doubt. */
    feeder->stopped |= !output_flush();
}

static void gather(struct feeder *feeder, uint64_t number, const void *data, size_t length)
{
    if (batch.count == BATON_MAX_BATCH_ENTRIES || length > sizeof batch.bytes - batch.used) {
        complain("%s %" PRIu64 ": --atomic takes at most %d entries and %d bytes", feeder->noun,
                 number, BATON_MAX_BATCH_ENTRIES, BATON_MAX_ENTRY_BYTES);
        feeder->status = worse(feeder->status, EXIT_FAILED);
        feeder->stopped = true;
        return;
    }
    batch.items[batch.count++] =
        (struct baton_item){memcpy(batch.bytes + batch.used, data, length), length};
    batch.used += length;
}

static enum exit_status append_gathered(const struct feeder *feeder)
{
    if (feeder->status != EXIT_DONE || feeder->stopped) {
        complain("nothing was appended");
        return EXIT_FAILED;
    }
    if (batch.count == 0)
        return EXIT_DONE;
    enum baton_code code =
        baton_append_batch(feeder->client, batch.items, batch.count, &feeder->options, NULL);
    if (code != BATON_OK)
        return report_failure(code, baton_message(feeder->client));
    struct baton_receipt receipt = *baton_latest_receipt(feeder->client);
    for (size_t i = 0; i < batch.count; i++, receipt.index++)
        print_receipt(feeder, &receipt);
    return EXIT_DONE;
}

void feeder_add(struct feeder *feeder, uint64_t number, const void *data, size_t length)
{
    if (feeder->atomic && !feeder->stopped) {
        gather(feeder, number, data, length);
        return;
    }
    while (!feeder->stopped) {
        enum baton_code code = baton_submit(feeder->client, data, length, &feeder->options, NULL);
        if (code == BATON_AGAIN) {
            feeder_collect(feeder, true);
            continue;
        }
        feeder->last_number = number;
        if (code != BATON_OK) {
            note_failure(feeder, number, code);
            return;
        }
        feeder->numbers[feeder->submitted++ % BATON_MAX_IN_FLIGHT] = number;
        /* The next entry is to lie right behind this one. */
        if ((feeder->options.flags & BATON_APPEND_IF_LAST) != 0)
            feeder->options.if_last++;
        return;
    }
    feeder->left_some = true;
}

enum exit_status feeder_finish(struct feeder *feeder)
{
    if (feeder->atomic)
        return append_gathered(feeder);
    while (!feeder_is_idle(feeder))
        feeder_collect(feeder, true);
    report_run(feeder);
    if (feeder->left_some)
        complain("stopped: nothing after %s %" PRIu64 " was sent", feeder->noun,
                 feeder->last_number);
    if (feeder->status == EXIT_UNKNOWN)
        complain("see with `baton read` which entries landed before you append them again");
    return feeder->status;
}
