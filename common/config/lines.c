/*
 * Left to itself, inih cuts long lines, joins indented ones, splits an IPv6 address at its first
 * colon and keeps `#` comments. Its switches for these are process-wide and only in some builds,
 * so it is fed through a reader that gives it nothing but tidy lines.
 */
#include "common/config/lines.h"

#include <ini.h>
#include <limits.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "common/base/bounds.h"
#include "common/base/text.h"

#define MAX_FILE_BYTES MIB
#define MAX_KEY_BYTES 64

struct reader {
    char *rest; /* the text that is still to read */
    int number;
    const char *long_value; /* this line's value, if the line does not fit inih's buffer */
    config_line_fn *visit;
    void *context;
    struct error *error;
    bool failed;
};

int config_text_blame(const char *path, int line, struct error *error)
{
    /* A long value is quoted only in part, which may split a character. */
    text_mend_utf8(error->text);
    return error_set(error, "%s, line %d: %s", path, line, error->text);
}

/* It starts with a byte-order mark, or every other byte is zero. */
static bool is_wide_text(const char *text, size_t length)
{
    if (text_starts_with(text, "\xff\xfe") || text_starts_with(text, "\xfe\xff"))
        return true;
    size_t zero = text[0] == '\0' ? 0 : 1;
    return length >= 4 && text[zero] == '\0' && text[zero + 2] == '\0';
}

static int check_is_text(const char *path, const char *text, size_t length, struct error *error)
{
    if (length > MAX_FILE_BYTES)
        return error_set(error, "%s is over 1 MiB, so it is no hosts file: check the path", path);
    if (is_wide_text(text, length))
        return error_set(error, "%s is UTF-16 or UTF-32 text: save it as UTF-8", path);
    if (strlen(text) == length)
        return 0;

    int line = 1;
    for (const char *at = text; *at != '\0'; at++)
        line += *at == '\n';
    error_set(error, "this holds a zero byte, so it is not plain text: save the file as UTF-8");
    return config_text_blame(path, line, error);
}

/* `text` is MAX_FILE_BYTES + 2 zero bytes. */
static int read_file(const char *path, char *text, struct error *error)
{
    FILE *file = fopen(path, "re");
    if (file == NULL)
        return error_system(error, "cannot open the hosts file %s", path);
    size_t length = fread(text, 1, MAX_FILE_BYTES + 1, file);
    int result = ferror(file) ? error_system(error, "cannot read the hosts file %s", path)
                              : check_is_text(path, text, length, error);
    (void)fclose(file);
    return result;
}

/* Undoes, in place, what editors and pasting from a web page put in unseen. */
static void make_plain(char *text)
{
    static const struct {
        const char *from;
        char to; /* zero to drop it */
    } changes[] = {
        {"\r\r\n", '\n'}, {"\r\n", '\n'},  {"\r", '\n'},    {"\t", ' '},
        {"\f", ' '},      {"\u00a0", ' '}, {"\u202f", ' '}, {"\u200b", 0},
        {"\ufeff", 0},    {"\x1a", 0},     {"\u201c", '"'}, {"\u201d", '"'},
    };
    char *out = text;
    while (*text != '\0') {
        char next = *text;
        size_t length = 1;
        for (size_t i = 0; i < sizeof changes / sizeof *changes; i++) {
            if (text_starts_with(text, changes[i].from)) {
                next = changes[i].to;
                length = strlen(changes[i].from);
                break;
            }
        }
        text += length;
        if (next != 0)
            *out++ = next;
    }
    *out = '\0';
}

/* A mark inside a word, as in the path /data#2, starts no comment. */
static void cut_comment(char *line)
{
    for (char *at = line; *at != '\0'; at++) {
        if ((*at == '#' || *at == ';') && (at == line || at[-1] == ' ' || at[-1] == ']')) {
            *at = '\0';
            return;
        }
    }
}

/* The next line with more than spaces and a comment, or NULL. */
static char *next_line(struct reader *reader)
{
    while (reader->rest != NULL) {
        char *line = strsep(&reader->rest, "\n");
        reader->number++;
        cut_comment(line);
        line = text_trim(line);
        if (*line != '\0')
            return line;
    }
    return NULL;
}

/* "[::1]:7470" is an address. */
static bool is_heading(const char *line)
{
    return line[0] == '[' && strchr(line, ':') == NULL;
}

/* Headings bypass inih, which would not report one that has no lines under it. */
static int visit_heading(struct reader *reader, char *text)
{
    char *close = strchr(text, ']');
    if (close == NULL || close[1] != '\0')
        return error_set(reader->error,
                         "\"%.80s\" is not a heading: write one like [cluster], alone on its line",
                         text);
    *close = '\0';
    text_lower(text);
    struct config_line line = {.number = reader->number, .heading = text_trim(text + 1)};
    return reader->visit(reader->context, &line, reader->error);
}

/* Where the key ends: at `=`, or at a colon that a space follows. NULL if there is no key. */
static char *find_separator(char *line)
{
    char *mark = strpbrk(line, "=:");
    if (mark == NULL || (*mark == ':' && mark[1] != ' ') || mark - line >= MAX_KEY_BYTES)
        return NULL;
    return mark;
}

/* Writes `line` for inih, where a line without a key gets an empty one. */
static void hand_over(struct reader *reader, char *line, char *buffer, size_t capacity)
{
    char *separator = find_separator(line);
    int key_length = separator != NULL ? (int)(separator - line) : 0;
    const char *value = separator != NULL ? text_trim(separator + 1) : line;
    bool fits = (size_t)key_length + strlen(value) + sizeof "=\r\n" <= capacity;
    reader->long_value = fits ? NULL : value;
    (void)snprintf(buffer, capacity, "%.*s=%s\n", key_length, line, fits ? value : "");
}

static char *read_for_inih(char *buffer, int capacity, void *stream)
{
    struct reader *reader = stream;
    char *line;
    while (!reader->failed && (line = next_line(reader)) != NULL) {
        if (!text_is_printable_utf8(line)) {
            error_set(reader->error, "this holds a control character or a byte that is not UTF-8: "
                                     "retype the line, or save the file as UTF-8");
            reader->failed = true;
        } else if (is_heading(line)) {
            reader->failed = visit_heading(reader, line) < 0;
        } else {
            hand_over(reader, line, buffer, (size_t)capacity);
            return buffer;
        }
    }
    return NULL;
}

static int copy_unquoted(char value[PATH_MAX], const char *text, struct error *error)
{
    size_t length = strlen(text);
    if (text[0] == '"' || text[0] == '\'') {
        if (length < 2 || text[length - 1] != text[0])
            return error_set(error,
                             "the quote in %.80s does not close at the end: close it or drop it "
                             "(`#` or `;` after a space starts a comment, even in quotes)",
                             text);
        text++;
        length -= 2;
    }
    if (length >= PATH_MAX)
        return error_set(error, "the value is too long: keep it under %d bytes", PATH_MAX);
    memcpy(value, text, length);
    value[length] = '\0';
    return 0;
}

static int take_from_inih(void *user, const char *section, const char *name, const char *text)
{
    (void)section;
    struct reader *reader = user;
    char key[MAX_KEY_BYTES];
    (void)snprintf(key, sizeof key, "%s", name);
    text_lower(key);
    for (char *dash = key; (dash = strchr(dash, '-')) != NULL; dash++)
        if (dash != key)
            *dash = '_';

    char value[PATH_MAX];
    struct config_line line = {.number = reader->number, .key = key, .value = value};
    reader->failed =
        copy_unquoted(value, reader->long_value ? reader->long_value : text, reader->error) < 0 ||
        reader->visit(reader->context, &line, reader->error) < 0;
    return !reader->failed;
}

int config_text_read(const char *path, config_line_fn *visit, void *context, struct error *error)
{
    char *text = calloc(MAX_FILE_BYTES + 2, 1);
    if (text == NULL)
        return error_system(error, "cannot read the hosts file %s", path);
    int result = read_file(path, text, error);
    if (result == 0) {
        make_plain(text);
        struct reader reader = {.rest = text, .visit = visit, .context = context, .error = error};
        int complaint = ini_parse_stream(read_for_inih, &reader, take_from_inih, &reader);
        if (reader.failed)
            result = config_text_blame(path, reader.number, error);
        else if (complaint != 0)
            result = error_set(error, "%s: a line is not an address, a [heading] or `key = value`",
                               path);
    }
    free(text);
    return result;
}
