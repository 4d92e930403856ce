#include "session/entries.h"

static const uint8_t *take_bytes(struct entries *entries, size_t header_bytes, size_t length)
{
    const uint8_t *bytes = entries->next + header_bytes;
    entries->next = bytes + align8(length);
    return bytes;
}

static const uint8_t *take_from_records(struct entries *entries, struct entry_header *header)
{
    while (entries->next >= entries->batch_end) {
        struct record record;
        memcpy(&record, entries->next, sizeof record);
        *header =
            (struct entry_header){record.length, record.flags & (ENTRY_FIELDS | ENTRY_MACHINE),
                                  record.epoch, record.producer, record.sequence};
        const uint8_t *payload = take_bytes(entries, sizeof record, record.length);
        if (record.kind == RECORD_ENTRY)
            return payload;
        if (record.kind == RECORD_BATCH) {
            entries->batch = *header;
            entries->batch_end = entries->next;
            entries->next = payload;
        }
    }
    struct batch_item item;
    memcpy(&item, entries->next, sizeof item);
    *header = entries->batch;
    header->length = item.length;
    header->flags = item.flags;
    return take_bytes(entries, sizeof item, item.length);
}

struct entries entries_of(const struct query *query)
{
    struct entries entries = {.left = query->reply.count,
                              .next = query->answer,
                              .are_records = query->reply.kind == REPLY_READ_IN_RING,
                              .batch_end = query->answer};
    struct entry_header unwanted;
    for (uint64_t i = 0; entries.are_records && i < query->unwanted; i++)
        take_from_records(&entries, &unwanted);
    return entries;
}

const uint8_t *entries_take(struct entries *entries, struct entry_header *header)
{
    entries->left--;
    if (entries->are_records)
        return take_from_records(entries, header);
    memcpy(header, entries->next, sizeof *header);
    return take_bytes(entries, sizeof *header, header->length);
}
