/*
 * A lock's handle. lock.c has the caller's side, and contender.c the thread's.
 *
 * The recipe is etcd's, so that its clients and ours exclude each other: each contender has a key
 * NAME/ID under its lease, whose id that is in hexadecimal. The oldest key holds the lock, and the
 * revision that created it is the token.
 */
#ifndef BATON_CLIENT_LOCKS_LOCK_H
#define BATON_CLIENT_LOCKS_LOCK_H

#include "client/locks/keeper.h"
#include "client/locks/name.h"

enum place_in_queue {
    PLACE_OUT, /* the caller does not want it */
    PLACE_JOINING,
    PLACE_BEHIND,
    PLACE_HELD_UP, /* it is first, but a holder from before a recovery may still be at work */
    PLACE_FIRST,   /* the caller has yet to be told */
    PLACE_HOLDER,  /* it has been, and the keeper says whether that still holds */
    PLACE_REFUSED,
};

struct lock_view {
    int64_t lease;       /* shown before it is granted; or zero */
    int64_t token;       /* zero unless the caller holds the lock */
    uint64_t certain_ns; /* a clock_boot_ns() */
};

typedef void lock_listener(void *context, struct lock_view view);

/* What is the thread's alone. */
struct contender {
    int64_t token; /* zero unless its key exists */
    char key[LOCK_KEY_BYTES];
    struct lookup_terms terms;
    struct kv_query query; /* the open lookup's, or the next */
    uint64_t retry_at_ns;
    uint64_t clear_at_ns; /* when PLACE_HELD_UP is over, for this token */
    uint64_t command[(BATON_MAX_LOCK_VALUE_BYTES + 4 * KIB) / sizeof(uint64_t)];
};

struct baton_lock {
    struct keeper keeper; /* first, so that its thread can find the rest */
    char name[MAX_LOCK_NAME_BYTES + 1];
    struct contender contender;

    /* Under the keeper's mutex. */
    enum place_in_queue place;
    int64_t token;
    bool must_leave;      /* until the thread has given up its lease, whose news no longer counts */
    bool has_new_value;   /* until the thread has written it */
    enum baton_code code; /* of the latest of those two, or of a refusal */
    struct error why;     /* and its message */
    enum baton_code setback; /* the latest failure in joining, which is the keeper's trouble */
    lock_listener *listener;
    void *listener_context;
    size_t value_length;
    uint8_t value[BATON_MAX_LOCK_VALUE_BYTES];
};

/* The keeper's thread. */
void *contender_run(void *argument);

/*
 * For `baton lock`, whose helper must know the lease at all times. The listener is called at each
 * change, on either thread but never on both at once. It must not wait, or call the library.
 */
void lock_listen(struct baton_lock *lock, lock_listener *listener, void *context);

#endif
