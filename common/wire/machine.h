/* The machines that are registered in a log, and what each needs of it. */
#ifndef BATON_COMMON_WIRE_MACHINE_H
#define BATON_COMMON_WIRE_MACHINE_H

#include "common/wire/record.h"

#define MAX_MACHINES 17
#define MACHINE_NAME_BYTES 64 /* with its zero byte */

/* Names that begin so are Baton's own. */
#define BUILT_IN_PREFIX "baton."
#define BUILT_IN_MACHINES 3
#define KEY_STORE_NAME BUILT_IN_PREFIX "kv"
#define CARRIED_NAME BUILT_IN_PREFIX "entries" /* see member/machines/carried.h */
#define USERS_NAME BUILT_IN_PREFIX "users"

/* No other machine's snapshot may have this id, so none can pass off the users as its own. */
#define USERS_SNAPSHOT_ID UINT64_MAX

enum machine_flag {
    MACHINE_ALL_ENTRIES = 1 << 0, /* it applies every entry, and not only its own proposals */
    MACHINE_SUCCESSOR = 1 << 1,   /* a key store in place of one that was dropped */
    /* A stranded key store that stands for every machine, after a recovery has lost the registry.
     */
    MACHINE_STANDS_FOR_LOST = 1 << 2,
};

/* A snapshot is the payloads of the chunks with its id, which all lie from `from` to `end`. */
struct machine {
    uint64_t id; /* random, for as long as it is registered */
    /* It needs the entries from this one on; zero for the key store and the users. */
    uint64_t next_index;
    struct log_point from; /* and all records from here on. The key store's snapshot covers it */
    uint64_t snapshot_id;  /* zero if it has none */
    uint64_t snapshot_bytes;
    uint64_t snapshot_end;
    union {
        struct {
            uint64_t command_bytes; /* the key store's: of all its commands before `from` */
            /* That count when entries were last carried, less the snapshots replaced since. */
            uint64_t carried_at_bytes; /* it may wrap */
        };
        uint64_t first_index; /* of the carried entries, which go up to `next_index` */
    };
    uint8_t number; /* that its proposals carry; zero if it is built in */
    uint8_t flags;
    uint8_t reserved[6];
    char name[MACHINE_NAME_BYTES];
};

struct registry {
    uint32_t count;
    uint32_t last_number; /* that was given out */
    struct machine machines[MAX_MACHINES];
};

_Static_assert(sizeof(struct machine) == 152, "a stored format");

/* It is stored and sent without the unused places. */
static inline size_t registry_bytes(const struct registry *registry)
{
    return offsetof(struct registry, machines) + registry->count * sizeof(struct machine);
}

/* False unless those bytes are exactly one. */
bool registry_decode(struct registry *registry, struct slice bytes);

/* Both give NULL if there is none. */
const struct machine *registry_find(const struct registry *registry, const char *name);
const struct machine *registry_find_id(const struct registry *registry, uint64_t id);

/* Until that stand-in is dropped, no machine may start empty as if it were new. */
bool registry_was_lost(const struct registry *registry);

/* Letters, digits, and ".-_", from 1 to 63 of them. */
bool machine_name_is_valid(const char *name, size_t length);

/* False unless the untrusted bytes are such a name. */
bool machine_name_read(char name[MACHINE_NAME_BYTES], struct slice bytes);

static inline bool machine_name_is_built_in(const char *name)
{
    return strncmp(name, BUILT_IN_PREFIX, strlen(BUILT_IN_PREFIX)) == 0;
}

/* Where a log must begin at the latest: with no more than `index` entries before `position`. */
struct log_hold {
    uint64_t index;
    uint64_t position;
};

#define NO_HOLD ((struct log_hold){UINT64_MAX, UINT64_MAX})

static inline struct log_hold hold_both(struct log_hold a, struct log_hold b)
{
    return (struct log_hold){min_u64(a.index, b.index), min_u64(a.position, b.position)};
}

static inline bool hold_allows(struct log_hold hold, struct log_point first)
{
    return first.index <= hold.index && first.position <= hold.position;
}

static inline struct log_hold machine_hold(const struct machine *machine)
{
    return (struct log_hold){machine->next_index - 1, machine->from.position};
}

struct log_hold registry_hold(const struct registry *registry);

/*
 * The steps of a REQUEST_MACHINE. Each may be repeated. A refusal's value is a machine_refusal.
 *
 * One replica at a time gets the turn to save a snapshot. It lapses when the leader changes, or
 * after MACHINE_TURN_NS of silence, and then the chunks so far are never used.
 */
enum machine_step {
    /* Reply value: the commit's position, as for a barrier. Its lineage goes with it. */
    MACHINE_SYNC = 1,
    /* Payload: the name. `amount` has its flags. Reply value: a position that has it, as above. */
    MACHINE_REGISTER = 2,
    MACHINE_DROP = 3, /* payload: the name */
    /* Payload: a snapshot_order with the two ids. Succeeds if a snapshot is due, and is ours. */
    MACHINE_BEGIN = 4,
    /*
     * Payload: the next bytes, which start at offset `amount`; or none, to keep the turn. Reply
     * value: how many ns to rest before the next, which leaves the log to others.
     */
    MACHINE_CHUNK = 5,
    MACHINE_CLOSE = 6, /* payload: a snapshot_order. `amount` is the snapshot's size */
};

#define MACHINE_CHUNK_BYTES (64 * KIB) /* at most */
#define MACHINE_TURN_NS (5 * SECOND)

struct machine_body {
    uint64_t step;
    uint64_t snapshot_id; /* random */
    uint64_t amount;
};

struct snapshot_order {
    uint64_t machine_id;
    uint64_t next_index; /* the first entry that the snapshot does not cover */
    uint64_t era;        /* of the lineage in which the replica has read the entries before it */
};

/* Also for requests to the key store. */
enum machine_refusal {
    MACHINE_OLD_LEVEL = 32, /* a member runs an earlier release, or is down since the upgrade */
    MACHINE_UNKNOWN = 33,
    MACHINE_TOO_MANY = 34,
    MACHINE_OTHER_FLAGS = 35, /* than it was registered with */
    MACHINE_BUILT_IN = 36,
    MACHINE_NOT_DUE = 37,
    MACHINE_NOT_YOUR_TURN = 38,
    MACHINE_STRANDED = 39, /* a recovery took a log that lacks its snapshot */
    MACHINE_ALL_LOST = 40, /* or one that lacks the registry itself */
};

/* The answer to a LOOKUP_MACHINES. */
struct machines_report {
    struct log_point first; /* of this member's log */
    struct log_point commit;
    uint64_t oldest_index;
    struct registry registry;
};

#endif
