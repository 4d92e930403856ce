/* Finds each request's command, and checks that it may run now. */
#ifndef BATON_PORTS_REDIS_COMMANDS_H
#define BATON_PORTS_REDIS_COMMANDS_H

#include "ports/redis/connection.h"

/* False if it has to wait, and has done nothing. The connection is woken when it may try again. */
bool commands_run(struct connection *connection, const struct words *words);

/*
 * Answers with an error, which dooms an open MULTI. The result is the command's: the error has to
 * wait for the replies to earlier appends.
 */
bool command_refuse(struct connection *connection, const char *format, ...)
    __attribute__((format(printf, 2, 3)));

#endif
