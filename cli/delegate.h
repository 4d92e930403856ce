/* For commands whose work is batond's. */
#ifndef BATON_CLI_DELEGATE_H
#define BATON_CLI_DELEGATE_H

#include "cli/command.h"

#define DELEGATE_MAX_WORDS 4

/*
 * Becomes batond with `words`, which end with NULL, and the invocation's -c, --node and --json.
 * Returns only if that fails.
 */
enum exit_status delegate_to_daemon(const struct invocation *invocation, const char *const *words);

#endif
