#include "kv/keys.h"

#include <stddef.h>

#include "common/base/invariant.h"

/*
 * A hot key's chain can have millions of versions. Every so many of them is also in a tree, so
 * that a read in the past never walks far.
 */
#define LANDMARK_SPACING 64

struct landmark {
    RB_ENTRY(landmark) node;
    uintptr_t key;
    int64_t revision;
    const struct version *version;
};

static int compare_keys(const struct key *a, const struct key *b)
{
    return bytes_compare(key_bytes(a), key_bytes(b));
}

static int compare_landmarks(const struct landmark *a, const struct landmark *b)
{
    return a->key != b->key ? THREE_WAY(a->key, b->key) : THREE_WAY(a->revision, b->revision);
}

GENERATE_TREE(key_tree, key, node, compare_keys)
GENERATE_TREE(landmark_tree, landmark, node, compare_landmarks)

/* The first key from `name` on. RB_NFIND would need the name copied into a key. */
static struct key *seek(const struct key_tree *tree, struct bytes name)
{
    struct key *above = NULL;
    for (struct key *key = RB_ROOT(tree); key;) {
        int order = bytes_compare(name, key_bytes(key));
        if (order == 0)
            return key;
        if (order < 0)
            above = key;
        key = order < 0 ? RB_LEFT(key, node) : RB_RIGHT(key, node);
    }
    return above;
}

static struct key *find(const struct key_tree *tree, struct bytes name)
{
    struct key *key = seek(tree, name);
    return key && bytes_compare(name, key_bytes(key)) == 0 ? key : NULL;
}

struct key *kv_keys_find(const struct keys *keys, struct bytes name)
{
    struct key *key = find(&keys->live, name);
    return key ? key : find(&keys->deleted, name);
}

struct key *kv_keys_obtain(struct keys *keys, struct bytes name)
{
    struct key *key = kv_keys_find(keys, name);
    if (key)
        return key;
    key = or_abort(malloc(max_u64(sizeof *key, offsetof(struct key, bytes) + name.length)));
    key->newest = NULL;
    key->length = (uint32_t)name.length;
    key->writes = 0;
    bytes_copy(key->bytes, name);
    return key;
}

static struct key_tree *tree_for(struct keys *keys, const struct version *newest)
{
    return version_exists(newest) ? &keys->live : &keys->deleted;
}

static void add_landmark(struct keys *keys, const struct version *version)
{
    struct landmark *landmark = or_abort(malloc(sizeof *landmark));
    *landmark = (struct landmark){
        .key = (uintptr_t)version->key, .revision = version->revision, .version = version};
    const struct landmark *twin = RB_INSERT(landmark_tree, &keys->landmarks, landmark);
    assert(!twin);
}

/* The key's oldest landmark from that revision on, or NULL. */
static struct landmark *find_landmark(const struct keys *keys, const struct key *key,
                                      int64_t revision)
{
    struct landmark_tree tree = keys->landmarks;
    struct landmark wanted = {.key = (uintptr_t)key, .revision = revision};
    struct landmark *found = RB_NFIND(landmark_tree, &tree, &wanted);
    return found && found->key == wanted.key ? found : NULL;
}

struct version *kv_keys_write(struct keys *keys, struct key *key, const struct version *fields,
                              struct bytes value)
{
    struct version *version = or_abort(malloc(sizeof *version + value.length));
    *version = *fields;
    version->key = key;
    version->older = key->newest;
    version->length = (uint32_t)value.length;
    version->is_landmark = ++key->writes % LANDMARK_SPACING == 0;
    bytes_copy(version->value, value);
    key->newest = version;

    if (version->is_landmark)
        add_landmark(keys, version);
    if (!version_exists(version))
        keys->last_deletion = version->revision;
    if (version->older && version_exists(version->older) == version_exists(version))
        return version;
    if (version->older)
        RB_REMOVE(key_tree, tree_for(keys, version->older), key);
    RB_INSERT(key_tree, tree_for(keys, version), key);
    return version;
}

static void free_version(struct keys *keys, struct version *version)
{
    if (version->is_landmark) {
        struct landmark *landmark = find_landmark(keys, version->key, version->revision);
        RB_REMOVE(landmark_tree, &keys->landmarks, landmark);
        free(landmark);
    }
    free(version);
}

void kv_keys_drop_older(struct keys *keys, struct version *version)
{
    if (version->older)
        free_version(keys, version->older);
    version->older = NULL;
}

void kv_keys_drop(struct keys *keys, struct key *key)
{
    RB_REMOVE(key_tree, &keys->deleted, key);
    free_version(keys, key->newest);
    free(key);
}

static bool free_tree(struct keys *keys, struct key_tree *tree, uint64_t *budget)
{
    struct key *key = RB_MIN(key_tree, tree);
    for (; key && *budget > 0; spend(budget, 0)) {
        struct version *version = key->newest;
        key->newest = version->older;
        free_version(keys, version);
        if (key->newest)
            continue;
        struct key *next = RB_NEXT(key_tree, tree, key);
        RB_REMOVE(key_tree, tree, key);
        free(key);
        key = next;
    }
    return !key;
}

bool kv_keys_free(struct keys *keys, uint64_t *budget)
{
    return free_tree(keys, &keys->live, budget) && free_tree(keys, &keys->deleted, budget);
}

static bool is_seen(const struct version *version, struct moment moment)
{
    return version->revision < moment.revision ||
           (version->revision == moment.revision && version->op < moment.op);
}

static const struct version *version_at(const struct keys *keys, const struct key *key,
                                        struct moment moment, uint64_t *budget)
{
    const struct version *version = key->newest;
    bool has_leapt = false;
    for (; version && !is_seen(version, moment); spend(budget, 0)) {
        if (version->is_landmark && !has_leapt) {
            version = find_landmark(keys, key, moment.revision)->version;
            has_leapt = true;
        } else {
            version = version->older;
        }
    }
    return version;
}

void kv_bookmark_clear(struct bookmark *bookmark)
{
    free(bookmark->key);
    *bookmark = (struct bookmark){0};
}

static struct key *within(struct range range, struct key *key)
{
    return key && !range_ends_before(range, key_bytes(key)) ? key : NULL;
}

struct scan kv_scan_open(const struct keys *keys, struct range range, struct moment moment,
                         struct bookmark *bookmark)
{
    struct bytes from = bookmark->key ? (struct bytes){bookmark->key, bookmark->length} : range.key;
    struct scan scan = {keys, range, moment, bookmark, within(range, seek(&keys->live, from)),
                        NULL};
    struct version last_deletion = {.revision = keys->last_deletion, .op = UINT16_MAX};
    if (!is_seen(&last_deletion, moment))
        scan.deleted = within(range, seek(&keys->deleted, from));
    return scan;
}

/* Whichever of the two trees' keys comes first. */
static struct key **front(struct scan *scan)
{
    bool is_live = !scan->deleted || (scan->live && compare_keys(scan->live, scan->deleted) < 0);
    return is_live ? &scan->live : &scan->deleted;
}

const struct version *kv_scan_step(struct scan *scan, uint64_t *budget)
{
    while (*budget > 0) {
        struct key **next = front(scan);
        struct key *key = *next;
        if (!key)
            break;
        *next =
            scan->range.end.length > 0 ? within(scan->range, RB_NEXT(key_tree, NULL, key)) : NULL;
        spend(budget, key->length);
        const struct version *version = version_at(scan->keys, key, scan->moment, budget);
        if (version_exists(version))
            return version;
    }
    return NULL;
}

bool kv_scan_close(struct scan *scan)
{
    kv_bookmark_clear(scan->bookmark);
    const struct key *next = *front(scan);
    if (!next)
        return true;
    *scan->bookmark = (struct bookmark){or_abort(malloc(next->length)), next->length};
    bytes_copy(scan->bookmark->key, key_bytes(next));
    return false;
}
