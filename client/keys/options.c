#include "client/keys/options.h"

_Static_assert(BATON_MAX_KEY_BYTES == KV_MAX_KEY_BYTES &&
                   BATON_MAX_COMMAND_BYTES == KV_MAX_DATA_BYTES,
               "the public limits are the real ones");

static uint64_t fields_in_use(const struct baton_kv_options *options)
{
    int64_t filters =
        options->min_created | options->max_created | options->min_modified | options->max_modified;
    return (options->lease != 0 ? TAKES_LEASE : 0) | (options->end.length != 0 ? TAKES_END : 0) |
           (options->revision != 0 ? TAKES_REVISION : 0) |
           (filters != 0 || (options->limit | options->sort_by) != 0 ? TAKES_SELECTION : 0);
}

struct mistake keys_take_options(const struct baton_kv_options *given, uint64_t takes,
                                 struct baton_kv_options *options)
{
    *options = (struct baton_kv_options){0};
    if (given == NULL)
        return NO_MISTAKE;
    if (given->size == sizeof *given)
        *options = *given;
    else if (!copy_options(options, sizeof *options, given))
        return mistake_of("baton_kv_options has a bad size or field");
    if (options->flags > UINT32_MAX || (options->flags & ~takes) != 0)
        return mistake_of("baton_kv_options has a flag that this call does not take");
    if ((fields_in_use(options) & ~takes) != 0)
        return mistake_of("baton_kv_options has a field set that this call does not take");
    if ((options->revision | options->min_created | options->max_created | options->min_modified |
         options->max_modified) < 0)
        return mistake_of("a revision cannot be negative");
    if (options->sort_by > BATON_KV_LEASE)
        return mistake_of("sort_by is no baton_kv_field");
    if ((options->flags & BATON_KV_PREFIX) != 0 && options->end.length != 0)
        return mistake_of("a range has a prefix or an end, not both");
    if ((options->flags & BATON_KV_KEEP_LEASE) != 0 && options->lease != 0)
        return mistake_of("a put with BATON_KV_KEEP_LEASE takes no lease");
    return NO_MISTAKE;
}

static bool lacks_data(struct baton_item item)
{
    return item.data == NULL && item.length > 0;
}

struct mistake keys_take_arguments(struct baton_item key, struct baton_item value,
                                   const struct baton_kv_options *given, uint64_t takes,
                                   struct baton_kv_options *options)
{
    struct mistake mistake = keys_take_options(given, takes, options);
    if (mistake.code != KV_OK)
        return mistake;
    struct baton_item end = options->end;
    if (lacks_data(key) || lacks_data(value) || lacks_data(end))
        return mistake_of("the data of a key, a value or an end is NULL");
    if (key.length > KV_MAX_KEY_BYTES || end.length > KV_MAX_KEY_BYTES ||
        value.length > KV_MAX_DATA_BYTES - key.length - end.length)
        return (struct mistake){KV_TOO_LARGE, NULL};
    if (key.length == 0 && end.length == 0 && (options->flags & BATON_KV_PREFIX) == 0)
        return (struct mistake){KV_EMPTY_KEY, NULL};
    if ((options->flags & BATON_KV_KEEP_VALUE) != 0 && value.length != 0)
        return mistake_of("a put with BATON_KV_KEEP_VALUE takes no value");
    return NO_MISTAKE;
}

struct kv_bounds keys_bounds(struct baton_item key, const struct baton_kv_options *options,
                             uint8_t *room)
{
    static const struct kv_span lowest_key = {"", 1};
    if ((options->flags & BATON_KV_PREFIX) != 0)
        return kv_prefix_bounds(span_of(key), room);
    return (struct kv_bounds){key.length > 0 ? span_of(key) : lowest_key, span_of(options->end)};
}
