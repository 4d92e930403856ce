#include "ports/redis/id.h"

#include <string.h>

/* Eras are random numbers below this, so "5-18446744073709551615" names a place and no entry. */
#define ERA_LIMIT (UINT64_C(1) << 48)

/* Clients page through a stream by counting up or down from an id. */
#define ERA_NEIGHBOURHOOD 1024

bool id_parse(struct word word, uint64_t usual_sequence, struct stream_id *id)
{
    const uint8_t *dash = memchr(word.bytes, '-', word.length);
    id->sequence = usual_sequence;
    id->whole = dash != NULL;
    if (dash == NULL)
        return word_to_unsigned(word, &id->index);
    size_t before = (size_t)(dash - word.bytes);
    return word_to_unsigned((struct word){word.bytes, before}, &id->index) &&
           word_to_unsigned((struct word){dash + 1, word.length - before - 1}, &id->sequence);
}

/* What the id's second part is measured against. */
static uint64_t era_at(struct stream_id id, const struct eras *eras)
{
    return id.whole ? eras_of(eras, id.index) : 0;
}

uint64_t id_ceiling(struct stream_id id, bool open, const struct eras *eras)
{
    uint64_t era = era_at(id, eras);
    bool passes = open ? id.sequence >= era : id.sequence > era;
    return id.index + (passes && id.index < UINT64_MAX);
}

uint64_t id_floor(struct stream_id id, bool open, const struct eras *eras)
{
    uint64_t era = era_at(id, eras);
    bool falls_short = open ? id.sequence <= era : id.sequence < era;
    return id.index - (falls_short && id.index > 0);
}

static bool names_an_entry(struct stream_id id)
{
    return id.whole && id.index > 0 && id.index < UINT64_MAX && id.sequence < ERA_LIMIT;
}

bool id_has_other_era(struct stream_id id, struct view view, const struct eras *eras)
{
    if (!names_an_entry(id) || id.index + 1 < view.oldest)
        return false;
    uint64_t era = eras_of(eras, id.index);
    return (id.sequence > era ? id.sequence - era : era - id.sequence) >= ERA_NEIGHBOURHOOD;
}

bool id_is_beyond(struct stream_id id, struct view view)
{
    return names_an_entry(id) && id.index > view.commit;
}
