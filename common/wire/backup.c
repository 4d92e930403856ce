#include "common/wire/backup.h"

#include <inttypes.h>
#include <string.h>

#define CHECKSUM_BYTES sizeof(uint64_t)
#define BODY_BYTES (sizeof(struct backup_head) - BACKUP_ENVELOPE_BYTES)

/* Leaves sums of these far from overflowing. */
#define NUMBER_LIMIT ((uint64_t)1 << 62)

static uint64_t envelope_checksum(const uint8_t *bytes, uint64_t body_bytes)
{
    return checksum_of(bytes + CHECKSUM_BYTES, BACKUP_ENVELOPE_BYTES - CHECKSUM_BYTES + body_bytes,
                       0);
}

void backup_seal(struct backup_head *head)
{
    head->length = BODY_BYTES;
    head->checksum = envelope_checksum((const uint8_t *)head, BODY_BYTES);
}

static bool in_order(struct log_point a, struct log_point b)
{
    return a.position <= b.position && a.index <= b.index;
}

static bool makes_sense(const struct backup_head *head)
{
    bool has_span = head->span_epoch != 0;
    return head->version != 0 && head->length == BODY_BYTES && head->cluster_id != 0 &&
           in_order(head->first, head->commit) && in_order(head->commit, head->end) &&
           has_span == (head->span_start.position < head->first.position) &&
           has_span == (head->first.position > 0) &&
           (head->oldest_index > head->first.index || head->level > 1) &&
           head->oldest_index <= head->commit.index + 1 && head->end.position < NUMBER_LIMIT &&
           head->end.index < NUMBER_LIMIT && head->ceiling < NUMBER_LIMIT &&
           head->producers_bytes <= BACKUP_REPLY_BYTES - sizeof *head;
}

int backup_take_head(struct backup_head *head, const uint8_t *bytes, size_t length,
                     struct error *error)
{
    *head = (struct backup_head){0};
    memcpy(head, bytes, min_u64(length, sizeof *head));
    if (head->magic != BACKUP_MAGIC)
        return error_set(error, length == 0 ? "is empty" : "is not a Baton backup");
    if (length < BACKUP_ENVELOPE_BYTES || (head->length == BODY_BYTES && length < sizeof *head))
        return error_set(error, "is truncated: it ends inside its header");
    if (head->length > length - BACKUP_ENVELOPE_BYTES ||
        head->checksum != envelope_checksum(bytes, head->length))
        return error_set(error, "is damaged: its header fails its checksum");
    if (head->version > BACKUP_VERSION)
        return error_set(error,
                         "is in backup format %" PRIu32 ", and this Baton reads only up to format "
                         "%d: run a newer Baton",
                         head->version, BACKUP_VERSION);
    if (!makes_sense(head))
        return error_set(error, "is damaged: its header contradicts itself");
    if (head->producers_bytes > length - sizeof *head)
        return error_set(error, "is truncated: it ends inside its table of producers");
    if (head->producers_checksum != checksum_of(bytes + sizeof *head, head->producers_bytes, 0))
        return error_set(error, "is damaged: its table of producers fails its checksum");
    return 0;
}
