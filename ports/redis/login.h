/* Who a client of the Redis port is, by password or certificate, and what it may ask for. */
#ifndef BATON_PORTS_REDIS_LOGIN_H
#define BATON_PORTS_REDIS_LOGIN_H

#include "ports/redis/connection.h"

enum login_step {
    LOGIN_PASSED,
    LOGIN_REFUSED, /* the command is done with. Its error may follow after a pause */
    LOGIN_WAITS,   /* the connection is woken when its command should be run again */
};

/* For a new connection. */
void login_open(struct connection *connection);

/* No append may be in flight, and no transaction open, so that each has one user throughout. */
enum login_step login_by_password(struct connection *connection, struct word name,
                                  struct word password);

/* Passes at once, unless it has shown a certificate and has yet to log in. */
enum login_step login_by_certificate(struct connection *connection);

bool login_allows(const struct connection *connection, enum request_kind kind);

/* Refuses the command, as command_refuse() does. `deed` goes on from "no permissions to". */
bool login_deny(struct connection *connection, enum request_kind kind, const char *deed);

#endif
