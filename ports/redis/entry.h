/* An entry as Redis clients see it: an id, which is INDEX-ERA, and a list of fields. */
#ifndef BATON_PORTS_REDIS_ENTRY_H
#define BATON_PORTS_REDIS_ENTRY_H

#include <inttypes.h>

#include "common/wire/lineage.h"
#include "ports/redis/parser.h"
#include "ports/redis/resp.h"

struct era_span {
    uint64_t first; /* index */
    uint64_t era;
};

/* They never change within a lineage, so they are learnt once: from the newest to the oldest. */
struct eras {
    struct lineage lineage;
    struct era_span *spans;
    size_t count;
};

/* Forgets them all, and frees their memory. */
void eras_restart(struct eras *eras, struct lineage lineage);

/* The newest index whose era is not known yet. False if there is none. */
bool eras_lack(const struct eras *eras, uint64_t *index);

/* Takes the span of that index. Without memory, it stays lacking. */
void eras_learn(struct eras *eras, struct era_span span);

/* Right for the entry before the oldest that is kept, and for all later ones, even future ones. */
uint64_t eras_of(const struct eras *eras, uint64_t index);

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

/* Names and values in turn. */
struct fields {
    const struct word *words;
    size_t count;
};

/* A lone field named "data" is a plain entry. Anything else gets ENTRY_FIELDS. */
uint32_t entry_flags(struct fields fields);
size_t entry_length(struct fields fields);
void entry_encode(struct fields fields, uint8_t *payload);

void entry_write(struct resp *out, struct stream_id id, uint32_t flags, struct word payload);

#endif
