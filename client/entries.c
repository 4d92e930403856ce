#include "client/entries.h"

#include <stdlib.h>

_Static_assert(BATON_MAX_BATCH_ENTRIES == MAX_BATCH_ENTRIES, "the public limit is the real one");
_Static_assert(BATON_ENTRY_FIELDS == ENTRY_FIELDS, "an entry's flags pass through unchanged");

enum baton_code entries_pack(struct baton *client, const struct baton_item *items, size_t count,
                             uint32_t *length)
{
    if (items == NULL || count == 0)
        return handle_fail(client, BATON_INVALID, "a batch needs at least one entry");
    if (count > MAX_BATCH_ENTRIES)
        return handle_fail(client, BATON_TOO_LARGE, "a batch of %zu entries, and the limit is %d",
                           count, MAX_BATCH_ENTRIES);
    if (client->batch == NULL)
        client->batch = malloc(MAX_ENTRY_BYTES);
    if (client->batch == NULL)
        return handle_fail(client, BATON_NO_RESOURCES, "no room to put a batch together");

    size_t used = 0;
    for (size_t i = 0; i < count; i++) {
        struct baton_item item = items[i];
        struct batch_item header = {.length = (uint32_t)item.length};
        size_t bytes = sizeof header + align8(item.length);
        if (item.length > MAX_ENTRY_BYTES || used + bytes > MAX_ENTRY_BYTES)
            return handle_fail(client, BATON_TOO_LARGE,
                               "the batch passes the limit of %d bytes at entry %zu of %zu",
                               BATON_MAX_ENTRY_BYTES, i + 1, count);
        if (item.data == NULL && item.length > 0)
            return handle_fail(client, BATON_INVALID, "the data of the batch's entry %zu is NULL",
                               i + 1);
        uint8_t *place = client->batch + used;
        memset(place + bytes - sizeof(uint64_t), 0, sizeof(uint64_t));
        memcpy(place, &header, sizeof header);
        slice_copy(place + sizeof header, slice_of(item.data, item.length));
        used += bytes;
    }
    *length = (uint32_t)used;
    return BATON_OK;
}

static bool take_string(const struct baton_entry *entry, size_t *at, struct baton_item *string)
{
    const uint8_t *bytes = entry->data;
    uint32_t length;
    if (entry->length - *at < sizeof length)
        return false;
    memcpy(&length, bytes + *at, sizeof length);
    *at += sizeof length;
    if (entry->length - *at < length)
        return false;
    *string = (struct baton_item){bytes + *at, length};
    *at += length;
    return true;
}

enum baton_code baton_entry_field(const struct baton_entry *entry, size_t *cursor,
                                  struct baton_item *name, struct baton_item *value)
{
    if (entry == NULL || cursor == NULL || name == NULL || value == NULL)
        return BATON_INVALID;
    size_t at = *cursor;
    if ((entry->flags & BATON_ENTRY_FIELDS) == 0) {
        if (at > 0)
            return BATON_END;
        *name = (struct baton_item){"data", strlen("data")};
        *value = (struct baton_item){entry->data, entry->length};
        *cursor = 1;
        return BATON_OK;
    }
    if (at >= entry->length)
        return BATON_END;
    if (!take_string(entry, &at, name) || !take_string(entry, &at, value))
        return BATON_INVALID;
    *cursor = at;
    return BATON_OK;
}
