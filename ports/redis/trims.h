/* Holds a trim against the log before anything is done, so that a mistake cannot erase it. */
#ifndef BATON_PORTS_REDIS_TRIMS_H
#define BATON_PORTS_REDIS_TRIMS_H

#include "ports/redis/connection.h"

enum trim_verdict {
    TRIM_ALLOWED,
    TRIM_REFUSED,   /* the error has been written */
    TRIM_UNDECIDED, /* the connection is woken when its command should be run again */
};

/* For the rule of a command that is about to append `count` entries. */
enum trim_verdict trims_vet(struct connection *connection, struct trim_rule *rule, size_t count);

/* Does an XTRIM, and writes its reply. */
void trims_begin(struct connection *connection, const struct trim_rule *rule);

#endif
