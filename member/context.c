#include "member/context.h"

#include <stdarg.h>

#include "common/base/text.h"

void context_note(void *context, const char *format, ...)
{
    const struct member_host *host = &((const struct context *)context)->host;
    char line[640];
    line[0] = '\0';
    va_list arguments;
    va_start(arguments, format);
    text_append_list(line, sizeof line, format, arguments);
    va_end(arguments);
    host->log(host->context, line);
}

void context_fail(struct context *context, const char *what, const char *why)
{
    if (context->life != MEMBER_RUNNING)
        return;
    error_set(&context->failure, "%s: %s", what, why);
    context->life = MEMBER_FAILED;
}
