/* Members as the commands pick them out and show them: from the hosts file, or from a status. */
#ifndef BATON_CLI_MEMBERS_H
#define BATON_CLI_MEMBERS_H

#include <baton.h>
#include <jansson.h>

#include "cli/command.h"
#include "common/config/members.h"
#include "common/wire/member.h"

/* The file's members on this host: all, or with `only` just that one. None is bad usage. */
uint16_t members_required_here(const struct config *config, int only);

/* Replaces `newest`, which starts zeroed, if a member answers with a newer committed list. */
void members_fetch(const struct baton_options *options, struct configuration *newest);

/* An index, or null for a negative one, which stands for nobody. */
json_t *member_or_null(int member);

/* A set, as an array of indexes. */
json_t *members_json(uint16_t members);

/* The member with that index, or NULL. */
const struct baton_member *status_member(const struct baton_status *status, int index);

/* Whether it comes from a member whose log has forked, for which no waiting helps. */
bool status_is_of_a_fork(const struct baton_status *status);

/* For a table's ADDRESS column: one cell, and the width of the widest. */
const char *status_address(const struct baton_member *member, char text[MEMBER_TEXT_BYTES]);
int status_address_width(const struct baton_status *status);

typedef bool member_test(const struct baton_status *status, const struct baton_member *member);

/*
 * Members that have only just started look unreachable until they connect. This gives member
 * `only`, or with NO_MEMBER all, a short while to be ready. With no status it ends the program.
 */
const struct baton_status *await_members(const struct invocation *invocation, struct baton *client,
                                         member_test *is_ready, int only);

/* The machine that holds the log's start, for a status that names one. */
json_t *holder_json(const struct baton_status *status);

#endif
