/* What an XADD or BATON.XADD asks for. */
#ifndef BATON_PORTS_REDIS_APPEND_H
#define BATON_PORTS_REDIS_APPEND_H

#include "common/wire/session.h"
#include "ports/redis/entry.h"
#include "ports/redis/trim_rule.h"

struct append_options {
    struct request request; /* all but its length. An opaque id is the hashes of the IDMP names */
    bool names_id;          /* `if_last` comes from an explicit id */
    bool has_since;         /* the date is the client's word */
    struct trim_rule trim;
};

struct append {
    struct append_options options;
    struct fields fields;
};

static inline bool append_has(const struct append_options *options, enum request_flag flag)
{
    return (options->request.flags & flag) != 0;
}

#define ID_TOO_SMALL_ERROR \
    "ERR The ID specified in XADD is equal or smaller than the target stream top item"

/* Gives the text of an error reply, or NULL. It does not look at the key. */
const char *append_parse(const struct words *words, struct append *append);

#endif
