#include "consensus/history.h"

#include <stdlib.h>

#include "common/base/invariant.h"
#include "common/base/mutation.h"

/* Followed by `span_count` spans, a members_section, and from version 3 the registries. */
struct checkpoint {
    uint32_t version;
    uint32_t span_count;
    uint64_t cluster_id;
    struct log_point commit;
    uint64_t oldest_index;
    uint64_t proposed_oldest_index;
    uint64_t proposal_end;
    uint64_t level;
    uint64_t proposed_level;
    uint64_t level_end;
};
_Static_assert(sizeof(struct checkpoint) == 88 && sizeof(struct span) == 88, "a stored format");

/* Version 1 has only the beginning of each, and what it lacks is zero. */
#define FIRST_CHECKPOINT_BYTES offsetof(struct checkpoint, level)
#define FIRST_SPAN_BYTES offsetof(struct span, stamp)

/* Followed by the two lists, encoded. */
struct members_section {
    uint64_t end;
    uint32_t settled_bytes;
    uint32_t latest_bytes;
};

void history_free(struct history *history)
{
    free(history->spans);
    registries_free(&history->registries);
    *history = (struct history){0};
}

static void add_span(struct history *history, struct span span)
{
    if (history->count == history->capacity) {
        history->capacity = history->capacity > 0 ? 2 * history->capacity : 64;
        struct span *grown = realloc(history->spans, history->capacity * sizeof span);
        if (grown == NULL)
            abort(); /* a crash is survived; a member with half a history would not be */
        history->spans = grown;
    }
    history->spans[history->count++] = span;
    history->changes++;
}

void history_restart(struct history *history, uint64_t cluster_id, struct span span,
                     uint64_t oldest_index)
{
    history->cluster_id = cluster_id;
    history->count = 0;
    history->oldest_index = history->proposed_oldest_index = oldest_index;
    history->proposal_end = history->level_end = 0;
    history->proposed_level = history->level;
    registries_free(&history->registries);
    membership_reset(&history->membership, &history->membership.settled);
    history->changes++;
    if (span.epoch != 0)
        add_span(history, span);
}

static struct span span_from(const struct history *history, struct log_point at,
                             const struct record *record, struct slice payload)
{
    struct span span = {record->epoch, at, record->sequence,
                        history_span_before(history, at.position).recovery};
    struct recovery_notice notice;
    if (slice_length(payload) == sizeof notice) {
        slice_copy(&notice, payload);
        span.recovery = (struct recovery){notice.era,
                                          record->epoch,
                                          at.position,
                                          at.index,
                                          notice.configuration_version,
                                          history_era_of(history, at.index)};
    }
    return span;
}

static void apply_empty_registry(struct history *history, uint64_t end)
{
    static const struct registry none;
    registries_apply(&history->registries, slice_of(&none, registry_bytes(&none)), end);
}

static void apply_level(struct history *history, struct slice payload, uint64_t end)
{
    uint64_t level = 0;
    slice_copy(&level, payload);
    if (level <= history->proposed_level)
        return;
    /* No machine is older than its level, which can outlive its record: so this is not cut with it.
     */
    if (history->proposed_level < MACHINES_LEVEL && level >= MACHINES_LEVEL)
        apply_empty_registry(history, 0);
    history->level = history->proposed_level;
    history->proposed_level = level;
    history->level_end = end;
    history->changes++;
}

static void apply_trim(struct history *history, struct slice payload, uint64_t end)
{
    uint64_t index = 0;
    slice_copy(&index, slice_part(payload, 0, sizeof index));
    history->oldest_index = history->proposed_oldest_index;
    history->proposed_oldest_index = max_u64(index, history->oldest_index);
    history->proposal_end = end;
    /* A recovery can take the level's own record from a leader that has it in force. */
    if (slice_length(payload) > sizeof index)
        history_raise_level(history, MACHINES_LEVEL);
    registries_apply(&history->registries,
                     slice_part(payload, sizeof index, slice_length(payload) - sizeof index), end);
    history->changes++;
}

void history_apply(struct history *history, struct log_point at, const struct record *record,
                   struct slice payload)
{
    if (record->kind == RECORD_EPOCH_START)
        add_span(history, span_from(history, at, record, payload));
    if (record->kind == RECORD_LEVEL && slice_length(payload) == sizeof(uint64_t))
        apply_level(history, payload, point_after(at, record).position);
    if (record->kind == RECORD_MEMBERS) {
        membership_apply(&history->membership, payload, point_after(at, record).position);
        history->changes++;
    }
    if (record->kind == RECORD_TRIM && slice_length(payload) >= sizeof(uint64_t))
        apply_trim(history, payload, point_after(at, record).position);
}

void history_cut(struct history *history, uint64_t position)
{
    while (history->count > 0 && history->spans[history->count - 1].start.position >= position)
        history->count--;
    if (history->proposal_end > position) {
        history->proposed_oldest_index = history->oldest_index;
        history->proposal_end = 0;
    }
    if (history->level_end > position) {
        history->proposed_level = history->level;
        history->level_end = 0;
    }
    if (!MUTATED("change-survives-cut"))
        membership_cut(&history->membership, position);
    registries_cut(&history->registries, position);
    if (history->proposed_level < MACHINES_LEVEL)
        registries_free(&history->registries);
    history->changes++;
}

void history_limit_trim(struct history *history, uint64_t next_index)
{
    history->oldest_index = min_u64(history->oldest_index, next_index);
    history->proposed_oldest_index = min_u64(history->proposed_oldest_index, next_index);
}

void history_raise_trim(struct history *history, uint64_t oldest_index)
{
    if (oldest_index <= max_u64(history->oldest_index, 1))
        return;
    history->oldest_index = oldest_index;
    history->proposed_oldest_index = max_u64(history->proposed_oldest_index, oldest_index);
    history->changes++;
}

void history_note_no_machines(struct history *history, struct log_point first)
{
    apply_empty_registry(history, first.position);
    history_raise_trim(history, first.index + 1);
}

void history_forget(struct history *history, uint64_t position)
{
    size_t gone = 0;
    while (gone + 1 < history->count && history->spans[gone + 1].start.position < position)
        gone++;
    if (gone == 0)
        return;
    history->count -= gone;
    memmove(history->spans, history->spans + gone, history->count * sizeof *history->spans);
    history->changes++;
}

struct span history_span_before(const struct history *history, uint64_t position)
{
    for (size_t i = history->count; i > 0; i--) {
        if (history->spans[i - 1].start.position < position)
            return history->spans[i - 1];
    }
    return (struct span){0};
}

size_t history_count_through(const struct history *history, uint64_t epoch)
{
    size_t count = history->count;
    while (count > 0 && history->spans[count - 1].epoch > epoch)
        count--;
    return count;
}

uint64_t history_oldest_index(const struct history *history, uint64_t commit_position)
{
    bool settled = commit_position >= history->proposal_end;
    return max_u64(settled ? history->proposed_oldest_index : history->oldest_index, 1);
}

uint64_t history_level(const struct history *history, uint64_t commit_position)
{
    bool settled = commit_position >= history->level_end;
    return max_u64(settled ? history->proposed_level : history->level, FIRST_LEVEL);
}

void history_raise_level(struct history *history, uint64_t level)
{
    if (level <= history->level)
        return;
    history->level = level;
    history->proposed_level = max_u64(history->proposed_level, level);
    history->changes++;
}

uint64_t history_era_of(const struct history *history, uint64_t index)
{
    for (size_t i = history->count; i > 0; i--) {
        const struct recovery *recovery = &history->spans[i - 1].recovery;
        if (recovery->era == 0 || recovery->index < index)
            return recovery->era;
    }
    return history->count > 0 ? history->spans[0].recovery.previous_era : 0;
}

uint64_t history_era_at(const struct history *history, uint64_t position)
{
    size_t count = history->count;
    while (count > 0 && history->spans[count - 1].start.position >= position)
        count--;
    return count > 0 ? history->spans[count - 1].recovery.era : 0;
}

static size_t encode_members(const struct membership *membership, uint8_t *bytes)
{
    struct members_section section = {.end = membership->end};
    uint8_t *lists = bytes + sizeof section;
    section.settled_bytes = (uint32_t)configuration_encode(&membership->settled, lists);
    section.latest_bytes =
        (uint32_t)configuration_encode(&membership->latest, lists + section.settled_bytes);
    memcpy(bytes, &section, sizeof section);
    return sizeof section + section.settled_bytes + section.latest_bytes;
}

/* Gives how many of the bytes they take, or zero. */
static size_t decode_members(struct membership *membership, const uint8_t *bytes, size_t length)
{
    struct members_section section;
    if (length < sizeof section)
        return 0;
    memcpy(&section, bytes, sizeof section);
    const uint8_t *lists = bytes + sizeof section;
    membership->end = section.end;
    size_t used = sizeof section + section.settled_bytes + section.latest_bytes;
    bool is_whole = length >= used &&
                    configuration_decode(&membership->settled, lists, section.settled_bytes) &&
                    configuration_decode(&membership->latest, lists + section.settled_bytes,
                                         section.latest_bytes);
    return is_whole ? used : 0;
}

/* Until the level is raised there is no registry, and the release before can read it. */
void *history_encode(const struct history *history, struct log_point commit, size_t *length)
{
    assert(history->count <= UINT32_MAX);
    struct checkpoint head = {
        .version = history->registries.count > 0 ? CHECKPOINT_VERSION : 2,
        .span_count = (uint32_t)history->count,
        .cluster_id = history->cluster_id,
        .commit = commit,
        .oldest_index = history_oldest_index(history, commit.position),
        .proposed_oldest_index = history->proposed_oldest_index,
        .proposal_end = history->proposal_end,
        .level = history_level(history, commit.position),
        .proposed_level = max_u64(history->proposed_level, FIRST_LEVEL),
        .level_end = history->level_end,
    };
    size_t span_bytes = history->count * sizeof *history->spans;
    *length = sizeof head + span_bytes;
    size_t registries_bytes = registries_encoded_bytes(&history->registries);
    uint8_t *bytes = malloc(*length + registries_bytes + sizeof(struct members_section) +
                            2 * CONFIGURATION_MAX_BYTES);
    if (bytes == NULL)
        abort(); /* as in add_span() */
    memcpy(bytes, &head, sizeof head);
    slice_copy(bytes + sizeof head, slice_of(history->spans, span_bytes));
    *length += encode_members(&history->membership, bytes + *length);
    registries_encode(&history->registries, bytes + *length);
    *length += registries_bytes;
    return bytes;
}

bool history_decode(struct history *history, struct log_point *commit, const void *bytes,
                    size_t length)
{
    struct checkpoint head = {0};
    memcpy(&head.version, bytes, min_u64(length, sizeof head.version));
    size_t head_bytes = head.version == 1 ? FIRST_CHECKPOINT_BYTES : sizeof head;
    size_t span_bytes = head.version == 1 ? FIRST_SPAN_BYTES : sizeof(struct span);
    if (length < head_bytes || head.version == 0 || head.version > CHECKPOINT_VERSION)
        return false;
    memcpy(&head, bytes, head_bytes);
    size_t members_at = head_bytes + head.span_count * span_bytes;
    struct membership membership;
    if (length < members_at)
        return false;
    const uint8_t *rest = (const uint8_t *)bytes + members_at;
    size_t members_bytes = decode_members(&membership, rest, length - members_at);
    size_t registries_bytes = length - members_at - members_bytes;
    struct registries registries = {0};
    if (members_bytes == 0 || (head.version >= 3) != (registries_bytes > 0) ||
        !registries_decode(&registries, rest + members_bytes, registries_bytes)) {
        registries_free(&registries);
        return false;
    }

    history_restart(history, head.cluster_id, (struct span){0}, head.oldest_index);
    history->proposed_oldest_index = head.proposed_oldest_index;
    history->proposal_end = head.proposal_end;
    history->level = head.level;
    history->proposed_level = head.proposed_level;
    history->level_end = head.level_end;
    history->membership = membership;
    history->registries = registries;
    for (size_t i = 0; i < head.span_count; i++) {
        struct span span = {0};
        memcpy(&span, (const uint8_t *)bytes + head_bytes + i * span_bytes, span_bytes);
        add_span(history, span);
    }
    *commit = head.commit;
    return true;
}
