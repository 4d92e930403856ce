#include "ports/redis/options.h"

#include <endian.h>
#include <sodium.h>
#include <string.h>

#define IDS_ARE_INDEXES "Baton's ids are indexes that count from 1, not times"

static const char *parse_count(struct word word, const char *if_negative, uint64_t *count)
{
    int64_t number = 0;
    if (!word_to_integer(word, &number))
        return NOT_INTEGER_ERROR;
    *count = (uint64_t)number;
    return number < 0 ? if_negative : NULL;
}

static bool looks_like_a_number(struct word word)
{
    size_t at = word.length > 1 && word.bytes[0] == '-';
    return at < word.length && word.bytes[at] >= '0' && word.bytes[at] <= '9';
}

static const char *parse_threshold(struct trim_rule *rule, const struct words *words, size_t *at)
{
    if (rule->kind != TRIM_NONE)
        return "ERR syntax error, MAXLEN and MINID options at the same time are not compatible";
    rule->kind = word_is(words->at[(*at)++], "maxlen") ? TRIM_MAXLEN : TRIM_MINID;
    if (*at + 1 < words->count) {
        rule->approximate = word_is(words->at[*at], "~");
        *at += rule->approximate || word_is(words->at[*at], "=");
    }
    struct word word = words->at[(*at)++];
    if (rule->kind == TRIM_MAXLEN)
        return parse_count(word, "ERR The MAXLEN argument must be >= 0.", &rule->threshold);
    if (id_parse(word, 0, &rule->min_id))
        return NULL;
    return looks_like_a_number(word) ? INVALID_ID_ERROR ": " IDS_ARE_INDEXES : INVALID_ID_ERROR;
}

/* If there is such an option at `*at`, takes it and moves past it. */
static const char *parse_trim_option(struct trim_rule *rule, const struct words *words, size_t *at)
{
    struct word word = words->at[*at];
    /* These say what becomes of consumer groups' references, and there are none. */
    if (word_is(word, "keepref") || word_is(word, "delref") || word_is(word, "acked")) {
        ++*at;
        return NULL;
    }
    if (*at + 1 == words->count)
        return NULL;
    if (word_is(word, "maxlen") || word_is(word, "minid"))
        return parse_threshold(rule, words, at);
    if (!word_is(word, "limit"))
        return NULL;
    *at += 2;
    rule->has_limit = true;
    return parse_count(words->at[*at - 1], "ERR The LIMIT argument must be >= 0.", &rule->limit);
}

static const char *check_trim(const struct trim_rule *rule)
{
    if (rule->limit != 0 && rule->kind == TRIM_NONE)
        return "ERR syntax error, LIMIT cannot be used without specifying a trimming strategy";
    if (rule->has_limit && !rule->approximate)
        return "ERR syntax error, LIMIT cannot be used without the special ~ option";
    return NULL;
}

const char *trim_rule_parse(const struct words *words, struct trim_rule *rule)
{
    *rule = (struct trim_rule){0};
    for (size_t at = 2; at < words->count;) {
        size_t before = at;
        const char *error = parse_trim_option(rule, words, &at);
        if (error != NULL || at == before)
            return error != NULL ? error : SYNTAX_ERROR;
    }
    if (rule->kind == TRIM_NONE && rule->limit == 0)
        return "ERR syntax error, XTRIM must be called with a trimming strategy";
    return check_trim(rule);
}

int trim_rule_resolve(struct trim_rule *rule, struct view view, const struct eras *eras,
                      uint64_t count, struct error *error)
{
    if (rule->kind != TRIM_MINID)
        return 0;
    struct stream_id id = rule->min_id;
    uint64_t oldest = id_ceiling(id, false, eras);
    if (oldest > view.commit + count + 1)
        return error_set(error,
                         "ERR not done: MINID %" PRIu64 " is beyond the end of the log, whose last "
                         "id is " ID_FORMAT ". " IDS_ARE_INDEXES ", so trim by MAXLEN or by an "
                         "entry's id",
                         id.index, view.commit, eras_of(eras, view.commit));
    /* It would drop entries that its sender has never seen. */
    if (id_has_other_era(id, view, eras))
        return error_set(error, REPLACED_ERROR, id.index, id.sequence);
    rule->threshold = oldest;
    rule->lineage = view.lineage;
    return 0;
}

uint64_t trim_rule_oldest(const struct trim_rule *rule, uint64_t last, struct lineage lineage)
{
    if (rule->kind == TRIM_MAXLEN)
        return last + 1 - min_u64(rule->threshold, last);
    bool applies = rule->kind == TRIM_MINID && lineage_equals(rule->lineage, lineage);
    return applies ? rule->threshold : 0;
}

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

static const char *parse_idempotence(struct append_options *options, const struct words *words,
                                     size_t *at)
{
    size_t names = word_is(words->at[*at], "idmp") ? 2 : word_is(words->at[*at], "idmpauto");
    if (names == 0 || *at + names >= words->count)
        return NULL;
    const struct word *name = &words->at[*at + 1];
    *at += 1 + names;
    if (append_has(options, REQUEST_OPAQUE_ID))
        return "ERR syntax error, IDMP or IDMPAUTO may be given only once";
    if (name[0].length == 0 || name[names - 1].length == 0)
        return "ERR syntax error, the names after IDMP or IDMPAUTO cannot be empty";
    options->request.flags |= REQUEST_OPAQUE_ID;
    options->request.producer = hash_words(name, 1);
    options->request.sequence = names == 2 ? hash_words(name + 1, 1) : 0;
    return NULL;
}

/* An id without a dash is whichever entry has that index. */
static void name_era(struct request *request, struct stream_id id)
{
    request->flags =
        (uint16_t)((request->flags & ~REQUEST_IF_ERA) | (id.whole ? REQUEST_IF_ERA : 0));
    request->append.if_era = (uint32_t)id.sequence;
}

static void require_last(struct request *request, struct stream_id id)
{
    request->flags |= REQUEST_IF_LAST;
    request->append.if_last = id.index;
    name_era(request, id);
}

static const char *parse_condition(struct append_options *options, const struct words *words,
                                   size_t *at)
{
    struct word word = words->at[*at];
    if (word_is(word, "sync")) {
        options->request.flags |= REQUEST_SYNC;
        ++*at;
        return NULL;
    }
    bool epoch = word_is(word, "ifepoch");
    if ((!epoch && !word_is(word, "iflast")) || *at + 1 == words->count)
        return NULL;
    struct word value = words->at[*at + 1];
    *at += 2;
    if (epoch)
        return word_to_unsigned(value, &options->request.append.if_epoch) &&
                       options->request.append.if_epoch != 0
                   ? NULL
                   : "ERR IFEPOCH takes a positive integer";
    struct stream_id id;
    if (!id_parse(value, 0, &id))
        return "ERR IFLAST takes an entry's id or index, or 0 for a log that has had none";
    require_last(&options->request, id);
    return NULL;
}

static const char *parse_fence(struct append_options *options, const struct words *words,
                               size_t *at)
{
    if (!word_is(words->at[*at], "iflock") || *at + 2 >= words->count)
        return NULL;
    const struct word *argument = &words->at[*at + 1];
    *at += 3;
    if (append_has(options, REQUEST_IF_LOCK))
        return "ERR syntax error, IFLOCK may be given only once";
    if (argument[0].length == 0 || argument[0].length > MAX_LOCK_NAME_BYTES ||
        !word_to_integer(argument[1], &options->token) || options->token <= 0)
        return "ERR IFLOCK takes a lock's name, of 1 to 1024 bytes, and a positive token";
    options->request.flags |= REQUEST_IF_LOCK;
    options->lock = argument[0];
    return NULL;
}

static const char *parse_since(struct append_options *options, const struct words *words,
                               size_t *at)
{
    if (!word_is(words->at[*at], "since") || *at + 1 == words->count)
        return NULL;
    struct stream_id id;
    if (!id_parse(words->at[*at + 1], 0, &id))
        return "ERR SINCE takes the id of an entry that was in the log before the first attempt";
    *at += 2;
    options->has_since = true;
    if (!append_has(options, REQUEST_IF_LAST)) {
        options->request.append.since = id.index;
        name_era(&options->request, id);
    }
    return NULL;
}

/* Leaves `*at` alone if the word there is no option. */
static const char *parse_option(struct append_options *options, const struct words *words,
                                size_t *at)
{
    size_t start = *at;
    /* The stream always exists. */
    if (word_is(words->at[start], "nomkstream")) {
        ++*at;
        return NULL;
    }
    const char *error = parse_trim_option(&options->trim, words, at);
    if (error == NULL && *at == start)
        error = parse_idempotence(options, words, at);
    if (error == NULL && *at == start && word_is(words->at[0], "baton.xadd"))
        error = parse_condition(options, words, at);
    if (error == NULL && *at == start && word_is(words->at[0], "baton.xadd"))
        error = parse_since(options, words, at);
    if (error == NULL && *at == start && word_is(words->at[0], "baton.xadd"))
        error = parse_fence(options, words, at);
    return error;
}

/* An explicit id can only be the next one, which makes it a condition on the last. */
static const char *parse_id(struct append_options *options, struct word word)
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
    if (append_has(options, REQUEST_OPAQUE_ID) || append_has(options, REQUEST_IF_LAST))
        return "ERR syntax error, IDMP, IDMPAUTO and IFLAST need the id *";
    options->names_id = true;
    id.index--;
    require_last(&options->request, id);
    return NULL;
}

const char *append_parse(const struct words *words, struct append *append)
{
    struct append_options *options = &append->options;
    *append = (struct append){.options.request.kind = REQUEST_APPEND};
    const char *error = NULL;
    size_t at = 2;
    for (size_t before = 0;
         error == NULL && at != before && at < words->count && !word_is(words->at[at], "*");) {
        before = at;
        error = parse_option(options, words, &at);
    }
    if (error == NULL && at < words->count)
        error = parse_id(options, words->at[at++]);
    if (error == NULL)
        error = check_trim(&options->trim);
    if (error != NULL)
        return error;
    if (options->has_since && !append_has(options, REQUEST_OPAQUE_ID))
        return "ERR syntax error, SINCE needs IDMP or IDMPAUTO";
    append->fields = (struct fields){words->at + at, words->count - at};
    if (append->fields.count == 0 || append->fields.count % 2 != 0)
        return "ERR wrong number of arguments for 'xadd' command";
    if (entry_length(append->fields) > MAX_ENTRY_BYTES)
        return "ERR not appended: an entry may have at most 1048576 bytes";
    if (append_has(options, REQUEST_OPAQUE_ID) && options->request.sequence == 0)
        options->request.sequence = hash_words(append->fields.words, append->fields.count);
    return NULL;
}
