#include "cli/command.h"

#include <errno.h>
#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

#include "cli/output.h"
#include "common/base/text.h"
#include "common/config/config.h"

bool read_number(const char *what, const char *text, uint64_t low, uint64_t high, uint64_t *number)
{
    errno = 0;
    uint64_t value = strtoull(text, NULL, 10);
    if (text_is_made_of(text, TEXT_DIGITS) && errno == 0 && value >= low && value <= high) {
        *number = value;
        return true;
    }
    if (high == UINT64_MAX)
        return complain("%s must be a whole number from %" PRIu64 " up, not '%s'", what, low, text);
    return complain("%s must be a whole number from %" PRIu64 " to %" PRIu64 ", not '%s'", what,
                    low, high, text);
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

bool flag_number(const struct invocation *invocation, const char *name, uint64_t low, uint64_t high,
                 uint64_t *number)
{
    const char *text = flag_text(invocation, name);
    return text == NULL || read_number(name, text, low, high, number);
}

bool flag_duration(const struct invocation *invocation, const char *name, uint64_t *ns)
{
    const char *text = flag_text(invocation, name);
    struct error error;
    if (text != NULL && parse_duration(text, ns, &error) != 0)
        return complain("%s: %s", name, error.text);
    return true;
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
