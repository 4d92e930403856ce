#include "ports/redis/append.h"

#include <endian.h>
#include <sodium.h>
#include <string.h>

/* Kept in the log, so this can never change: BLAKE2b-128 of each word after its length. */
static uint64_t hash_words(const struct word *words, size_t count)
{
    crypto_generichash_state state;
    uint64_t hash[2];
    crypto_generichash_init(&state, NULL, 0, sizeof hash);
    for (size_t i = 0; i < count; i++) {
        uint64_t length = htole64(words[i].length);
        crypto_generichash_update(&state, (const uint8_t *)&length, sizeof length);
        crypto_generichash_update(&state, words[i].bytes, words[i].length);
    }
    crypto_generichash_final(&state, (uint8_t *)hash, sizeof hash);
    return max_u64(le64toh(hash[0]), 1);
}

static const char *parse_idempotence(struct terms *terms, const struct words *words, size_t *at)
{
    size_t names = word_is(words->at[*at], "idmp") ? 2 : word_is(words->at[*at], "idmpauto");
    if (names == 0 || *at + names >= words->count)
        return NULL;
    const struct word *name = &words->at[*at + 1];
    *at += 1 + names;
    if (terms->producer != 0)
        return "ERR syntax error, IDMP or IDMPAUTO may be given only once";
    if (name[0].length == 0 || name[names - 1].length == 0)
        return "ERR syntax error, the names after IDMP or IDMPAUTO cannot be empty";
    terms->producer = hash_words(name, 1);
    terms->id = names == 2 ? hash_words(name + 1, 1) : 0;
    return NULL;
}

static const char *parse_condition(struct terms *terms, const struct words *words, size_t *at)
{
    struct word word = words->at[*at];
    if (word_is(word, "sync")) {
        terms->sync = true;
        ++*at;
        return NULL;
    }
    bool epoch = word_is(word, "ifepoch");
    if ((!epoch && !word_is(word, "iflast")) || *at + 1 == words->count)
        return NULL;
    struct word value = words->at[*at + 1];
    *at += 2;
    if (epoch)
        return word_to_unsigned(value, &terms->if_epoch) && terms->if_epoch != 0
                   ? NULL
                   : "ERR IFEPOCH takes a positive integer";
    struct stream_id id;
    if (!id_parse(value, 0, &id))
        return "ERR IFLAST takes an entry's id or index, or 0 for a log that has had none";
    terms->has_if_last = true;
    terms->if_last = id.index;
    terms->has_if_era = id.whole;
    terms->if_era = id.sequence;
    return NULL;
}

static const char *parse_since(struct terms *terms, const struct words *words, size_t *at)
{
    if (!word_is(words->at[*at], "since") || *at + 1 == words->count)
        return NULL;
    struct stream_id id;
    if (!id_parse(words->at[*at + 1], 0, &id))
        return "ERR SINCE takes the id of an entry that was in the log before the first attempt";
    *at += 2;
    terms->has_since = true;
    terms->since = (struct known_commit){.index = id.index};
    if (!terms->has_if_last) {
        terms->has_if_era = id.whole;
        terms->if_era = id.sequence;
    }
    return NULL;
}

/* Leaves `*at` alone if the word there is no option. */
static const char *parse_option(struct terms *terms, const struct words *words, size_t *at)
{
    size_t start = *at;
    /* The stream always exists. */
    if (word_is(words->at[start], "nomkstream")) {
        ++*at;
        return NULL;
    }
    const char *error = trim_rule_parse(&terms->trim, words, at);
    if (error == NULL && *at == start)
        error = parse_idempotence(terms, words, at);
    if (error == NULL && *at == start && word_is(words->at[0], "baton.xadd"))
        error = parse_condition(terms, words, at);
    if (error == NULL && *at == start && word_is(words->at[0], "baton.xadd"))
        error = parse_since(terms, words, at);
    return error;
}

/* An explicit id can only be the next one, which makes it a condition on the last. */
static const char *parse_id(struct terms *terms, struct word word)
{
    if (word_is(word, "*"))
        return NULL;
    if (word.length > 2 && memcmp(word.bytes + word.length - 2, "-*", 2) == 0 &&
        memchr(word.bytes, '-', word.length - 2) == NULL)
        word.length -= 2;
    struct stream_id id;
    if (!id_parse(word, 0, &id))
        return INVALID_ID_ERROR;
    if (id.index == 0 && id.sequence == 0)
        return "ERR The ID specified in XADD must be greater than 0-0";
    if (id.index == 0)
        return ID_TOO_SMALL_ERROR;
    if (terms->producer != 0 || terms->has_if_last)
        return "ERR syntax error, IDMP, IDMPAUTO and IFLAST need the id *";
    terms->has_if_last = terms->names_id = true;
    terms->if_last = id.index - 1;
    terms->has_if_era = id.whole;
    terms->if_era = id.sequence;
    return NULL;
}

const char *append_parse(const struct words *words, struct append *append)
{
    struct terms *terms = &append->terms;
    *append = (struct append){0};
    const char *error = NULL;
    size_t at = 2;
    for (size_t before = 0;
         error == NULL && at != before && at < words->count && !word_is(words->at[at], "*");) {
        before = at;
        error = parse_option(terms, words, &at);
    }
    if (error == NULL && at < words->count)
        error = parse_id(terms, words->at[at++]);
    if (error == NULL)
        error = trim_rule_check(&terms->trim);
    if (error != NULL)
        return error;
    if (terms->has_since && terms->producer == 0)
        return "ERR syntax error, SINCE needs IDMP or IDMPAUTO";
    append->fields = (struct fields){words->at + at, words->count - at};
    if (append->fields.count == 0 || append->fields.count % 2 != 0)
        return "ERR wrong number of arguments for 'xadd' command";
    if (entry_length(append->fields) > MAX_ENTRY_BYTES)
        return "ERR not appended: an entry may have at most 1048576 bytes";
    if (terms->producer != 0 && terms->id == 0)
        terms->id = hash_words(append->fields.words, append->fields.count);
    return NULL;
}
