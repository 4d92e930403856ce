/* A stream id as a client writes it, and what it means in a log. An entry's id is INDEX-ERA. */
#ifndef BATON_PORTS_REDIS_ID_H
#define BATON_PORTS_REDIS_ID_H

#include <inttypes.h>

#include "ports/redis/eras.h"
#include "ports/redis/parser.h"

#define ID_FORMAT "%" PRIu64 "-%" PRIu64

#define INVALID_ID_ERROR "ERR Invalid stream ID specified as stream command argument"

/* Takes the id. */
#define REPLACED_ERROR                                                                             \
    "REPLACED log replaced: it has no entry " ID_FORMAT ", so a recovery or a restore lost that, " \
    "or the cluster is a new one"

struct stream_id {
    uint64_t index;
    uint64_t sequence; /* an entry's era, but a client may name a place between two entries */
    bool whole;        /* it had a dash. A bare index is whichever entry has that now */
};

/* The log's extent at some moment after a command began. It is empty if `oldest` is higher. */
struct view {
    uint64_t oldest;
    uint64_t commit;
    struct lineage lineage;
};

/* "5-0", or "5" with `usual_sequence`. */
bool id_parse(struct word word, uint64_t usual_sequence, struct stream_id *id);

/* The first index at or after an id; or only after it, if `open`. It stops at UINT64_MAX. */
uint64_t id_ceiling(struct stream_id id, bool open, const struct eras *eras);

/* The last index at or before an id; or only before it, if `open`. It stops at zero. */
uint64_t id_floor(struct stream_id id, bool open, const struct eras *eras);

/* Whether another entry has the id's index, or will have. */
bool id_has_other_era(struct stream_id id, struct view view, const struct eras *eras);

/* Whether an id that this log would have given out lies beyond its end. */
bool id_is_beyond(struct stream_id id, struct view view);

#endif
