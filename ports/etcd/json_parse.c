/*
 * jansson spends a hundred bytes on a value of two, and refuses integers beyond 63 bits. So the
 * text is scanned first, into a copy. The scan leaves the grammar to jansson.
 */
#include "ports/etcd/json_parse.h"

#include <stdio.h>
#include <string.h>

#define SAFE_DIGITS 18

struct scan {
    const char *at;
    const char *end;
    const char *copied; /* up to here */
    struct buffer copy;
    size_t depth;
    size_t values;
};

size_t json_space(const char *text, size_t length)
{
    size_t count = 0;
    while (count < length && text[count] != '\0' && strchr(" \t\r\n", text[count]) != NULL)
        count++;
    return count;
}

static void skip_space(struct scan *scan)
{
    scan->at += json_space(scan->at, (size_t)(scan->end - scan->at));
}

static void add(struct scan *scan, const char *text, size_t length)
{
    if (length > 0)
        memcpy(memory_extend(&scan->copy, length), text, length);
}

static void copy_up_to(struct scan *scan, const char *place)
{
    add(scan, scan->copied, (size_t)(place - scan->copied));
    scan->copied = place;
}

static void skip_string(struct scan *scan)
{
    while (scan->at < scan->end) {
        char byte = *scan->at++;
        if (byte == '"')
            return;
        scan->at += byte == '\\' && scan->at < scan->end;
    }
}

static void quote_long_number(struct scan *scan)
{
    static const char opening[] = "\"\\u0000";
    skip_space(scan);
    const char *digits = scan->at + (scan->at < scan->end && *scan->at == '-');
    const char *end = digits;
    while (end < scan->end && *end >= '0' && *end <= '9')
        end++;
    if (end - digits <= SAFE_DIGITS || *digits == '0' || end == scan->end || *end == '.' ||
        *end == 'e' || *end == 'E')
        return;
    copy_up_to(scan, scan->at);
    add(scan, opening, strlen(opening));
    copy_up_to(scan, end);
    add(scan, "\"", 1);
    scan->at = end;
}

static struct status scan_object(struct scan *scan)
{
    do {
        if (scan->at == scan->end)
            return FAILURE(INVALID_ARGUMENT, "baton: the request ends within a JSON object");
        char byte = *scan->at++;
        if (byte == '"')
            skip_string(scan);
        else if (byte == ':')
            quote_long_number(scan);
        scan->depth += byte == '{' || byte == '[';
        scan->depth -= byte == '}' || byte == ']';
        scan->values += byte == '{' || byte == '[' || byte == ',';
        if (scan->depth > JSON_MAX_DEPTH)
            return FAILURE(INVALID_ARGUMENT, "baton: the request's JSON is nested too deeply");
        if (scan->values > JSON_MAX_VALUES)
            return FAILURE(INVALID_ARGUMENT, "baton: the request's JSON has too many values");
    } while (scan->depth > 0);
    copy_up_to(scan, scan->at);
    return SUCCESS;
}

/* jansson quotes the input. */
static struct status describe(const json_error_t *error, struct arena *arena)
{
    static const size_t capacity = JSON_ERROR_TEXT_LENGTH + 64;
    char *text = arena_take(arena, capacity);
    (void)snprintf(text, capacity, "baton: the request is not well-formed JSON: %s", error->text);
    for (char *at = text; *at != '\0'; at++) {
        if (*at < ' ' || *at > '~' || *at == '%')
            *at = '?';
    }
    return FAILURE(INVALID_ARGUMENT, text);
}

static struct status parse_object(struct scan *scan, struct arena *arena, json_t **tree)
{
    json_error_t error;
    struct status status = scan_object(scan);
    if (status.code != STATUS_OK)
        return status;
    *tree =
        json_loadb((char *)buffer_bytes(&scan->copy), scan->copy.length, JSON_ALLOW_NUL, &error);
    return *tree != NULL ? SUCCESS : describe(&error, arena);
}

static bool takes_null(struct scan *scan)
{
    static const char word[] = "null";
    size_t length = strlen(word);
    if ((size_t)(scan->end - scan->at) < length || memcmp(scan->at, word, length) != 0)
        return false;
    scan->at += length;
    return true;
}

struct status json_parse(const char *text, size_t length, size_t *used, struct arena *arena,
                         json_t **tree)
{
    struct scan scan = {.at = text, .end = text + length, .copied = text, .copy = ETCD_BUFFER};
    struct status status = SUCCESS;
    skip_space(&scan);
    if (takes_null(&scan))
        *tree = json_null();
    else if (scan.at < scan.end && *scan.at == '{')
        status = parse_object(&scan, arena, tree);
    else
        status = FAILURE(INVALID_ARGUMENT, "baton: the request must be a JSON object");
    buffer_clear(&scan.copy);
    skip_space(&scan);
    *used = (size_t)(scan.at - text);
    return status;
}
