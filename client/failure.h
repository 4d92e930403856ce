/* The public codes and words for what a session says of a request. */
#ifndef BATON_CLIENT_FAILURE_H
#define BATON_CLIENT_FAILURE_H

#include <baton.h>

#include "session/pipeline.h"

enum baton_code outcome_code(const struct operation *operation);

/* The code for a request that ran out of time, and left nothing in doubt. */
enum baton_code failure_code(struct failure failure);

/* Words that follow "member N", if the failure names a member, and otherwise stand alone. */
const char *cause_text(enum cause cause);

/* Ends the line about a member whose socket took the connection, but gave no greeting. */
#define SILENT_SOCKET_TEXT "no answer"

#endif
