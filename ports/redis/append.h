/* What an XADD or BATON.XADD asks for. */
#ifndef BATON_PORTS_REDIS_APPEND_H
#define BATON_PORTS_REDIS_APPEND_H

#include "common/wire/session.h"
#include "ports/redis/entry.h"
#include "ports/redis/trim_rule.h"

struct terms {
    uint64_t if_epoch; /* or zero */
    uint64_t if_last;
    uint64_t if_era; /* of that entry, or else of the one in `since` */
    bool has_if_last;
    bool has_if_era;
    bool names_id; /* `if_last` comes from an explicit id */
    bool sync;
    uint64_t producer; /* hashes of the IDMP names, or zero */
    uint64_t id;
    bool has_since;
    struct known_commit
        since; /* the client's word that it was committed before the first attempt */
    struct trim_rule trim;
};

struct append {
    struct terms terms;
    struct fields fields;
};

#define ID_TOO_SMALL_ERROR \
    "ERR The ID specified in XADD is equal or smaller than the target stream top item"

/* Gives the text of an error reply, or NULL. It does not look at the key. */
const char *append_parse(const struct words *words, struct append *append);

#endif
