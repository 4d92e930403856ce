/* The trimming options of XADD and XTRIM. */
#ifndef BATON_PORTS_REDIS_TRIM_RULE_H
#define BATON_PORTS_REDIS_TRIM_RULE_H

#include "common/base/error.h"
#include "ports/redis/id.h"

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

/*
 * If there is such an option at `*at`, takes it and moves past it. These two give the text of an
 * error reply, or NULL.
 */
const char *trim_rule_parse(struct trim_rule *rule, const struct words *words, size_t *at);
const char *trim_rule_check(const struct trim_rule *rule);

/*
 * Finds the index that MINID names, in a log that is about to get `count` more entries. Fails, with
 * the text of an error reply, if that is beyond the end or belongs to another log.
 */
int trim_rule_resolve(struct trim_rule *rule, struct view view, const struct eras *eras,
                      uint64_t count, struct error *error);

/* The oldest index to keep in a log that ends with `last`; or less than 2 to keep all. */
uint64_t trim_rule_oldest(const struct trim_rule *rule, uint64_t last, struct lineage lineage);

#endif
