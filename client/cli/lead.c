/* baton lead */
#include "client/cli/arguments.h"
#include "client/cli/output.h"

static enum exit_status run(const struct invocation *invocation)
{
    complain("lead is not built yet");
    return invocation->help ? EXIT_DONE : EXIT_FAILED;
}

const struct command lead_command = {
    .name = "lead",
    .operands = "",
    .summary = "not built yet",
    .details = "Not built yet.",
    .run = run,
};
