/* What an XADD, BATON.XADD or XTRIM asks for. */
#ifndef BATON_PORTS_REDIS_OPTIONS_H
#define BATON_PORTS_REDIS_OPTIONS_H

#include "common/base/error.h"
#include "common/wire/session.h"
#include "ports/redis/entry.h"

enum trim_kind {
    TRIM_NONE,
    TRIM_MAXLEN,
    TRIM_MINID,
};

struct trim_rule {
    enum trim_kind kind;
    bool approximate;
    bool has_limit;
    uint64_t limit; /* zero for none */
    struct stream_id min_id;
    uint64_t threshold;     /* MAXLEN's count; or once it is resolved, MINID's index */
    struct lineage lineage; /* in which that was */
};

/* For XTRIM. Gives the text of an error reply, or NULL. It does not look at the key. */
const char *trim_rule_parse(const struct words *words, struct trim_rule *rule);

/*
 * Finds the index that MINID names, in a log that is about to get `count` more entries. Fails, with
 * the text of an error reply, if that is beyond the end or belongs to another log.
 */
int trim_rule_resolve(struct trim_rule *rule, struct view view, const struct eras *eras,
                      uint64_t count, struct error *error);

/* The oldest index to keep in a log that ends with `last`; or less than 2 to keep all. */
uint64_t trim_rule_oldest(const struct trim_rule *rule, uint64_t last, struct lineage lineage);

struct append_options {
    struct request request; /* all but its length. An opaque id is the hashes of the IDMP names */
    bool names_id;          /* `if_last` comes from an explicit id */
    bool has_since;         /* the date is the client's word */
    struct trim_rule trim;
    struct word lock; /* these two are for REQUEST_IF_LOCK */
    int64_t token;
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

/* As trim_rule_parse(). */
const char *append_parse(const struct words *words, struct append *append);

#endif
