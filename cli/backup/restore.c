/* baton restore: only batond knows a data folder's insides, so it does the work. */
#include "cli/arguments.h"
#include "cli/delegate.h"

static enum exit_status run_restore(const struct invocation *invocation)
{
    const char *words[] = {"--restore", first_operand(invocation),
                           flag_given(invocation, "--check") ? "--check" : NULL, NULL};
    return delegate_to_daemon(invocation, words);
}

const struct command restore_command = {
    .name = "restore",
    .operands = "FILE",
    .operand_count = 1,
    .summary = "fill this host's empty data folders from a backup",
    .details = "Checks the whole backup, then writes it to the data folder of each member on this\n"
               "host, or with --node N of that one. The members must be stopped, and have no\n"
               "data. Run it as batond's user. A member that is then started catches up with a\n"
               "running cluster. To bring a whole cluster back, start every member, and run\n"
               "`baton recover --yes`.",
    .flags =
        (const struct flag[]){
            {"--check", NULL, "only check the backup, and say what it holds"},
            {0},
        },
    .run = run_restore,
};
