#include "cli/backup/contents.h"

#include <inttypes.h>

#include "common/base/text.h"

void contents_note(struct registry *registry, struct cursor records)
{
    for (; cursor_load(&records); cursor_advance(&records)) {
        size_t length = records.record.length;
        size_t start = sizeof(uint64_t); /* it follows the trim's index */
        if (records.record.kind == RECORD_TRIM && length > start &&
            !registry_decode(registry, slice_part(cursor_payload(&records), start, length - start)))
            registry->count = 0;
    }
}

static bool has_keys(const struct registry *registry)
{
    return registry_find(registry, KEY_STORE_NAME) != NULL;
}

static bool has_users(const struct registry *registry)
{
    return registry_find(registry, USERS_NAME) != NULL;
}

struct contents contents_text(const struct backup_head *head, const struct registry *registry)
{
    size_t machines = 0;
    for (size_t i = 0; i < registry->count; i++)
        machines += !machine_name_is_built_in(registry->machines[i].name);
    char others[48] = "";
    if (has_users(registry))
        text_append(others, sizeof others, "the users");
    if (has_users(registry) && (has_keys(registry) || machines > 0))
        text_append(others, sizeof others, has_keys(registry) && machines > 0 ? ", " : " and ");
    if (has_keys(registry))
        text_append(others, sizeof others, "the keys%s", machines > 0 ? " and " : "");
    if (machines > 0)
        text_append(others, sizeof others, "%zu machine%s", machines, machines > 1 ? "s" : "");

    struct contents contents = {""};
    bool has_others = others[0] != '\0';
    if (head->oldest_index <= head->end.index)
        text_append(contents.text, sizeof contents.text, "entries %" PRIu64 " to %" PRIu64 "%s%s",
                    head->oldest_index, head->end.index, has_others ? " with " : "", others);
    else
        text_append(contents.text, sizeof contents.text, "%s%sno entries (the next is %" PRIu64 ")",
                    others, has_others ? ", but " : "", head->oldest_index);
    return contents;
}

json_t *contents_json(json_t *object, const struct registry *registry)
{
    json_t *names = json_array();
    for (size_t i = 0; i < registry->count; i++) {
        if (!machine_name_is_built_in(registry->machines[i].name))
            json_array_append_new(names, json_string(registry->machines[i].name));
    }
    json_object_set_new(object, "keys", json_boolean(has_keys(registry)));
    json_object_set_new(object, "users", json_boolean(has_users(registry)));
    json_object_set_new(object, "machines", names);
    return object;
}
