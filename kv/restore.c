/* Reads a snapshot. It refuses whatever would break a rule that the other files count on. */
#include "kv/saved.h"
#include "kv/state.h"

#define MAX_PART_BYTES (sizeof(struct saved_version) + KV_MAX_DATA_BYTES)

/* Far above any real one, and far enough from overflow. */
#define MAX_SAVED_REVISION (MAX_JUMP_REVISION + MAX_JUMP_REVISION / 2)

_Static_assert(sizeof(struct saved_producer) + (MAX_OLDER_RUNS + 1) * sizeof(struct outcome_run) <=
                   MAX_PART_BYTES,
               "a producer's part must be readable");

struct restoring {
    bool has_failed;
    uint32_t format;
    uint32_t last_kind;
    struct saved_part part;
    size_t filled; /* of the part's head, and then of its bytes */
    uint8_t *body;
    size_t capacity;
    int64_t last_revision; /* of the events so far */
    uint64_t orphans;      /* keys whose newest version so far names a lease that is gone */
};

static bool take_start(struct kv *kv, const struct saved_start *start, uint64_t now_ns)
{
    if (start->magic != SAVED_MAGIC || start->format < 1 || start->format > SAVED_FORMAT ||
        start->jumped < 0 || start->jumped > start->compacted ||
        start->compacted > MAX_SAVED_REVISION)
        return false;
    kv->restoring->format = start->format;
    kv->working.compacted = kv->compaction.floor = start->compacted;
    kv->working.jumped = start->jumped;
    kv->era = start->era;
    kv->clock = (struct lease_clock){start->clock_ns, now_ns};
    kv->stamps = start->stamps;
    kv->outcomes.forgotten = start->forgotten;
    kv->compaction.is_left_to_client = start->is_left_to_client != 0;
    return true;
}

static bool take_producer(struct kv *kv, const uint8_t *body, size_t length)
{
    struct saved_producer saved = {0};
    size_t head =
        kv->restoring->format == 1 ? offsetof(struct saved_producer, owner) : sizeof saved;
    if (length < head || (length - head) % sizeof(struct outcome_run) != 0)
        return false;
    memcpy(&saved, body, head);
    return saved.owner <= UINT8_MAX &&
           kv_outcomes_restore(&kv->outcomes, saved.producer, (uint8_t)saved.owner, saved.position,
                               (const struct outcome_run *)(body + head),
                               (length - head) / sizeof(struct outcome_run));
}

/* It is not scheduled. A leader's first KV_CLOCK sees to that. */
static bool take_lease(struct kv *kv, const struct lease_terms *terms)
{
    if (terms->id == 0 || terms->ttl_ns < KV_MIN_TTL_NS || terms->ttl_ns > KV_MAX_TTL_NS ||
        kv_lease_find(&kv->leases, terms->id))
        return false;
    kv_lease_add(&kv->leases, *terms);
    return true;
}

static bool is_well_formed(const struct saved_version *saved, size_t rest)
{
    if (saved->key_length == 0 || saved->key_length > min_u64(rest, KV_MAX_KEY_BYTES) ||
        saved->op >= KV_MAX_OPS || saved->revision < 2 || saved->revision > MAX_SAVED_REVISION)
        return false;
    if (saved->number == 0)
        return saved->created == 0 && saved->lease == 0 && rest == saved->key_length;
    return saved->number > 0 && saved->number <= saved->revision && saved->created > 0 &&
           saved->created <= saved->revision;
}

static bool may_follow(const struct version *older, const struct saved_version *saved,
                       int64_t compacted)
{
    if (saved->revision <= compacted)
        return !older && (saved->number != 0 || saved->revision == compacted);
    return (!older || older->revision < saved->revision) &&
           (saved->number != 0 || version_exists(older));
}

static bool is_orphan(const struct kv *kv, const struct version *version)
{
    return version && version->lease != 0 && !kv_lease_find(&kv->leases, version->lease);
}

static bool take_version(struct kv *kv, const struct saved_version *saved, size_t rest)
{
    struct restoring *restoring = kv->restoring;
    int64_t compacted = kv->working.compacted;
    if (!is_well_formed(saved, rest) || saved->revision < restoring->last_revision)
        return false;
    struct bytes name = {(const uint8_t *)(saved + 1), saved->key_length};
    struct key *key = kv_keys_obtain(&kv->keys, name);
    if (!may_follow(key->newest, saved, compacted)) {
        if (!key->newest)
            free(key);
        return false;
    }

    struct version fields = {.revision = saved->revision,
                             .created = saved->created,
                             .number = saved->number,
                             .lease = saved->lease,
                             .op = (uint16_t)saved->op};
    struct bytes value = {name.data + name.length, rest - name.length};
    struct version *version = kv_write(kv, key, &fields, value);
    restoring->orphans =
        restoring->orphans + is_orphan(kv, version) - is_orphan(kv, version->older);
    if (version->revision >= compacted) {
        restoring->last_revision = version->revision;
        kv_events_push(&kv->events, version);
    }
    if (version->revision == compacted) {
        kv_account_event(kv);
        kv->compaction.swept++;
    }
    return true;
}

static bool take_end(struct kv *kv, const struct saved_end *end)
{
    struct totals *totals = &kv->working;
    if (end->revision < 1 || end->revision > MAX_SAVED_REVISION ||
        end->revision < totals->compacted || end->revision < kv->restoring->last_revision ||
        end->keys != totals->keys || end->live_bytes != totals->live_bytes ||
        kv->restoring->orphans > 0)
        return false;
    totals->revision = end->revision;
    return true;
}

static bool take_part(struct kv *kv, uint64_t now_ns)
{
    const void *body = kv->restoring->body;
    size_t length = kv->restoring->part.length;
    switch (kv->restoring->part.kind) {
    case SAVED_START:
        return length == sizeof(struct saved_start) && take_start(kv, body, now_ns);
    case SAVED_PRODUCER:
        return take_producer(kv, body, length);
    case SAVED_LEASE:
        return length == sizeof(struct lease_terms) && take_lease(kv, body);
    case SAVED_VERSION:
        return length >= sizeof(struct saved_version) &&
               take_version(kv, body, length - sizeof(struct saved_version));
    case SAVED_END:
        return length == sizeof(struct saved_end) && take_end(kv, body);
    default:
        return false;
    }
}

/* The part's head has come. */
static bool begin_part(struct restoring *restoring)
{
    struct saved_part part = restoring->part;
    if (part.length == 0 || part.length > MAX_PART_BYTES || restoring->last_kind == SAVED_END ||
        part.kind < restoring->last_kind ||
        (part.kind == SAVED_START) != (restoring->last_kind == 0))
        return false;
    if (part.length > restoring->capacity) {
        free(restoring->body);
        restoring->body = or_abort(malloc(part.length));
        restoring->capacity = part.length;
    }
    return true;
}

/* Takes bytes for the part's head or for its body, whichever is next. */
static bool take_bytes(struct kv *kv, struct bytes *input, uint64_t now_ns)
{
    struct restoring *restoring = kv->restoring;
    size_t head = sizeof restoring->part;
    bool is_head = restoring->filled < head;
    size_t lacking = head + (is_head ? 0 : restoring->part.length) - restoring->filled;
    size_t length = min_u64(lacking, input->length);
    uint8_t *target = is_head ? (uint8_t *)&restoring->part + restoring->filled
                              : restoring->body + (restoring->filled - head);
    memcpy(target, input->data, length);
    *input = (struct bytes){input->data + length, input->length - length};
    restoring->filled += length;
    if (length < lacking)
        return true;
    if (is_head)
        return begin_part(restoring);
    restoring->filled = 0;
    restoring->last_kind = restoring->part.kind;
    return take_part(kv, now_ns);
}

bool kv_restore(struct kv *kv, const uint8_t *bytes, size_t length, uint64_t now_ns)
{
    if (!kv->restoring)
        kv->restoring = or_abort(calloc(1, sizeof *kv->restoring));
    struct bytes input = {bytes, length};
    while (input.length > 0 && !kv->restoring->has_failed)
        kv->restoring->has_failed = !take_bytes(kv, &input, now_ns);
    return !kv->restoring->has_failed;
}

bool kv_end_restore(struct kv *kv, uint64_t now_ns)
{
    const struct restoring *restoring = kv->restoring;
    if (!restoring || restoring->has_failed || restoring->last_kind != SAVED_END ||
        restoring->filled > 0)
        return false;
    kv_drop_restoring(kv);
    kv->compaction.client_seen_ns = now_ns;
    publish(kv);
    return true;
}

void kv_drop_restoring(struct kv *kv)
{
    if (kv->restoring)
        free(kv->restoring->body);
    free(kv->restoring);
    kv->restoring = NULL;
}
