/* What a command is, and what it is given. */
#ifndef BATON_CLI_COMMAND_H
#define BATON_CLI_COMMAND_H

#include <baton.h>
#include <stdbool.h>

enum exit_status {
    EXIT_DONE = 0,
    EXIT_FAILED = 1,
    EXIT_USAGE = 2,
    EXIT_UNKNOWN = 3,
};

struct flag {
    const char *name;  /* with its dashes; NULL ends a list */
    const char *value; /* what the help calls its value, or NULL if it takes none */
    const char *help;
};

/* One of the command's own flags with its value, or an operand, whose flag is NULL. */
struct argument {
    const struct flag *flag;
    const char *text;
};

struct invocation {
    const struct command *command;
    struct baton_options options; /* with the timeout always set */
    bool has_timeout;             /* it was typed */
    bool json;
    bool help;
    bool version;
    struct argument *arguments; /* in the order typed */
    size_t argument_count;
};

#define ANY_NUMBER (-1)

struct command {
    const char *name;
    const char *operands; /* for the help */
    int operand_count;    /* or ANY_NUMBER */
    bool runs_operands;   /* they are a command line, so options among them are not ours */
    const char *summary;
    const char *details;
    const struct flag *flags; /* may be NULL */
    enum exit_status (*run)(const struct invocation *invocation);
};

extern const struct command append_command;
extern const struct command backup_command;
extern const struct command bench_command;
extern const struct command doctor_command;
extern const struct command failover_command;
extern const struct command lead_command;
extern const struct command local_command;
extern const struct command member_command;
extern const struct command read_command;
extern const struct command recover_command;
extern const struct command restore_command;
extern const struct command status_command;
extern const struct command transfer_command;
extern const struct command trim_command;
extern const struct command verify_command;

#endif
