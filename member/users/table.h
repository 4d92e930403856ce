/* This member's copy of the users: the snapshot that its committed registry names. */
#ifndef BATON_MEMBER_USERS_TABLE_H
#define BATON_MEMBER_USERS_TABLE_H

#include "member/machines/playback.h"

/* Each change gives the machine a new id, which so names one table in any log. */
#define NO_USERS_ID 0

struct users_table {
    struct context *context;
    struct playback playback;
    uint64_t id;        /* of `users` */
    uint64_t sought_id; /* of the table that the playback stands at */
    uint64_t lost_id;   /* of one that cannot be read */
    struct users users;
    uint16_t marks[MAX_USERS + 1]; /* theirs, by number */
};

enum user_standing {
    USER_IS_LISTED,
    USER_IS_GONE,
    USER_IS_UNDECIDED,
};

static inline uint64_t users_id_in(const struct registry *registry)
{
    const struct machine *machine = registry_find(registry, USERS_NAME);
    return machine != NULL ? machine->id : NO_USERS_ID;
}

/* Whether this member can tell which table is committed, if any. */
static inline bool users_are_named(const struct log *log)
{
    return log->commit.position > 0 && !log_lacks_registry(log);
}

void users_table_tend(struct users_table *table);

/* The committed users, or NULL if they have not been read. */
const struct users *users_table_loaded(const struct users_table *table);

/* Whether the committed table is damaged, and no member that is up can mend it. */
bool users_table_is_lost(const struct users_table *table);

/* On the leader: whether that user, as in struct rights, may still ask for anything. */
enum user_standing users_table_judge(const struct users_table *table, uint8_t number,
                                     uint16_t mark);

#endif
