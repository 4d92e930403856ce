#include "common/base/log_filter.h"

#include <inttypes.h>
#include <stdio.h>

#include "common/wire/record.h"

static const struct pace same_pace = {LOG_SAME_BURST, LOG_HOLD_NS};
static const struct pace alike_pace = {LOG_ALIKE_BURST, SECOND};

bool pace_admit(struct pace pace, uint64_t *paid_ns, uint64_t now_ns)
{
    if (*paid_ns > now_ns + (pace.burst - 1) * pace.interval_ns)
        return false;
    *paid_ns = max_u64(*paid_ns, now_ns) + pace.interval_ns;
    return true;
}

/* When the table is full, the key that was seen longest ago is forgotten. */
static struct repeat *find_repeat(struct repeat repeats[REPEATS_EVENTS], uint64_t key)
{
    struct repeat *oldest = repeats;
    for (struct repeat *repeat = repeats; repeat < repeats + REPEATS_EVENTS; repeat++) {
        if (repeat->key == key)
            return repeat;
        if (repeat->seen_ns < oldest->seen_ns)
            oldest = repeat;
    }
    *oldest = (struct repeat){.key = key};
    return oldest;
}

static bool admit(struct repeat *repeat, struct pace pace, uint64_t now_ns)
{
    repeat->seen_ns = now_ns;
    return pace_admit(pace, &repeat->paid_ns, now_ns);
}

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
    if (!admit(find_repeat(filter->same, entry->key), same_pace, now_ns)) {
        hold(filter, entry, entry->key, now_ns);
        return false;
    }
    uint64_t alike_key = key_without_numbers(entry->text) ^ entry->subject;
    if (!admit(find_repeat(filter->alike, alike_key), alike_pace, now_ns)) {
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
        /* It was shown without asking, so it has no line to spare. */
        if (held->key == held->entry.key)
            find_repeat(filter->same, held->key)->paid_ns =
                now_ns + same_pace.burst * same_pace.interval_ns;
    }
    filter->held_count = 0;
}
