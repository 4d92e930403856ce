#include "daemon/redis/trim_rule.h"

#include "daemon/redis/entry.h"

static const char *parse_count(struct word word, const char *if_negative, uint64_t *count)
{
    int64_t number = 0;
    if (!word_to_integer(word, &number))
        return NOT_INTEGER_ERROR;
    *count = (uint64_t)number;
    return number < 0 ? if_negative : NULL;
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
    struct stream_id id;
    if (!id_parse(word, 0, &id))
        return INVALID_ID_ERROR;
    rule->threshold = id_ceiling(id);
    return NULL;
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

uint64_t trim_rule_oldest(const struct trim_rule *rule, uint64_t last)
{
    if (rule->kind == TRIM_MAXLEN)
        return last + 1 - min_u64(rule->threshold, last);
    return rule->kind == TRIM_MINID ? min_u64(rule->threshold, last + 1) : 0;
}
