/* What the commands print, and how a failure becomes an exit status. */
#ifndef BATON_CLI_OUTPUT_H
#define BATON_CLI_OUTPUT_H

#include <jansson.h>

#include "cli/command.h"

/* A line on standard error, after whatever has been printed so far. */
void complain(const char *format, ...) __attribute__((format(printf, 1, 2)));

/* The same, but gives `status`. */
enum exit_status fail_with(enum exit_status status, const char *format, ...)
    __attribute__((format(printf, 2, 3)));

/* The same, but ends the program, which must have changed nothing yet. */
_Noreturn void exit_usage(const char *format, ...) __attribute__((format(printf, 1, 2)));

/* Complains with the library's message, and a remedy where there is one. */
enum exit_status report_failure(enum baton_code code, const char *message);

/* If `code` is a failure, reports it, closes the handle, and ends the program. */
void exit_on_failure(struct baton *client, enum baton_code code);

/* Opens a handle, or ends the program in that way. */
struct baton *open_client(const struct invocation *invocation);

/* Gives `object` back, or frees it and gives NULL if memory ran out. */
json_t *with_member(json_t *object, const char *key, json_t *value);

/* The same for a user's bytes: as text if they are UTF-8, and otherwise under KEY_base64. */
json_t *with_bytes(json_t *object, const char *key, struct baton_item bytes);

/* Prints the object on a line, and frees it. NULL means that memory ran out, and ends the run. */
void print_json(json_t *object);

/* False once any output has been lost. */
bool output_flush(void);

/* For a command with nothing to print yet: flushes, and meets a closed pipe as a write would. */
bool output_is_wanted(void);

static inline enum exit_status worse(enum exit_status a, enum exit_status b)
{
    return a > b ? a : b;
}

#endif
