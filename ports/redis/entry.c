#include "ports/redis/entry.h"

#include <endian.h>
#include <stdlib.h>
#include <string.h>

#include "common/wire/batch.h"

/* Eras are random numbers below this, so "5-18446744073709551615" names a place and no entry. */
#define ERA_LIMIT (UINT64_C(1) << 48)

/* Clients page through a stream by counting up or down from an id. */
#define ERA_NEIGHBOURHOOD 1024

#define PLAIN_FIELD "data"
#define PREFIX_BYTES sizeof(uint32_t)

void eras_restart(struct eras *eras, struct lineage lineage)
{
    free(eras->spans);
    *eras = (struct eras){.lineage = lineage};
}

bool eras_lack(const struct eras *eras, uint64_t *index)
{
    if (eras->lineage.era == 0 || (eras->count > 0 && eras->spans[eras->count - 1].first == 0))
        return false;
    *index = eras->count > 0 ? eras->spans[eras->count - 1].first - 1 : UINT64_MAX;
    return true;
}

void eras_learn(struct eras *eras, struct era_span span)
{
    struct era_span *grown = realloc(eras->spans, (eras->count + 1) * sizeof span);
    if (grown == NULL)
        return;
    eras->spans = grown;
    eras->spans[eras->count++] = span;
}

uint64_t eras_of(const struct eras *eras, uint64_t index)
{
    for (size_t i = 0; i < eras->count && index > 0; i++) {
        if (eras->spans[i].first <= index)
            return eras->spans[i].era;
    }
    return 0;
}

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

uint32_t entry_flags(struct fields fields)
{
    return fields.count == 2 && word_equals(fields.words[0], PLAIN_FIELD) ? 0 : ENTRY_FIELDS;
}

size_t entry_length(struct fields fields)
{
    if (entry_flags(fields) == 0)
        return fields.words[1].length;
    size_t length = 0;
    for (size_t i = 0; i < fields.count; i++)
        length += PREFIX_BYTES + fields.words[i].length;
    return length;
}

void entry_encode(struct fields fields, uint8_t *payload)
{
    if (entry_flags(fields) == 0) {
        memcpy(payload, fields.words[1].bytes, fields.words[1].length);
        return;
    }
    for (size_t i = 0; i < fields.count; i++) {
        struct word word = fields.words[i];
        uint32_t prefix = htole32((uint32_t)word.length);
        memcpy(payload, &prefix, PREFIX_BYTES);
        memcpy(payload + PREFIX_BYTES, word.bytes, word.length);
        payload += PREFIX_BYTES + word.length;
    }
}

static bool take_word(struct word *rest, struct word *word)
{
    uint32_t prefix = 0;
    if (rest->length < PREFIX_BYTES)
        return false;
    memcpy(&prefix, rest->bytes, PREFIX_BYTES);
    *word = (struct word){rest->bytes + PREFIX_BYTES, le32toh(prefix)};
    if (word->length > rest->length - PREFIX_BYTES)
        return false;
    *rest = (struct word){word->bytes + word->length, rest->length - PREFIX_BYTES - word->length};
    return true;
}

/* Zero unless it is a list of pairs: any client can set the flag on any bytes. */
static size_t count_words(struct word rest)
{
    size_t count = 0;
    for (struct word word; take_word(&rest, &word);)
        count++;
    return rest.length == 0 && count % 2 == 0 ? count : 0;
}

void entry_write(struct resp *out, struct stream_id id, uint32_t flags, struct word payload)
{
    size_t count = (flags & ENTRY_FIELDS) != 0 ? count_words(payload) : 0;
    resp_array(out, 2);
    resp_id(out, id.index, id.sequence);
    if (count == 0) {
        resp_array(out, 2);
        resp_text(out, PLAIN_FIELD);
        resp_bytes(out, payload.bytes, payload.length);
        return;
    }
    resp_array(out, count);
    for (struct word word; take_word(&payload, &word);)
        resp_bytes(out, word.bytes, word.length);
}
