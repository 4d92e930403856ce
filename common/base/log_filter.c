#include "common/base/log_filter.h"

#include <inttypes.h>
#include <stdio.h>

#include "common/wire/record.h"

static const struct pace same_pace = {LOG_SAME_BURST, LOG_HOLD_NS};
static const struct pace alike_pace = {LOG_ALIKE_BURST, SECOND};

/* Elections that come without end never repeat a line, since each has its own epoch. */
static uint64_t key_without_numbers(const char *text)
{
    char words[LOG_TEXT_BYTES];
    size_t length = 0;
    for (; *text != '\0'; text++) {
        if (*text < '0' || *text > '9')
            words[length++] = *text;
    }
    return checksum_of(words, length, 1);
}

/* Gives how many lines it stood for. */
static uint64_t forget(struct log_filter *filter, uint64_t key)
{
    for (size_t i = 0; i < filter->held_count; i++) {
        struct held_line *held = &filter->held[i];
        if (held->key == key) {
            uint64_t count = held->count;
            memmove(held, held + 1, (--filter->held_count - i) * sizeof *held);
            return count;
        }
    }
    return 0;
}

static void hold(struct log_filter *filter, const struct log_entry *entry, uint64_t key,
                 uint64_t now_ns)
{
    if (filter->held_count == 0)
        filter->release_ns = now_ns + LOG_HOLD_NS;
    uint64_t count = forget(filter, key) + 1;
    if (filter->held_count == LOG_HELD_LINES)
        forget(filter, filter->held[0].key);
    filter->held[filter->held_count++] = (struct held_line){key, count, *entry};
}

bool log_filter_take(struct log_filter *filter, const struct log_entry *entry, uint64_t now_ns)
{
    if (!repeats_admit(&filter->same, same_pace, entry->key, now_ns)) {
        hold(filter, entry, entry->key, now_ns);
        return false;
    }
    uint64_t alike_key = key_without_numbers(entry->text) ^ entry->subject;
    if (!repeats_admit(&filter->alike, alike_pace, alike_key, now_ns)) {
        hold(filter, entry, alike_key, now_ns);
        return false;
    }
    char suffix[64] = "";
    uint64_t hidden = forget(filter, entry->key) + forget(filter, alike_key);
    if (hidden > 0)
        (void)snprintf(suffix, sizeof suffix, " (and %" PRIu64 " more like it)", hidden);
    filter->print(entry, suffix);
    return true;
}

void log_filter_release(struct log_filter *filter, uint64_t now_ns)
{
    for (size_t i = 0; i < filter->held_count; i++) {
        const struct held_line *held = &filter->held[i];
        char suffix[64] = " (held back)";
        if (held->count > 1)
            (void)snprintf(suffix, sizeof suffix, " (the last of %" PRIu64 " held back)",
                           held->count);
        filter->print(&held->entry, suffix);
        if (held->key == held->entry.key)
            repeats_exhaust(&filter->same, same_pace, held->key, now_ns);
    }
    filter->held_count = 0;
}
