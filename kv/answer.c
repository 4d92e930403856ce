/* Builds the bytes of an answer. */
#include "kv/search.h"

uint8_t *kv_answer_extend(struct kv_search *search, size_t length)
{
    size_t start = search->length;
    search->length += align8(length);
    if (search->length > search->capacity) {
        search->capacity = max_u64(search->length, max_u64(2 * search->capacity, 512));
        search->output = or_abort(realloc(search->output, search->capacity));
    }
    memset(search->output + start + length, 0, align8(length) - length);
    return search->output + start;
}

static struct bytes value_to_give(const struct kv_search *search, const struct version *version)
{
    return search->query.flags & KV_KEYS_ONLY ? (struct bytes){0} : version_value(version);
}

uint64_t kv_answer_item_bytes(const struct kv_search *search, const struct version *version)
{
    return sizeof(struct kv_item) +
           align8(version->key->length + value_to_give(search, version).length);
}

void kv_answer_item(struct kv_search *search, const struct version *version, uint32_t flags,
                    uint64_t *budget)
{
    struct bytes key = key_bytes(version->key);
    struct bytes value = value_to_give(search, version);
    struct kv_item item = {.key_length = (uint32_t)key.length,
                           .value_length = (uint32_t)value.length,
                           .flags = flags | (version_exists(version) ? 0 : KV_IS_DELETION),
                           .created = version->created,
                           .modified = version->revision,
                           .version = version->number,
                           .lease = version->lease};
    uint8_t *target = kv_answer_extend(search, sizeof item + key.length + value.length);
    memcpy(target, &item, sizeof item);
    bytes_copy(bytes_copy(target + sizeof item, key), value);
    search->answer.count++;
    spend(budget, key.length + value.length);
}

bool kv_answer_is_full(const struct kv *kv, const struct kv_search *search)
{
    uint32_t count = search->answer.count;
    return count > 0 && (search->length >= kv->settings.page_bytes ||
                         (search->query.limit != 0 && count >= search->query.limit));
}

void kv_answer_restart(struct kv_search *search)
{
    kv_bookmark_clear(&search->bookmark);
    search->length = sizeof search->answer;
    search->answer = (struct kv_answer){.revision = search->answer.revision};
}

enum kv_progress kv_answer_error(struct kv_search *search, enum kv_code code)
{
    kv_answer_restart(search);
    search->answer.code = (uint16_t)code;
    return KV_ANSWERED;
}
