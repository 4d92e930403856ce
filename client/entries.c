/* The public call that takes an entry apart into its fields. */
#include "client/handle.h"

_Static_assert(BATON_ENTRY_FIELDS == ENTRY_FIELDS, "an entry's flags pass through unchanged");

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
