/* baton: the command for a Baton cluster's users and operators. */
#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

#include "cli/arguments.h"
#include "cli/output.h"

static void print_row(FILE *stream, const char *name, const char *value, const char *help)
{
    char left[64];
    (void)snprintf(left, sizeof left, "%s %s", name, value != NULL ? value : "");
    fprintf(stream, "  %-22s %s\n", left, help);
}

static void print_flags(FILE *stream, const char *title, const struct flag *flags)
{
    fprintf(stream, "\n%s:\n", title);
    for (; flags->name != NULL; flags++)
        print_row(stream, flags->name, flags->value, flags->help);
}

static void print_overview(FILE *stream)
{
    fputs("Usage: baton [OPTION...] COMMAND [OPTION...]\n\nCommands:\n", stream);
    for (size_t i = 0; commands[i] != NULL; i++)
        print_row(stream, commands[i]->name, commands[i]->operands, commands[i]->summary);
    print_flags(stream, "Options", global_flags);
    fputs("\nExit status: 0 done, 1 failed, 2 bad usage or configuration, 3 outcome unknown.\n"
          "`baton COMMAND --help` says more.\n",
          stream);
}

static void print_help(const struct command *command)
{
    printf("Usage: baton %s [OPTION...]%s%s\n\n%s\n", command->name,
           command->operands[0] != '\0' ? " " : "", command->operands, command->details);
    if (command->flags != NULL)
        print_flags(stdout, "Options", command->flags);
    print_flags(stdout, "Options of every command", global_flags);
}

static enum exit_status run(const struct invocation *invocation)
{
    if (invocation->version) {
        printf("baton %s\n", baton_version());
    } else if (invocation->help && invocation->command != NULL) {
        print_help(invocation->command);
    } else if (invocation->help) {
        print_overview(stdout);
    } else if (invocation->command == NULL) {
        print_overview(stderr);
        return EXIT_USAGE;
    } else {
        return invocation->command->run(invocation);
    }
    return EXIT_DONE;
}

/*
 * Otherwise a member's socket could take a closed stream's number, and be read or printed to.
 * Each is opened the wrong way round, so that using it still fails.
 */
static void fill_closed_streams(void)
{
    for (int stream = STDIN_FILENO; stream <= STDERR_FILENO; stream++) {
        if (fcntl(stream, F_GETFD) < 0)
            (void)open("/dev/null", stream == STDIN_FILENO ? O_WRONLY : O_RDONLY);
    }
}

int main(int argc, char **argv)
{
    fill_closed_streams();
    struct invocation invocation = {.arguments = calloc((size_t)argc, sizeof(struct argument))};
    if (invocation.arguments == NULL) {
        complain("out of memory");
        return EXIT_FAILED;
    }
    enum exit_status status =
        arguments_parse(&invocation, argc, argv) ? run(&invocation) : EXIT_USAGE;
    free(invocation.arguments);
    if (!output_flush()) {
        complain("cannot write to standard output");
        status = worse(status, EXIT_FAILED);
    }
    return (int)status;
}
