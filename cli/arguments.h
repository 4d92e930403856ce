/* The command line. Whatever returns false here has already complained. */
#ifndef BATON_CLI_ARGUMENTS_H
#define BATON_CLI_ARGUMENTS_H

#include "cli/command.h"

extern const struct flag global_flags[];
extern const struct command *const commands[]; /* ends with NULL */

/* `invocation->arguments` has room for `count`. */
bool arguments_parse(struct invocation *invocation, int count, char **words);

/* The flag's last value, an empty string if it takes none, or NULL if it was not given. */
const char *flag_text(const struct invocation *invocation, const char *name);
bool flag_given(const struct invocation *invocation, const char *name);

/* The one that --node names, or NO_MEMBER. */
int pinned_member(const struct invocation *invocation);

const char *first_operand(const struct invocation *invocation);

/* Reads a whole number in a range. `what` names it in the complaint. */
bool read_number(const char *what, const char *text, uint64_t low, uint64_t high, uint64_t *number);

/* The same for a flag. If it was not given, `number` keeps its value. */
bool flag_number(const struct invocation *invocation, const char *name, uint64_t low, uint64_t high,
                 uint64_t *number);
bool flag_duration(const struct invocation *invocation, const char *name, uint64_t *ns);

#endif
