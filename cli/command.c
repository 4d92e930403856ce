#include "cli/command.h"

#include <errno.h>
#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

#include "cli/output.h"
#include "common/base/text.h"
#include "common/config/config.h"

uint64_t read_number(const char *what, const char *text, uint64_t low, uint64_t high)
{
    errno = 0;
    uint64_t value = strtoull(text, NULL, 10);
    if (text_is_made_of(text, TEXT_DIGITS) && errno == 0 && value >= low && value <= high)
        return value;
    if (high == UINT64_MAX)
        exit_usage("%s must be a whole number from %" PRIu64 " up, not '%s'", what, low, text);
    exit_usage("%s must be a whole number from %" PRIu64 " to %" PRIu64 ", not '%s'", what, low,
               high, text);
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

uint64_t flag_number(const struct invocation *invocation, const char *name, uint64_t low,
                     uint64_t high, uint64_t fallback)
{
    const char *text = flag_text(invocation, name);
    return text != NULL ? read_number(name, text, low, high) : fallback;
}

uint64_t flag_duration(const struct invocation *invocation, const char *name, uint64_t fallback_ns)
{
    const char *text = flag_text(invocation, name);
    uint64_t ns = fallback_ns;
    struct error error;
    if (text != NULL && parse_duration(text, &ns, &error) != 0)
        exit_usage("%s: %s", name, error.text);
    return ns;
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

struct config *read_hosts_file(const struct invocation *invocation)
{
    static struct config config;
    struct error error;
    if (config_load(&config, invocation->options.hosts_file, &error) != 0)
        exit_usage("%s", error.text);
    return &config;
}
