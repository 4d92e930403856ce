/* What a command is, and what it is given. Whatever reads that ends the program on bad usage. */
#ifndef BATON_CLI_COMMAND_H
#define BATON_CLI_COMMAND_H

#include <baton.h>
#include <stdbool.h>

#include "common/base/clock.h"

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

/* A flag with its value, or an operand, whose flag is NULL. */
struct argument {
    const struct flag *flag;
    const char *text;
};

struct invocation {
    const struct command *command;
    struct baton_options options; /* with the timeout always set */
    bool json;
    struct argument *arguments; /* in the order typed */
    size_t argument_count;
    char **operands; /* those among them; ends with NULL */
    int operand_count;
};

#define ANY_NUMBER (-1)

struct command {
    const char *name;
    const char *operands; /* for the help; NULL if there are none */
    int operand_count;    /* or ANY_NUMBER */
    bool runs_operands;   /* they are a command line, so options among them are not ours */
    int own_operands;     /* that come before that command line */
    bool is_operators;    /* it must get in at a member that has too many clients */
    const char *summary;
    const char *details;
    const struct flag *flags; /* may be NULL */
    enum exit_status (*run)(const struct invocation *invocation);
};

/* The flag's last value, an empty string if it takes none, or NULL if it was not given. */
const char *flag_text(const struct invocation *invocation, const char *name);
bool flag_given(const struct invocation *invocation, const char *name);

/* The one that --node names, or NO_MEMBER. */
int pinned_member(const struct invocation *invocation);

/* Reads a whole number in a range. `what` names it in the complaint. */
uint64_t read_number(const char *what, const char *text, uint64_t low, uint64_t high);

/* The same for a flag. The fallback is for one that was not given. */
uint64_t flag_number(const struct invocation *invocation, const char *name, uint64_t low,
                     uint64_t high, uint64_t fallback);
uint64_t flag_duration(const struct invocation *invocation, const char *name, uint64_t fallback_ns);

/* Loads the hosts file, into a place that the next call uses again. */
struct config *read_hosts_file(const struct invocation *invocation);

static inline void pause_for(uint64_t ns)
{
    struct timespec pause = clock_timespec(ns);
    nanosleep(&pause, NULL);
}

/* When the timeout ends, if it starts now. */
static inline uint64_t deadline_of(const struct invocation *invocation)
{
    uint64_t now_ns = clock_now_ns();
    return now_ns + min_u64(invocation->options.timeout_ns, UINT64_MAX - now_ns);
}

extern const struct command append_command;
extern const struct command backup_command;
extern const struct command bench_command;
extern const struct command doctor_command;
extern const struct command failover_command;
extern const struct command holder_command;
extern const struct command kv_command;
extern const struct command lead_command;
extern const struct command local_command;
extern const struct command lock_command;
extern const struct command machine_command;
extern const struct command member_command;
extern const struct command read_command;
extern const struct command recover_command;
extern const struct command restore_command;
extern const struct command secret_command;
extern const struct command status_command;
extern const struct command transfer_command;
extern const struct command trim_command;
extern const struct command user_command;
extern const struct command verify_command;

#endif
