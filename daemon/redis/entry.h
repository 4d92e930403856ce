/* An entry as Redis clients see it: an id and a list of fields. */
#ifndef BATON_DAEMON_REDIS_ENTRY_H
#define BATON_DAEMON_REDIS_ENTRY_H

#include "daemon/redis/parser.h"
#include "daemon/redis/resp.h"

/* Names and values in turn. */
struct fields {
    const struct word *words;
    size_t count;
};

struct stream_id {
    uint64_t index;
    uint64_t sequence; /* zero in every entry, but a client may name a place between two */
};

#define INVALID_ID_ERROR "ERR Invalid stream ID specified as stream command argument"

/* "5-0", or "5" with `usual_sequence`. */
bool id_parse(struct word word, uint64_t usual_sequence, struct stream_id *id);

/* The first index at or after an id, and the first after it. Both stop at UINT64_MAX. */
uint64_t id_ceiling(struct stream_id id);
uint64_t id_successor(struct stream_id id);

/* A lone field named "data" is a plain entry. Anything else gets ENTRY_FIELDS. */
uint32_t entry_flags(struct fields fields);
size_t entry_length(struct fields fields);
void entry_encode(struct fields fields, uint8_t *payload);

void entry_write(struct resp *out, uint64_t index, uint32_t flags, struct word payload);

#endif
