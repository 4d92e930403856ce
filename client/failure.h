/* The public codes and words for what a session says of a request, and a handle's message. */
#ifndef BATON_CLIENT_FAILURE_H
#define BATON_CLIENT_FAILURE_H

#include <baton.h>

#include "session/pipeline.h"

enum baton_code outcome_code(const struct operation *operation);

/* The code for a request that ran out of time, and left nothing in doubt. */
enum baton_code failure_code(struct failure failure);

/* Words that follow "member N", if the failure names a member, and otherwise stand alone. */
const char *cause_text(enum cause cause);

/* Both set the handle's message, led by the code's text, and return `code`. */
enum baton_code handle_fail(struct baton *client, enum baton_code code, const char *format, ...)
    __attribute__((format(printf, 3, 4)));
enum baton_code handle_explain(struct baton *client, enum baton_code code, struct failure failure);

/* The same for BATON_OUTCOME_UNKNOWN: what raised the doubt, and what kept it from being cleared.
 */
enum baton_code handle_explain_doubt(struct baton *client, const struct operation *operation);

/* Continues the message with `joint` and the failure in words. */
void handle_add_cause(struct baton *client, const char *joint, struct failure failure);

/* Adds a line to the message for each socket, saying what was found there. */
void handle_add_sockets(struct baton *client);

/* Ends the line about a member whose socket took the connection, but gave no greeting. */
#define SILENT_SOCKET_TEXT "no answer"

#endif
