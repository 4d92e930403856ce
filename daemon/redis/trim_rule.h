/* The trimming options of XADD and XTRIM. */
#ifndef BATON_DAEMON_REDIS_TRIM_RULE_H
#define BATON_DAEMON_REDIS_TRIM_RULE_H

#include "daemon/redis/parser.h"

enum trim_kind {
    TRIM_NONE,
    TRIM_MAXLEN,
    TRIM_MINID,
};

struct trim_rule {
    enum trim_kind kind;
    bool approximate;
    bool has_limit;
    uint64_t threshold;
    uint64_t limit; /* zero for none */
};

/*
 * If there is such an option at `*at`, takes it and moves past it. These two give the text of an
 * error reply, or NULL.
 */
const char *trim_rule_parse(struct trim_rule *rule, const struct words *words, size_t *at);
const char *trim_rule_check(const struct trim_rule *rule);

/* The oldest index to keep in a log that ends with `last`; or less than 2 to keep all. */
uint64_t trim_rule_oldest(const struct trim_rule *rule, uint64_t last);

#endif
