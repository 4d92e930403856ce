#include "ports/redis/parser.h"

#include <ctype.h>
#include <fnmatch.h>
#include <string.h>
#include <strings.h>

/* A type, a sign, twenty digits and the line's end fit easily. */
#define MAX_HEADER_BYTES 32

bool word_is(struct word word, const char *text)
{
    return word.length == strlen(text) &&
           strncasecmp((const char *)word.bytes, text, word.length) == 0;
}

bool word_equals(struct word word, const char *text)
{
    return word.length == strlen(text) && memcmp(word.bytes, text, word.length) == 0;
}

bool word_matches(struct word pattern, const char *text)
{
    char copy[256] = "";
    if (pattern.length >= sizeof copy || memchr(pattern.bytes, '\0', pattern.length) != NULL)
        return false;
    memcpy(copy, pattern.bytes, pattern.length);
    return fnmatch(copy, text, 0) == 0;
}

bool word_to_unsigned(struct word word, uint64_t *number)
{
    uint64_t value = 0;
    for (size_t i = 0; i < word.length; i++) {
        uint64_t digit = (uint64_t)word.bytes[i] - '0';
        if (digit > 9 || value > (UINT64_MAX - digit) / 10)
            return false;
        value = value * 10 + digit;
    }
    *number = value;
    return word.length > 0;
}

bool word_to_integer(struct word word, int64_t *number)
{
    size_t sign = word.length > 0 && word.bytes[0] == '-';
    struct word digits = {word.bytes + sign, word.length - sign};
    uint64_t value = 0;
    if (!word_to_unsigned(digits, &value) || value > INT64_MAX ||
        (digits.bytes[0] == '0' && word.length > 1))
        return false;
    *number = sign ? -(int64_t)value : (int64_t)value;
    return true;
}

static enum parse_result fail(struct parser *parser, const char *fault)
{
    parser->fault = fault;
    return PARSE_FAULT;
}

/* Reads a line such as "$5" at `*at`, and moves past it. */
static enum parse_result read_header(const uint8_t *bytes, size_t length, size_t *at,
                                     int64_t *number)
{
    const uint8_t *line = bytes + *at;
    size_t span = min_u64(length - *at, MAX_HEADER_BYTES);
    const uint8_t *end = memchr(line, '\n', span);
    if (end == NULL)
        return span < MAX_HEADER_BYTES ? PARSE_MORE : PARSE_FAULT;
    size_t size = (size_t)(end - line) + 1;
    if (size < 4 || end[-1] != '\r' || !word_to_integer((struct word){line + 1, size - 3}, number))
        return PARSE_FAULT;
    *at += size;
    return PARSE_DONE;
}

static enum parse_result check_count(struct parser *parser, const uint8_t *bytes, size_t length)
{
    int64_t count = 0;
    size_t at = 0;
    enum parse_result result = read_header(bytes, length, &at, &count);
    if (result != PARSE_DONE)
        return result == PARSE_MORE ? result : fail(parser, "invalid multibulk length");
    if (count > REDIS_MAX_ARGUMENTS)
        return fail(parser, "the request has too many arguments");
    parser->checked = at;
    parser->words_left = count > 0 ? (size_t)count : 0;
    return PARSE_DONE;
}

static enum parse_result check_word(struct parser *parser, const uint8_t *bytes, size_t length,
                                    size_t limit)
{
    size_t at = parser->checked;
    if (at == length)
        return PARSE_MORE;
    if (bytes[at] != '$')
        return fail(parser, "expected '$': a request is a flat array of strings");
    int64_t size = 0;
    enum parse_result result = read_header(bytes, length, &at, &size);
    if (result == PARSE_MORE)
        return result;
    if (result == PARSE_FAULT || size < 0)
        return fail(parser, "invalid bulk length");
    if (at + (uint64_t)size + 2 > limit)
        return fail(parser, "the request is too large");
    parser->needed = at + (size_t)size + 2;
    if (parser->needed > length)
        return PARSE_MORE;
    if (memcmp(bytes + parser->needed - 2, "\r\n", 2) != 0)
        return fail(parser, "a string is longer than its stated length");
    parser->checked = parser->needed;
    parser->words_left--;
    return PARSE_DONE;
}

static void split_array(const uint8_t *bytes, size_t length, struct words *words)
{
    size_t at = 0;
    int64_t number = 0;
    read_header(bytes, length, &at, &number);
    for (words->count = 0; at < length; at += (size_t)number + 2) {
        read_header(bytes, length, &at, &number);
        words->at[words->count++] = (struct word){bytes + at, (size_t)number};
    }
}

static enum parse_result parse_array(struct parser *parser, const uint8_t *bytes, size_t length,
                                     size_t limit, struct words *words)
{
    enum parse_result result =
        parser->checked == 0 ? check_count(parser, bytes, length) : PARSE_DONE;
    while (result == PARSE_DONE && parser->words_left > 0)
        result = check_word(parser, bytes, length, limit);
    if (result == PARSE_DONE)
        split_array(bytes, parser->checked, words);
    return result;
}

struct line {
    const uint8_t *at;
    const uint8_t *end;
    uint8_t *unquoted;
};

static int hex_value(uint8_t digit)
{
    return isdigit(digit) ? digit - '0' : tolower(digit) - 'a' + 10;
}

/* After a backslash between double quotes. */
static uint8_t take_escape(struct line *line)
{
    static const char letters[] = "nrtba";
    uint8_t letter = *line->at++;
    if (letter == 'x' && line->end - line->at >= 2 && isxdigit(line->at[0]) &&
        isxdigit(line->at[1])) {
        line->at += 2;
        return (uint8_t)(hex_value(line->at[-2]) * 16 + hex_value(line->at[-1]));
    }
    const char *known = memchr(letters, letter, sizeof letters - 1);
    return known != NULL ? (uint8_t) "\n\r\t\b\a"[known - letters] : letter;
}

/* False unless the quote is closed, and ends the word. */
static bool take_quoted(struct line *line, uint8_t quote)
{
    while (line->at < line->end) {
        uint8_t byte = *line->at++;
        if (byte == quote)
            return line->at == line->end || isspace(*line->at);
        if (byte == '\\' && line->at < line->end && (quote == '"' || *line->at == quote))
            byte = take_escape(line);
        *line->unquoted++ = byte;
    }
    return false;
}

static bool take_word(struct line *line)
{
    while (line->at < line->end && !isspace(*line->at)) {
        uint8_t byte = *line->at++;
        if (byte == '"' || byte == '\'')
            return take_quoted(line, byte);
        *line->unquoted++ = byte;
    }
    return true;
}

static enum parse_result split_line(struct parser *parser, struct line line, struct words *words)
{
    words->count = 0;
    while (line.at < line.end) {
        if (isspace(*line.at)) {
            line.at++;
            continue;
        }
        if (words->count == REDIS_MAX_ARGUMENTS)
            return fail(parser, "the request has too many arguments");
        const uint8_t *start = line.unquoted;
        if (!take_word(&line))
            return fail(parser, "unbalanced quotes in request");
        words->at[words->count++] = (struct word){start, (size_t)(line.unquoted - start)};
    }
    return PARSE_DONE;
}

/* A web page can choose a request's method, which would be taken for a command. */
static bool is_http(const uint8_t *line, const uint8_t *end)
{
    static const char ending[] = " HTTP/1.1\r";
    size_t length = sizeof ending - 1;
    return (size_t)(end - line) >= length && memcmp(end - length, ending, length) == 0;
}

static enum parse_result parse_inline(struct parser *parser, const uint8_t *bytes, size_t length,
                                      size_t limit, struct words *words)
{
    size_t span = min_u64(length, limit);
    /* The last byte checked is looked at again, since it may be the end of a finished line. */
    size_t from = parser->checked > 0 ? parser->checked - 1 : 0;
    const uint8_t *end = memchr(bytes + from, '\n', span - from);
    parser->checked = end != NULL ? (size_t)(end - bytes) + 1 : span;
    if (end == NULL)
        return span < limit ? PARSE_MORE : fail(parser, "too big inline request");
    if (is_http(bytes, end))
        return fail(parser, "this is HTTP, with a method that is not served");
    return split_line(parser, (struct line){bytes, end, words->unquoted}, words);
}

enum parse_result parse_request(struct parser *parser, const uint8_t *bytes, size_t length,
                                size_t limit, struct words *words)
{
    if (length == 0)
        return PARSE_MORE;
    if (bytes[0] == '*')
        return parse_array(parser, bytes, length, limit, words);
    return parse_inline(parser, bytes, length, min_u64(limit, REDIS_MAX_INLINE_BYTES), words);
}
