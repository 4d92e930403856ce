/* The public calls that build a transaction, straight into the form in which it is sent. */
#include "client/keys/txn.h"

#include <stdlib.h>

#define NO_STEP (-1)

_Static_assert((int)BATON_EQUAL == KV_EQUAL && (int)BATON_GREATER == KV_GREATER &&
                   (int)BATON_LESS == KV_LESS && (int)BATON_NOT_EQUAL == KV_NOT_EQUAL,
               "relations pass through unchanged");

static const struct baton_item nothing;
static const struct baton_kv_options no_options;

static bool is_sound(const struct baton_txn *txn)
{
    return txn != NULL && txn->mistake.code == KV_OK && !txn->lacks_memory;
}

/* Both give whether all is still well. */
static bool note(struct baton_txn *txn, struct mistake mistake)
{
    if (txn->mistake.code == KV_OK)
        txn->mistake = mistake;
    return is_sound(txn);
}

static bool note_code(struct baton_txn *txn, enum kv_code code)
{
    return note(txn, (struct mistake){code, NULL});
}

static void *grow(struct baton_txn *txn, void *memory, size_t bytes)
{
    void *grown = realloc(memory, bytes);
    txn->lacks_memory |= grown == NULL;
    return grown != NULL ? grown : memory;
}

static bool make_room(struct baton_txn *txn, size_t bytes)
{
    struct kv_encoder *command = &txn->command;
    if (command->capacity - command->length < bytes) {
        size_t capacity = max_u64(2 * command->capacity, command->length + bytes);
        command->bytes = grow(txn, command->bytes, capacity);
        command->capacity = txn->lacks_memory ? command->capacity : capacity;
    }
    if (txn->step_count == txn->step_capacity) {
        uint32_t capacity = 2 * txn->step_capacity + 4;
        txn->steps = grow(txn, txn->steps, capacity * sizeof *txn->steps);
        txn->step_capacity = txn->lacks_memory ? txn->step_capacity : capacity;
    }
    return !txn->lacks_memory;
}

/* Counts one more op in the innermost transaction. */
static bool enlist(struct baton_txn *txn, enum kv_op_kind kind)
{
    struct txn_level *level = &txn->levels[txn->depth - 1];
    if (kind == KV_OP_COMPARE && level->list != IN_COMPARISONS)
        return note(txn, mistake_of("a transaction's comparisons must come before its steps"));
    if (kind != KV_OP_COMPARE && level->list == IN_COMPARISONS)
        level->list = IN_SUCCESSES;
    struct kv_op *op = (void *)(txn->command.bytes + level->offset);
    uint16_t *count = level->list == IN_COMPARISONS ? &op->txn.comparisons
                      : level->list == IN_SUCCESSES ? &op->txn.successes
                                                    : &op->txn.failures;
    if (++*count > KV_MAX_BRANCH_OPS || txn->step_count == KV_MAX_OPS)
        return note_code(txn, KV_TOO_MANY_OPS);
    return true;
}

/* An op that has its place, and only remains to be written. */
struct addition {
    struct baton_kv_options options;
    struct kv_bounds bounds;
    int number;
};

static int add_step(struct baton_txn *txn, const struct baton_kv_options *options)
{
    txn->steps[txn->step_count] = (struct step){.options = *options};
    txn->wants_details |= (options->flags & BATON_KV_PREVIOUS) != 0;
    return (int)txn->step_count++;
}

static bool admit(struct baton_txn *txn, enum kv_op_kind kind, struct baton_item key,
                  struct baton_item value, const struct baton_kv_options *options, uint64_t takes,
                  struct addition *added)
{
    if (!is_sound(txn) ||
        !note(txn, keys_take_arguments(key, value, options, takes, &added->options)))
        return false;
    /* A prefix's end is worked out behind where the op will lie. */
    size_t most = sizeof(struct kv_op) +
                  align8(2 * (key.length + 1) + added->options.end.length + value.length);
    if (!make_room(txn, most + key.length) || !enlist(txn, kind))
        return false;
    uint8_t *room = txn->command.bytes + txn->command.length + most;
    added->bounds = keys_bounds(key, &added->options, room);
    txn->data_bytes += added->bounds.key.length + added->bounds.end.length + value.length;
    if (txn->data_bytes > KV_MAX_DATA_BYTES)
        return note_code(txn, KV_TOO_LARGE);
    added->number = add_step(txn, &added->options);
    return true;
}

static int open_level(struct baton_txn *txn)
{
    txn->levels[txn->depth++] = (struct txn_level){.offset = txn->command.length};
    kv_encode_txn(&txn->command, 0, 0, 0);
    return add_step(txn, &no_options);
}

static void drop_steps(struct baton_txn *txn)
{
    while (txn->step_count > 0)
        found_free(&txn->steps[--txn->step_count].found);
}

void baton_txn_clear(struct baton_txn *txn)
{
    if (txn == NULL)
        return;
    drop_steps(txn);
    *txn = (struct baton_txn){
        .command = kv_encoder_of(txn->command.bytes, txn->command.capacity),
        .steps = txn->steps,
        .step_capacity = txn->step_capacity,
    };
    if (!make_room(txn, sizeof(struct kv_command) + sizeof(struct kv_op)))
        return;
    txn->command = kv_encode_change(txn->command.bytes, txn->command.capacity);
    open_level(txn);
}

struct baton_txn *baton_txn_new(void)
{
    struct baton_txn *txn = calloc(1, sizeof *txn);
    baton_txn_clear(txn);
    return txn;
}

void baton_txn_free(struct baton_txn *txn)
{
    if (txn == NULL)
        return;
    drop_steps(txn);
    free(txn->steps);
    free(txn->command.bytes);
    free(txn);
}

static void add_comparison(struct baton_txn *txn, struct baton_item key, enum kv_target target,
                           enum baton_relation relation, int64_t number, struct baton_item value,
                           const struct baton_kv_options *options)
{
    struct addition added;
    if (txn != NULL && (unsigned)relation > BATON_NOT_EQUAL)
        note(txn, mistake_of("a comparison's relation is no baton_relation"));
    if (admit(txn, KV_OP_COMPARE, key, value, options, FOR_BOUNDS, &added))
        kv_encode_compare(&txn->command, added.bounds, target, (enum kv_relation)relation, number,
                          span_of(value));
}

void baton_txn_if(struct baton_txn *txn, struct baton_item key, enum baton_kv_field field,
                  enum baton_relation relation, int64_t number,
                  const struct baton_kv_options *options)
{
    static const enum kv_target targets[] = {
        [BATON_KV_VERSION] = KV_VERSION,
        [BATON_KV_CREATED] = KV_CREATED,
        [BATON_KV_MODIFIED] = KV_MODIFIED,
        [BATON_KV_LEASE] = KV_LEASE,
    };
    if (field != BATON_KV_KEY && field != BATON_KV_VALUE && (unsigned)field <= BATON_KV_LEASE)
        add_comparison(txn, key, targets[field], relation, number, nothing, options);
    else if (txn != NULL)
        note(txn, mistake_of("baton_txn_if() compares a version, a revision or a lease"));
}

void baton_txn_if_value(struct baton_txn *txn, struct baton_item key, enum baton_relation relation,
                        struct baton_item value, const struct baton_kv_options *options)
{
    add_comparison(txn, key, KV_VALUE, relation, 0, value, options);
}

int baton_txn_put(struct baton_txn *txn, struct baton_item key, struct baton_item value,
                  const struct baton_kv_options *options)
{
    struct addition added;
    if (!admit(txn, KV_OP_PUT, key, value, options, FOR_PUT | BATON_KV_PREVIOUS, &added))
        return NO_STEP;
    kv_encode_put(&txn->command, span_of(key), span_of(value), added.options.lease,
                  keys_put_flags(&added.options));
    txn->writes = true;
    return added.number;
}

int baton_txn_delete(struct baton_txn *txn, struct baton_item key,
                     const struct baton_kv_options *options)
{
    struct addition added;
    if (!admit(txn, KV_OP_DELETE, key, nothing, options, FOR_BOUNDS | BATON_KV_PREVIOUS, &added))
        return NO_STEP;
    kv_encode_delete(&txn->command, added.bounds);
    txn->writes = true;
    txn->wants_details |= ++txn->deletes > 1; /* the outcome has only their sum */
    return added.number;
}

int baton_txn_get(struct baton_txn *txn, struct baton_item key,
                  const struct baton_kv_options *options)
{
    struct addition added;
    if (!admit(txn, KV_OP_RANGE, key, nothing, options, FOR_RANGE, &added))
        return NO_STEP;
    kv_encode_range(&txn->command, added.bounds, added.options.revision);
    txn->wants_details = true;
    return added.number;
}

void baton_txn_else(struct baton_txn *txn)
{
    if (!is_sound(txn))
        return;
    struct txn_level *level = &txn->levels[txn->depth - 1];
    if (level->list == IN_FAILURES)
        note(txn, mistake_of("baton_txn_else() was called twice for one transaction"));
    level->list = IN_FAILURES;
}

int baton_txn_begin(struct baton_txn *txn)
{
    if (is_sound(txn) && txn->depth == KV_MAX_DEPTH)
        note_code(txn, KV_TOO_MANY_OPS);
    if (!is_sound(txn) || !make_room(txn, sizeof(struct kv_op)) || !enlist(txn, KV_OP_TXN))
        return NO_STEP;
    txn->wants_details = true;
    return open_level(txn);
}

void baton_txn_end(struct baton_txn *txn)
{
    if (!is_sound(txn))
        return;
    if (txn->depth == 1)
        note(txn, mistake_of("baton_txn_end() has no baton_txn_begin()"));
    else
        txn->depth--;
}
