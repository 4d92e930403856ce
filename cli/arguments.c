/* Not getopt: it accepts abbreviations, and a script that used one would break on a new flag. */
#include "cli/arguments.h"

#include <errno.h>
#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

#include "cli/output.h"
#include "common/base/text.h"
#include "common/config/config.h"

#define DEFAULT_TIMEOUT_NS (5 * SECOND)

enum global {
    GLOBAL_HOSTS,
    GLOBAL_JSON,
    GLOBAL_TIMEOUT,
    GLOBAL_NODE,
    GLOBAL_NETWORK,
    GLOBAL_HELP,
    GLOBAL_VERSION,
    GLOBAL_COUNT
};

const struct flag global_flags[GLOBAL_COUNT + 1] = {
    [GLOBAL_HOSTS] = {"-c", "FILE",
                      "hosts file (default: $BATON_HOSTS, ./hosts.conf, /etc/baton/hosts.conf)"},
    [GLOBAL_JSON] = {"--json", NULL, "print JSON, one object a line"},
    [GLOBAL_TIMEOUT] = {"--timeout", "TIME", "how long a request may take (default: 5s)"},
    [GLOBAL_NODE] = {"--node", "N", "talk to member N only"},
    [GLOBAL_NETWORK] = {"--network", NULL, "use the network even for members on this host"},
    [GLOBAL_HELP] = {"--help", NULL, "show this help"},
    [GLOBAL_VERSION] = {"--version", NULL, "show the version"},
};

const struct command *const commands[] = {
    &status_command,  &append_command,   &read_command,   &transfer_command,
    &trim_command,    &verify_command,   &backup_command, &restore_command,
    &recover_command, &local_command,    &bench_command,  &lead_command,
    &doctor_command,  &failover_command, &member_command, NULL,
};

bool read_number(const char *what, const char *text, uint64_t low, uint64_t high, uint64_t *number)
{
    errno = 0;
    uint64_t value = strtoull(text, NULL, 10);
    if (text_is_made_of(text, TEXT_DIGITS) && errno == 0 && value >= low && value <= high) {
        *number = value;
        return true;
    }
    if (high == UINT64_MAX)
        complain("%s must be a whole number from %" PRIu64 " up, not '%s'", what, low, text);
    else
        complain("%s must be a whole number from %" PRIu64 " to %" PRIu64 ", not '%s'", what, low,
                 high, text);
    return false;
}

static bool read_duration(const char *what, const char *text, uint64_t *ns)
{
    struct error error;
    if (parse_duration(text, ns, &error) == 0)
        return true;
    complain("%s: %s", what, error.text);
    return false;
}

static bool set_timeout(struct invocation *invocation, const char *text)
{
    invocation->has_timeout = true;
    if (!read_duration("--timeout", text, &invocation->options.timeout_ns))
        return false;
    if (invocation->options.timeout_ns == 0)
        complain("--timeout: it must be more than zero");
    return invocation->options.timeout_ns > 0;
}

static bool set_member(struct invocation *invocation, const char *text)
{
    uint64_t member;
    if (!read_number("--node", text, 0, MAX_MEMBERS - 1, &member))
        return false;
    invocation->options.flags |= BATON_OPEN_PINNED;
    invocation->options.node = (int32_t)member;
    return true;
}

static bool set_global(struct invocation *invocation, const struct flag *flag, const char *text)
{
    switch (flag - global_flags) {
    case GLOBAL_TIMEOUT:
        return set_timeout(invocation, text);
    case GLOBAL_NODE:
        return set_member(invocation, text);
    case GLOBAL_HOSTS:
        invocation->options.hosts_file = text;
        break;
    case GLOBAL_JSON:
        invocation->json = true;
        break;
    case GLOBAL_NETWORK:
        invocation->options.flags |= BATON_OPEN_NETWORK;
        break;
    case GLOBAL_HELP:
        invocation->help = true;
        break;
    default:
        invocation->version = true;
    }
    return true;
}

static const struct flag *find_flag(const struct flag *flags, const char *word, size_t length)
{
    for (; flags != NULL && flags->name != NULL; flags++) {
        if (strlen(flags->name) == length && strncmp(flags->name, word, length) == 0)
            return flags;
    }
    return NULL;
}

static bool complain_of_usage(const struct invocation *invocation, const char *what,
                              const char *word)
{
    const struct command *command = invocation->command;
    complain("%s %s (see baton %s%s--help)", what, word, command != NULL ? command->name : "",
             command != NULL ? " " : "");
    return false;
}

/* Takes the flag at `*at`, and its value. `words` ends with NULL. */
static bool take_flag(struct invocation *invocation, char **words, int *at)
{
    const char *word = strcmp(words[*at], "-h") == 0 ? "--help" : words[*at];
    size_t length = strcspn(word, "=");
    const struct flag *global = find_flag(global_flags, word, length);
    const struct flag *flag = global;
    if (flag == NULL && invocation->command != NULL)
        flag = find_flag(invocation->command->flags, word, length);
    if (flag == NULL)
        return complain_of_usage(invocation, "there is no option", word);

    const char *text = "";
    if (word[length] == '=' && flag->value == NULL)
        return complain_of_usage(invocation, "no value goes with", flag->name);
    if (flag->value != NULL)
        text = word[length] == '=' ? word + length + 1 : words[++*at];
    if (text == NULL)
        return complain_of_usage(invocation, "a value must follow", flag->name);

    if (global != NULL)
        return set_global(invocation, global, text);
    invocation->arguments[invocation->argument_count++] = (struct argument){flag, text};
    return true;
}

static bool take_command(struct invocation *invocation, const char *word)
{
    for (size_t i = 0; commands[i] != NULL; i++) {
        if (strcmp(commands[i]->name, word) == 0) {
            invocation->command = commands[i];
            return true;
        }
    }
    return complain_of_usage(invocation, "there is no command", word);
}

static bool check_operands(const struct invocation *invocation)
{
    const struct command *command = invocation->command;
    if (command == NULL || command->operand_count == ANY_NUMBER)
        return true;
    int count = 0;
    for (size_t i = 0; i < invocation->argument_count; i++) {
        const struct argument *argument = &invocation->arguments[i];
        if (argument->flag == NULL && ++count > command->operand_count)
            return complain_of_usage(invocation, "one argument too many:", argument->text);
    }
    return count == command->operand_count ||
           complain_of_usage(invocation, "an argument is missing:", command->operands);
}

bool arguments_parse(struct invocation *invocation, int count, char **words)
{
    invocation->options = (struct baton_options)BATON_OPTIONS_INIT;
    invocation->options.timeout_ns = DEFAULT_TIMEOUT_NS;
    bool flags_ended = false;
    bool fine = true;
    for (int at = 1; fine && at < count; at++) {
        const char *word = words[at];
        if (!flags_ended && strcmp(word, "--") == 0) {
            flags_ended = true;
        } else if (!flags_ended && word[0] == '-' && word[1] != '\0') {
            fine = take_flag(invocation, words, &at);
        } else if (invocation->command == NULL) {
            fine = take_command(invocation, word);
        } else {
            invocation->arguments[invocation->argument_count++] = (struct argument){NULL, word};
            flags_ended |= invocation->command->runs_operands;
        }
    }
    return fine && (invocation->help || invocation->version || check_operands(invocation));
}

const char *flag_text(const struct invocation *invocation, const char *name)
{
    for (size_t i = invocation->argument_count; i-- > 0;) {
        const struct argument *argument = &invocation->arguments[i];
        if (argument->flag != NULL && strcmp(argument->flag->name, name) == 0)
            return argument->text;
    }
    return NULL;
}

const char *first_operand(const struct invocation *invocation)
{
    for (size_t i = 0; i < invocation->argument_count; i++) {
        if (invocation->arguments[i].flag == NULL)
            return invocation->arguments[i].text;
    }
    return "";
}

bool flag_number(const struct invocation *invocation, const char *name, uint64_t low, uint64_t high,
                 uint64_t *number)
{
    const char *text = flag_text(invocation, name);
    return text == NULL || read_number(name, text, low, high, number);
}

bool flag_duration(const struct invocation *invocation, const char *name, uint64_t *ns)
{
    const char *text = flag_text(invocation, name);
    return text == NULL || read_duration(name, text, ns);
}

bool flag_given(const struct invocation *invocation, const char *name)
{
    return flag_text(invocation, name) != NULL;
}

int pinned_member(const struct invocation *invocation)
{
    const struct baton_options *options = &invocation->options;
    return (options->flags & BATON_OPEN_PINNED) != 0 ? options->node : NO_MEMBER;
}
