/* BATON.MEMBER, and the list of members as BATON.STATUS shows it too. */
#ifndef BATON_PORTS_REDIS_MEMBERS_H
#define BATON_PORTS_REDIS_MEMBERS_H

#include "ports/redis/connection.h"

void write_members(struct connection *connection, const struct status_report *report);

bool run_member_list(struct connection *connection, const struct words *words);
bool run_member_add(struct connection *connection, const struct words *words);
bool run_member_remove(struct connection *connection, const struct words *words);

#endif
