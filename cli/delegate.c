#include "cli/delegate.h"

#include <errno.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

#include "cli/output.h"
#include "cli/process.h"

enum exit_status delegate_to_daemon(const struct invocation *invocation, const char *const *words)
{
    const struct baton_options *options = &invocation->options;
    char program[PATH_MAX];
    char index[16];
    process_daemon_path(program);
    const char *line[DELEGATE_MAX_WORDS + 7] = {program};
    size_t count = 1;
    for (size_t i = 0; i < DELEGATE_MAX_WORDS && words[i] != NULL; i++)
        line[count++] = words[i];
    if (options->hosts_file != NULL) {
        line[count++] = "-c";
        line[count++] = options->hosts_file;
    }
    if ((options->flags & BATON_OPEN_PINNED) != 0) {
        (void)snprintf(index, sizeof index, "%d", options->node);
        line[count++] = "--index";
        line[count++] = index;
    }
    if (invocation->json)
        line[count] = "--json";
    execvp(program, (char *const *)line);
    complain("cannot run %s: %s; it must be beside baton, or on the PATH", program,
             strerror(errno));
    return EXIT_FAILED;
}
