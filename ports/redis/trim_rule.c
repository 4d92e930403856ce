#include "ports/redis/trim_rule.h"

#include "common/base/bounds.h"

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

const char *trim_rule_parse(struct trim_rule *rule, const struct words *words, size_t *at)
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

const char *trim_rule_check(const struct trim_rule *rule)
{
    if (rule->limit != 0 && rule->kind == TRIM_NONE)
        return "ERR syntax error, LIMIT cannot be used without specifying a trimming strategy";
    if (rule->has_limit && !rule->approximate)
        return "ERR syntax error, LIMIT cannot be used without the special ~ option";
    return NULL;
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
