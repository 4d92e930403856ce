/* What clients send on connecting, and to keep a connection alive. */
#ifndef BATON_PORTS_REDIS_LOGIN_H
#define BATON_PORTS_REDIS_LOGIN_H

#include "ports/redis/connection.h"

bool run_auth(struct connection *connection, const struct words *words);
bool run_hello(struct connection *connection, const struct words *words);
bool run_ping(struct connection *connection, const struct words *words);
bool run_echo(struct connection *connection, const struct words *words);
bool run_quit(struct connection *connection, const struct words *words);
bool run_select(struct connection *connection, const struct words *words);
bool run_client_id(struct connection *connection, const struct words *words);
bool run_client_getname(struct connection *connection, const struct words *words);
bool run_client_setname(struct connection *connection, const struct words *words);
bool run_client_setinfo(struct connection *connection, const struct words *words);

#endif
