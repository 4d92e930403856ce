/* baton doctor */
#include "client/cli/arguments.h"
#include "client/cli/output.h"

static enum exit_status run(const struct invocation *invocation)
{
    complain("doctor is not built yet");
    return invocation->help ? EXIT_DONE : EXIT_FAILED;
}

const struct command doctor_command = {
    .name = "doctor",
    .operands = "",
    .summary = "not built yet",
    .details = "Not built yet.",
    .run = run,
};
