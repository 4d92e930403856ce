/* baton: the command for a Baton cluster's users and operators. */
#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "cli/output.h"

#define DEFAULT_TIMEOUT_NS (5 * SECOND)
#define NAME_COLUMN 22

static const struct flag global_flags[] = {
    {"-c", "FILE", "hosts file (default: $BATON_HOSTS, ./hosts.conf, /etc/baton/hosts.conf)"},
    {"--json", NULL, "print JSON, one object a line"},
    {"--timeout", "TIME", "how long a request may take (default: 5s)"},
    {"--node", "N", "talk to member N only"},
    {"--network", NULL, "use the network even for members on this host"},
    {"--user", "NAME", "log in as that user, with $BATON_PASSWORD (default: $BATON_USER)"},
    {"--help", NULL, "show this help"},
    {"--version", NULL, "show the version"},
    {0},
};

static const struct command *const commands[] = {
    &status_command,  &append_command,
    &read_command,    &transfer_command,
    &trim_command,    &verify_command,
    &backup_command,  &restore_command,
    &recover_command, &local_command,
    &bench_command,   &lead_command,
    &doctor_command,  &failover_command,
    &member_command,  &kv_command,
    &lock_command,    &holder_command,
    &machine_command, &user_command,
    &secret_command,  NULL,
};

/* They are read as each is typed, so that the first mistake is the one that is named. */
static void read_global_flags(struct invocation *invocation)
{
    struct baton_options *options = &invocation->options;
    options->hosts_file = flag_text(invocation, "-c");
    options->user = flag_text(invocation, "--user");
    options->node = (int32_t)flag_number(invocation, "--node", 0, MAX_MEMBERS - 1, 0);
    options->flags = (flag_given(invocation, "--node") ? BATON_OPEN_PINNED : 0) |
                     (flag_given(invocation, "--network") ? BATON_OPEN_NETWORK : 0);
    options->timeout_ns = flag_duration(invocation, "--timeout", DEFAULT_TIMEOUT_NS);
    if (options->timeout_ns == 0)
        exit_usage("--timeout: it must be more than zero");
    invocation->json = flag_given(invocation, "--json");
}

static const struct flag *find_flag(const struct flag *flags, const char *word, size_t length)
{
    for (; flags != NULL && flags->name != NULL; flags++) {
        if (strlen(flags->name) == length && strncmp(flags->name, word, length) == 0)
            return flags;
    }
    return NULL;
}

static _Noreturn void refuse(const struct invocation *invocation, const char *what,
                             const char *word)
{
    const struct command *command = invocation->command;
    exit_usage("%s %s (see baton %s%s--help)", what, word, command != NULL ? command->name : "",
               command != NULL ? " " : "");
}

/* Takes the flag at `*at`, and its value. `words` ends with NULL. */
static void take_flag(struct invocation *invocation, char **words, int *at)
{
    const char *word = strcmp(words[*at], "-h") == 0 ? "--help" : words[*at];
    size_t length = strcspn(word, "=");
    const struct flag *global = find_flag(global_flags, word, length);
    const struct flag *flag = global;
    if (flag == NULL && invocation->command != NULL)
        flag = find_flag(invocation->command->flags, word, length);
    if (flag == NULL)
        refuse(invocation, "there is no option", word);

    const char *text = "";
    if (word[length] == '=' && flag->value == NULL)
        refuse(invocation, "no value goes with", flag->name);
    if (flag->value != NULL)
        text = word[length] == '=' ? word + length + 1 : words[++*at];
    if (text == NULL)
        refuse(invocation, "a value must follow", flag->name);

    invocation->arguments[invocation->argument_count++] = (struct argument){flag, text};
    if (global != NULL)
        read_global_flags(invocation);
}

static const struct command *find_command(const struct invocation *invocation, const char *word)
{
    for (size_t i = 0; commands[i] != NULL; i++) {
        if (strcmp(commands[i]->name, word) == 0)
            return commands[i];
    }
    refuse(invocation, "there is no command", word);
}

/*
 * Not getopt: it accepts abbreviations, and a script that used one would break on a new flag.
 * Like getopt it reorders `words`: the operands take the places of those already read.
 */
static void parse(struct invocation *invocation, int count, char **words)
{
    invocation->operands = words + 1;
    invocation->options = (struct baton_options)BATON_OPTIONS_INIT;
    invocation->options.timeout_ns = DEFAULT_TIMEOUT_NS;
    bool flags_ended = false;
    for (int at = 1; at < count; at++) {
        char *word = words[at];
        if (!flags_ended && strcmp(word, "--") == 0) {
            flags_ended = true;
        } else if (!flags_ended && word[0] == '-' && word[1] != '\0') {
            take_flag(invocation, words, &at);
        } else if (invocation->command == NULL) {
            invocation->command = find_command(invocation, word);
        } else {
            invocation->arguments[invocation->argument_count++] = (struct argument){NULL, word};
            invocation->operands[invocation->operand_count++] = word;
            flags_ended |= invocation->command->runs_operands &&
                           invocation->operand_count > invocation->command->own_operands;
        }
    }
    invocation->operands[invocation->operand_count] = NULL;
}

static void check_operands(const struct invocation *invocation)
{
    int wanted = invocation->command->operand_count;
    if (invocation->operand_count < wanted)
        refuse(invocation, "an argument is missing:", invocation->command->operands);
    if (invocation->operand_count > wanted && wanted != ANY_NUMBER)
        refuse(invocation, "one argument too many:", invocation->operands[wanted]);
}

static void print_row(FILE *stream, const char *name, const char *value, const char *help)
{
    char left[64];
    (void)snprintf(left, sizeof left, "%s %s", name, value != NULL ? value : "");
    if (strlen(left) > NAME_COLUMN)
        fprintf(stream, "  %s\n  %*s %s\n", left, NAME_COLUMN, "", help);
    else
        fprintf(stream, "  %-*s %s\n", NAME_COLUMN, left, help);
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
           command->operands != NULL ? " " : "", command->operands != NULL ? command->operands : "",
           command->details);
    if (command->flags != NULL)
        print_flags(stdout, "Options", command->flags);
    print_flags(stdout, "Options of every command", global_flags);
}

static enum exit_status run(struct invocation *invocation)
{
    bool help = flag_given(invocation, "--help");
    if (flag_given(invocation, "--version")) {
        printf("baton %s\n", baton_version());
    } else if (help && invocation->command != NULL) {
        print_help(invocation->command);
    } else if (help) {
        print_overview(stdout);
    } else if (invocation->command == NULL) {
        print_overview(stderr);
        return EXIT_USAGE;
    } else {
        check_operands(invocation);
        if (invocation->command->is_operators)
            invocation->options.flags |= BATON_OPEN_OPERATOR;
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
    if (invocation.arguments == NULL)
        return fail_with(EXIT_FAILED, "out of memory");
    parse(&invocation, argc, argv);
    enum exit_status status = run(&invocation);
    free(invocation.arguments);
    if (!output_flush())
        status = worse(status, fail_with(EXIT_FAILED, "cannot write to standard output"));
    return (int)status;
}
