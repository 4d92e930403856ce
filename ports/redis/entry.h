/* An entry as Redis clients see it: an id and a list of fields. */
#ifndef BATON_PORTS_REDIS_ENTRY_H
#define BATON_PORTS_REDIS_ENTRY_H

#include "ports/redis/id.h"
#include "ports/redis/resp.h"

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
