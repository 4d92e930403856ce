#include "consensus/registries.h"

#include <stdlib.h>

#include "common/base/mutation.h"

#define VERSIONS_KEPT 8

/* Followed by the registry. */
struct stored_version {
    uint64_t end;
    uint64_t bytes;
};

void registries_free(struct registries *registries)
{
    free(registries->versions);
    *registries = (struct registries){0};
}

static void set_count(struct registries *registries, size_t count)
{
    registries->count = count;
    registries->latest_bytes = registry_bytes(registry_at(registries, UINT64_MAX));
}

static void add_version(struct registries *registries, const struct registry_version *version)
{
    registries->versions =
        reallocarray(registries->versions, registries->count + 1, sizeof *version);
    if (registries->versions == NULL)
        abort(); /* as for the rest of the history */
    registries->versions[registries->count] = *version;
    set_count(registries, registries->count + 1);
}

void registries_apply(struct registries *registries, struct slice bytes, uint64_t end)
{
    struct registry_version version = {.end = end};
    if (!registry_decode(&version.registry, bytes))
        return;
    if (registries->count == 0 ||
        memcmp(&version.registry, registry_at(registries, end), slice_length(bytes)) != 0)
        add_version(registries, &version);
}

const struct registry_version *registries_at(const struct registries *registries, uint64_t position)
{
    for (size_t i = registries->count; i > 0; i--) {
        if (registries->versions[i - 1].end <= position)
            return &registries->versions[i - 1];
    }
    return NULL;
}

const struct registry *registry_at(const struct registries *registries, uint64_t position)
{
    static const struct registry empty;
    const struct registry_version *version = registries_at(registries, position);
    return version != NULL ? &version->registry : &empty;
}

void registries_cut(struct registries *registries, uint64_t position)
{
    const struct registry_version *kept = registries_at(registries, position);
    if (!MUTATED("registry-survives-cut"))
        set_count(registries, kept != NULL ? (size_t)(kept - registries->versions) + 1 : 0);
}

static void drop_version(struct registries *registries, size_t number)
{
    struct registry_version *version = &registries->versions[number];
    memmove(version, version + 1, (--registries->count - number) * sizeof *version);
}

/* The oldest stays, so that a cut of any depth finds one whose snapshots lie before it. */
void registries_forget(struct registries *registries, uint64_t first, uint64_t durable)
{
    while (registries->count > 1 && registries->versions[1].end <= first)
        drop_version(registries, 0);
    while (registries->count > VERSIONS_KEPT && registries->versions[2].end <= durable)
        drop_version(registries, 1);
}

size_t registries_encoded_bytes(const struct registries *registries)
{
    size_t length = 0;
    for (size_t i = 0; i < registries->count; i++)
        length += sizeof(struct stored_version) + registry_bytes(&registries->versions[i].registry);
    return length;
}

void registries_encode(const struct registries *registries, uint8_t *bytes)
{
    for (size_t i = 0; i < registries->count; i++) {
        const struct registry_version *version = &registries->versions[i];
        struct stored_version head = {version->end, registry_bytes(&version->registry)};
        memcpy(bytes, &head, sizeof head);
        memcpy(bytes + sizeof head, &version->registry, head.bytes);
        bytes += sizeof head + head.bytes;
    }
}

bool registries_decode(struct registries *registries, const uint8_t *bytes, size_t length)
{
    struct stored_version head;
    for (; length >= sizeof head; length -= sizeof head + head.bytes) {
        memcpy(&head, bytes, sizeof head);
        struct registry_version version = {.end = head.end};
        if (head.bytes > length - sizeof head ||
            !registry_decode(&version.registry, slice_of(bytes + sizeof head, head.bytes)))
            return false;
        add_version(registries, &version);
        bytes += sizeof head + head.bytes;
    }
    return length == 0;
}
