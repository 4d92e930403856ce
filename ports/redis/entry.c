#include "ports/redis/entry.h"

#include <endian.h>
#include <string.h>

#include "common/wire/batch.h"

#define PLAIN_FIELD "data"
#define PREFIX_BYTES sizeof(uint32_t)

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
