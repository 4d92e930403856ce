#include "cli/output.h"

#include <errno.h>
#include <poll.h>
#include <signal.h>
#include <sodium.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "client/failure.h"

#define JSON_DIGITS 10

static bool output_is_abandoned;

bool output_flush(void)
{
    return fflush(stdout) == 0 && !ferror(stdout) && !output_is_abandoned;
}

bool output_is_wanted(void)
{
    struct pollfd output = {.fd = STDOUT_FILENO};
    if (poll(&output, 1, 0) > 0) {
        output_is_abandoned = true;
        (void)raise(SIGPIPE);
    }
    return output_flush();
}

__attribute__((format(printf, 1, 0))) static void print_complaint(const char *format,
                                                                  va_list arguments)
{
    (void)output_flush();
    fprintf(stderr, "%s: ", program_invocation_short_name);
    vfprintf(stderr, format, arguments);
    fputc('\n', stderr);
}

void complain(const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    print_complaint(format, arguments);
    va_end(arguments);
}

void exit_usage(const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    print_complaint(format, arguments);
    va_end(arguments);
    exit(EXIT_USAGE);
}

enum exit_status fail_with(enum exit_status status, const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    print_complaint(format, arguments);
    va_end(arguments);
    return status;
}

static const char *remedy_for_unreachable(const char *message)
{
    /* Over the network the words can be the member's, so only this much of them is sure. */
    if (strstr(message, "another version") != NULL || strstr(message, "different versions") != NULL)
        return "This command and that member are of different releases. Upgrade the older, or "
               "restart a member that has run since before the upgrade: see CHANGELOG.md.";
    if (strstr(message, ": " SILENT_SOCKET_TEXT) != NULL)
        return "A member that gives no answer is running, but is suspended, stuck or still "
               "starting. See its log, or restart it with `baton local down` and `baton local up`.";
    return "Start this host's members with `baton local up` or `batond`, given the same hosts "
           "file.";
}

enum exit_status report_failure(enum baton_code code, const char *message)
{
    complain("%s", message);
    switch (code) {
    case BATON_UNREACHABLE:
        fprintf(stderr, "%s\n", remedy_for_unreachable(message));
        return EXIT_FAILED;
    case BATON_BAD_CONFIG:
    case BATON_INVALID:
        return EXIT_USAGE;
    case BATON_OUTCOME_UNKNOWN:
        return EXIT_UNKNOWN;
    default:
        return EXIT_FAILED;
    }
}

void exit_on_failure(struct baton *client, enum baton_code code)
{
    if (code == BATON_OK)
        return;
    enum exit_status status = report_failure(code, baton_message(client));
    baton_close(client);
    exit((int)status);
}

struct baton *open_client(const struct invocation *invocation)
{
    struct baton *client;
    enum baton_code code = baton_open(&invocation->options, &client);
    exit_on_failure(client, code);
    return client;
}

static json_t *base64_string(const uint8_t *bytes, size_t length)
{
    enum {
        VARIANT = sodium_base64_VARIANT_ORIGINAL
    };
    static char text[sodium_base64_ENCODED_LEN(BATON_MAX_COMMAND_BYTES, VARIANT)];
    return json_string_nocheck(sodium_bin2base64(text, sizeof text, bytes, length, VARIANT));
}

json_t *with_member(json_t *object, const char *key, json_t *value)
{
    if (json_object_set_new(object, key, value) == 0)
        return object;
    json_decref(object);
    return NULL;
}

json_t *with_bytes(json_t *object, const char *key, struct baton_item bytes)
{
    json_t *text = json_stringn(bytes.data, bytes.length); /* NULL unless it is UTF-8 */
    if (text != NULL)
        return with_member(object, key, text);
    char other_key[32];
    (void)snprintf(other_key, sizeof other_key, "%s_base64", key);
    return with_member(object, other_key, base64_string(bytes.data, bytes.length));
}

void print_json(json_t *object)
{
    if (object == NULL)
        exit((int)fail_with(EXIT_FAILED, "out of memory"));
    json_dumpf(object, stdout, JSON_REAL_PRECISION(JSON_DIGITS));
    putchar('\n');
    json_decref(object);
}
